"""The values that shape a model of signals. A model stores them all, and `learn` uses those.

A spread is a signal's standard deviation in training. A limit is the size at which a residual
alarms. Changing a default needs a migration that writes the old value into older models.
"""

from msgspec import Struct

from wheeltap_proto.times import DAY, HOUR


class SignalConfig(Struct, frozen=True, kw_only=True):
    # Reading the history
    fewest_rows: int = 40  # of a regime; fewer leave each fold too little to calibrate on
    counter_rises: int = 10  # make a signal a counter, so that a few steps up do not,
    rises_to_a_reset: int = 100  # if it falls no more often than a counter is reset
    restless_repeats: float = 0.02  # where repeats are rarer, one means a frozen value
    stuck_factor: int = 5  # times its longest flat run is stuck, as more time brings longer runs,
    stuck_rows: int = 30  # and at least this many rows
    often_flat: float = 0.05  # of all rows in one run: a set point, which is never called stuck
    constant_share: float = 0.002  # of a constant is its spread, so rounding is no change,
    constant_zero: float = 0.01  # and this if it is zero
    alike: float = 2.0  # Mahalanobis ratio under which files share an expert, and their rows
    step_spreads: float = 6.0  # a jump this far beyond the noise starts a new mode,
    stepping_share: float = 0.25  # if this share of the signals makes it; one may be a fault

    # Screening it
    wild_spans: float = 20  # usual ranges outside that range, a value is no measurement
    disagreement: float = 8.0  # robust spreads between a value and what the other signals imply
    code_share: float = 0.45  # of such values being one number shows a stop or an error code
    towering: float = 3.0  # times all the rest, a stretch is an old fault,
    most_faults: int = 3  # unless a signal has more like it: then it is how the asset runs

    # The rhythm of the day and the week, or else of the machine
    cycle: float = 0.0  # the rows that one takes, as found in the first history
    clock_change: int = HOUR  # by which the day may shift, unless the site's zone is known
    harmonics: int = 6  # the shortest wave lasts four hours, about half a shift
    fewest_days: float = 5  # in fewer, the weather would pass for a rhythm
    longest_period: int = 2 * HOUR  # slower rows cannot show the shortest wave
    rhythm_share: float = 0.3  # of a signal's variance; a weaker rhythm tells little

    # The VAE, which is small because an agent runs it on every row
    hidden: tuple[int, ...] = (48, 48)
    max_latent: int = 8
    noise_floor: float = 0.03  # spreads, so that it gains nothing by copying a signal
    noise_start: float = 0.35
    most_spreads: float = 6.0  # inputs are clipped to this, and to the training range
    range_margin: float = 0.1  # plus this, since it extrapolates badly
    edge: float = 0.3  # spreads further out, it is as unsure as it gets
    folds: int = 4  # blocks of time that are held out in turn
    steps: tuple[int, int] = (500, 2000)  # the fewest and the most
    steps_a_row: int = 25  # over the number of signals, and at most one: more would overfit
    batch: int = 96
    rate: float = 1e-2
    decay: float = 10.0  # of the weights, times signals over rows: few rows invite overfitting
    most_decay: float = 0.5
    masked_rows: float = 0.3  # of the rows have signals hidden, to learn to do without them
    masked_signals: float = 1.2  # in such a row, on average: sensors mostly fail singly
    shrinkage: float = 0.1  # of a covariance, which few rows estimate badly

    # Residuals
    windows: tuple[int, ...] = (4, 16, 64, 256)  # rows that are averaged, or whole machine cycles
    borne_out: float = 1.4  # times the next shorter average caps one, so it ends with its fault
    baseline: int = 40  # rows that a change is measured from
    # Of their limits. Signals that follow one load are seldom this far out together by chance.
    notable: float = 0.7
    # Times an input's distance from its known range, and its slope, is how unsure a signal is.
    extrapolation: float = 3.0  # a cubic law, as of pumps and turbines, ends this much steeper
    explained: float = 0.5  # of a signal's variance, by inputs: it may then jump or swing with them

    # Their limits
    blocks: int = 12  # of time, whose peaks and means show how the history varies
    # A long history holds lapses that screening missed, and must not make a duller model for that.
    lapse: int = 35 * DAY  # for each such time, a relation's highest block is passed over
    own_side: float = 0.5  # of a peak is from its own side of the mean: bursts go one way
    margin: float = 1.5  # times the highest peak,
    margin_by_window: float = 0.16  # and a power of its rows, as long windows were seen fewer times
    margin_by_budget: float = 0.1  # and of the weeks to each false incident
    noise: float = 1.3  # times the highest that a week of normal noise would reach, at least
    drift: float = 13.0  # times the spread of the blocks' means, and their share of the variance,
    relation_drift: float = 65.0  # but a relation was fitted to the history, and so hid its own
    chance: float = 6.0  # times what noise alone would make those means vary, is no drift
    horizon: int = 60 * DAY  # drift grows as a random walk's, over this much more than was seen,
    most_growth: float = 8.0  # but by no more than this
    bound: float = 1.3  # times its furthest level, with that growth, a signal alarms regardless
    floor: float = 0.045  # spreads, so that a very smooth signal is not too tight
    rounding: float = 0.01  # the same for relations; live values are often rounded another way
    fewest_windows: int = 8  # that the history must hold, for that window to be used

    # The check on held-out time
    aim: float = 0.4  # of the budget, since few held-out incidents say little about their rate
    most_in_alarm: float = 0.005  # of the rows, at one incident a week
    episode: int = 64  # rows; peaks that lie closer would be one incident

    # The router
    router_hidden: tuple[int, ...] = (64, 64)
    router_steps: tuple[int, int, int] = (200, 60, 3000)  # at first, for each expert, and at most
    router_batch: int = 256
    router_rate: float = 8e-3
    replayed_faulty: float = 0.4  # of its rows have one sensor off, which must not change regime,
    replayed_offset: float = 2.0  # by about this many spreads
    replayed_missing: float = 0.15  # and this share has one missing
    replayed_drift: float = 10.0  # times more or less than its allowance, which is only a guess
    decisive: float = 8.0  # log odds for another expert to take over, so regimes do not flicker

    @property
    def scales(self) -> tuple[int, ...]:
        """A row alone, and then each window."""
        return 1, *self.windows

    @property
    def lead_in(self) -> int:
        """The earlier rows whose residuals are needed. Only levels fill the longest window."""
        return self.windows[-2]

    @property
    def memory(self) -> int:
        """The rows that the graph reads before the first that it judges."""
        return max(self.windows[-1], self.lead_in + max(3 * self.baseline, round(self.cycle)))
