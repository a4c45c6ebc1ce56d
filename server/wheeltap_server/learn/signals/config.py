"""The values that shape a model of signals. A model stores them all, and `learn` uses those.

A spread is a signal's standard deviation in training. A tolerance is how far a residual strays in
normal running. Changing a default needs a migration that writes the old value into older models.
"""

from msgspec import Struct

from wheeltap_proto.times import HOUR


class SignalConfig(Struct, frozen=True, kw_only=True):
    # Reading the history
    fewest_rows: int = 40  # of a regime; fewer leave each fold too little to calibrate on
    counter_rises: int = 10  # make a signal a counter, so that a few steps up do not,
    rises_to_a_reset: int = 100  # if it falls no more often than a counter is reset
    restless_repeats: float = 0.02  # where repeats are rarer, one means a frozen value
    stuck_factor: int = 5  # times its longest flat run is stuck, as more time brings longer runs,
    stuck_rows: int = 30  # and at least this many rows
    often_flat: float = 0.05  # of all rows in one run: a set point, which is never called stuck
    wild_share: float = 0.01  # is trimmed off each end to find the usual range,
    wild_spans: float = 20  # and a value this many ranges outside is an error code
    constant_share: float = 0.002  # of a constant is its spread, so rounding is no change,
    constant_zero: float = 0.01  # and this if it is zero
    alike: float = 2.0  # Mahalanobis ratio under which files share an expert, and their rows
    step_spreads: float = 6.0  # a jump this far beyond the noise starts a new mode,
    stepping_share: float = 0.25  # if this share of the signals makes it; one may be a fault

    # The daily cycle
    harmonics: int = 6  # the shortest wave lasts four hours, about half a shift
    fewest_days: float = 5  # in fewer, the weather would pass for a cycle
    fewest_days_for_weekends: float = 14  # so that two were seen
    longest_period: int = 2 * HOUR  # slower rows cannot show the shortest wave
    cycle_share: float = 0.6  # of the variance; a weaker cycle would add more error than it took

    # The VAE, which is small because an agent runs it on every row
    hidden: tuple[int, ...] = (48, 48)
    max_latent: int = 8
    noise_floor: float = 0.03  # spreads, so that it gains nothing by copying a signal
    noise_start: float = 0.35
    most_spreads: float = 6.0  # inputs are clipped to this, and to the training range
    range_margin: float = 0.1  # plus this, since it extrapolates badly
    folds: int = 4  # blocks of time that are held out in turn
    steps: tuple[int, int] = (500, 2500)  # the fewest and the most
    steps_a_row: int = 25  # over the number of signals, and at most one: more would overfit
    batch: int = 96
    rate: float = 1e-2
    decay: float = 10.0  # of the weights, times signals over rows: few rows invite overfitting
    most_decay: float = 0.5
    masked_rows: float = 0.3  # of the rows have signals hidden, to learn to do without them
    masked_signals: float = 1.2  # in such a row, on average: sensors mostly fail singly

    # Residuals and their tolerances
    windows: tuple[int, int] = (3, 12)  # rows that are averaged, to show small lasting faults
    recent_gain: float = 2.0  # a long average is capped by the short one, to end with its fault
    most_weight: float = 0.6  # of one row in an average; more would let a lone spike alarm
    baseline: int = 40  # rows that a change is measured from: several long windows
    shrinkage: float = 0.1  # of the residuals' covariance, which few rows estimate badly
    quantile: float = 0.995  # of a held-out residual is its tolerance,
    spreads: float = 3.5  # or this many of its own spreads, as a short history has no tail
    floor: float = 2e-3  # of a signal's variance, so that a very smooth one is not too tight
    rounding: float = 1e-4  # the same for relations; live values are often rounded another way
    drift: float = 60.0  # allowance for a signal that has not yet shown its range,
    drift_power: int = 4  # steep enough to leave one that keeps coming back with none
    trust_in_change: float = 0.75  # since such a signal has not shown its pace either
    slow_ratio: float = 2.0  # a signal is slow if its change is this much tighter than the rest,
    chance: float = 0.3  # and its relation is dropped if it leaves this much variance unexplained
    notable: float = 1.5  # tolerances; several signals this far out are no coincidence,
    support: float = 3.0  # so they add to the worst one's score, by this factor
    # Of each residual in that. One large fault upsets all relations, so they get none.
    weights: tuple[float, ...] = (1.0, 0.0, 1.35)

    # The threshold
    aim: float = 0.4  # of the budget, since few held-out incidents say little about their rate
    most_alarms: float = 0.003  # of the rows; on hourly data, one incident a week would be more
    lowest_threshold: float = 0.6  # tolerances, however calm the held-out time was
    extrapolation: float = 0.45  # for a budget longer than the history; Gaussian noise needs 0.5
    episode: int = 64  # rows; peaks that lie closer would be one incident
    most_outliers: int = 5  # episodes may be taken for bad data; more are how the asset runs
    towering: float = 3.0  # times the next highest episode, for one to be bad data
    inflated: float = 5.0  # tolerances; only bursts raise a threshold further
    typical: float = 3.0  # tolerances that usual rows stay under, even then
    headroom: float = 7.0  # times its own peak, a column alarms, so bursts do not mask calm ones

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
    def baselines(self) -> int:
        """The rows that hold the recent baseline, a gap, and the earlier baseline."""
        return 3 * self.baseline

    @property
    def memory(self) -> int:
        """The rows that the graph reads before the first that it judges."""
        return self.baselines + self.windows[-1]
