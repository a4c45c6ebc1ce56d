"""The values that shape a namer. It is taught anew at each change, so no model stores them.

Sizes are those of normalised residuals: 1 alarms, and normal noise is about 0.15.
"""

from msgspec import Struct

from wheeltap_server.learn.networks.vlstm import Shape


class NamingConfig(Struct, frozen=True, kw_only=True):
    # The memory of an example
    most_examples: int = 100  # in a model, since each change replays them all
    phases: int = 32  # at most; the first are the shortest, as a fault changes fastest then
    fewest_rows: int = 4  # of a phase, so that no row is kept

    # How a fault differs when it comes again
    size: float = 3.0  # times larger or smaller,
    pace: float = 1.7  # times faster or slower,
    noise: float = 1.4  # in so many times more or less noise,
    column_spread: float = 0.3  # with this spread in the logarithm of each column's part,
    wander: float = 1.0  # and off its course by this share of what two phases differ by
    load: float = 0.35  # the most spread that another load adds to levels,
    bias: float = 0.12  # and to the other residuals
    calm: float = 0.2  # more noise than this is part of the fault
    early: float = 0.4  # of the windows favour its beginning, where a name is worth most
    gradual: float = 0.33  # of the faults had begun before their incident opened
    most_rescaling: float = 8.0  # of a column whose limit has changed; beyond, it only says "far"

    # The windows
    most_signals: int = 64  # of a wider asset, those that its faults show in
    blocks: tuple[int, ...] = (14, 9, 6, 3)  # rows for each of the LSTM's steps, the latest last
    knee: float = 0.3  # larger sizes count by their logarithm, so that small signs are heard too

    # Faults that were never taught
    outliers: float = 0.6  # made-up ones, for each replayed window
    prototypes: int = 24  # of each example, to measure cosine similarity to
    notable: float = 0.7  # less, in a compressed feature, is left out of that as noise
    faded: float = 0.4  # of an example's median size; a smaller window gives no prototype
    same: float = 0.82  # an outlier that is more similar is in fact that fault
    alike: float = 0.6  # a less similar window is not, whatever the VLSTM says,
    softness: float = 0.05  # give or take this

    # Training
    shape: Shape = Shape(steps=4, embedding=48, hidden=32, latent=16, dropout=0.1)
    windows: tuple[int, int, int] = (200, 8000, 1000)  # fewest for an example, in all, and most
    steps: tuple[int, int] = (200, 42)  # at first, and for each example
    batch: int = 128
    rate: float = 6e-3
    decay: float = 0.05
    reconstruction: float = 0.05  # the weights of those two losses, beside classification
    divergence: float = 0.002
    incidents: int = 400  # are replayed to calibrate on,
    incident_windows: int = 6  # each with this many windows

    @property
    def window(self) -> int:
        return sum(self.blocks)


CONFIG = NamingConfig()
