"""From aligned rows to what a graph of signals reads. Training and scoring both come this way."""

from datetime import timedelta

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.families.signals.off_condition import OffCondition
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Floats, Times
from wheeltap_proto.times import DAY, HOUR, MINUTE, SECOND, find_zone, to_datetime

# (rows, signals + 1): each signal from its origin, or NaN; then the minute of the week.
Inputs = NDArray[np.float32]
Mask = NDArray[np.bool_]
Gaps = dict[int, int]  # by row, in order: how many were lost just before it

GAP_PERIODS = 12  # rows further apart than this say nothing about each other
BREAK = 1 << 30  # the rows that count as lost then
_FIRST_MONDAY = 4 * DAY
_QUARTER = 15 * MINUTE  # clocks change only at a full one


class FeatureState(Struct):
    time: int = NEVER  # of the latest row
    off_at: int = NEVER  # the latest time at which the asset was off
    counts: dict[str, float] = {}  # each counter's latest reading


class Features:
    def __init__(self, spec: SignalSpec) -> None:
        self._spec = spec
        self._origin = np.array(spec.origin)
        self._off = OffCondition(spec.off, spec.names) if spec.off else None
        self._counters = list(spec.counters)
        self._zone = find_zone(spec.timezone) if spec.timezone else None
        self._absent = np.zeros((DAY // HOUR, len(spec.names)), bool)
        for name, hours in spec.absent.items():
            self._absent[list(hours), spec.names.index(name)] = True
        self.state = FeatureState()

    def gaps(self, times: Times) -> Gaps:
        """Ask before `advance`. Only in a machine's cycle do a few lost rows matter."""
        period = self._spec.grid.period
        longest = GAP_PERIODS * period
        usual = 1.5 * period if self._spec.cycle else longest
        if len(times) <= GAP_PERIODS**2:  # numpy's fixed cost would be the greater
            moments = times.tolist()
            steps = enumerate(zip([self.state.time, *moments], moments, strict=False))
            odd = {row: now - was for row, (was, now) in steps if not 0 < now - was <= usual}
        else:
            lapses = np.diff(times, prepend=self.state.time)
            rows = np.flatnonzero((lapses <= 0) | (lapses > usual))
            odd = dict(zip(rows.tolist(), lapses[rows].tolist(), strict=True))
        return {
            row: round(lapse / period) - 1 if 0 < lapse <= longest else BREAK
            for row, lapse in odd.items()
        }

    def advance(self, times: Times, values: Floats) -> tuple[Floats, Mask | None]:
        """The values with rates in place of counts, and the rows that are off or starting up."""
        off = self._is_off(self._off, times, values) if self._off else None
        if self._counters:
            values = self._with_rates(times, values)
        self.state.time = int(times[-1])
        return values, off

    # The graph takes an infinity as a very large value.
    @np.errstate(over="ignore", invalid="ignore")
    def inputs(self, times: Times, values: Floats, off: Mask | None) -> Inputs:
        inputs = np.zeros((len(times), len(self._origin) + 1), np.float32)
        np.subtract(values, self._origin, out=inputs[:, :-1])
        for angle in self._spec.angles:
            near = 0 if angle.follows is None else np.nan_to_num(inputs[:, angle.follows])
            turns = np.round((inputs[:, angle.column] - near) / angle.turn)
            inputs[:, angle.column] -= turns * angle.turn
        if self._spec.daily:
            inputs[:, -1] = (self._local(times) - _FIRST_MONDAY) % (7 * DAY) / MINUTE
        if off is not None:
            inputs[off, :-1] = np.nan
        return inputs

    def hours(self, times: Times) -> Times:
        return self._local(times) % DAY // HOUR

    def usually_absent(self, times: Times) -> Mask:
        """(rows, signals): where training often had no value either, such as at night."""
        return self._absent[self.hours(times)]

    def _local(self, times: Times) -> Times:
        if self._zone is None:
            return times
        quarters, places = np.unique(times // _QUARTER, return_inverse=True)
        moments = (to_datetime(quarter * _QUARTER) for quarter in quarters.tolist())
        offsets = [moment.astimezone(self._zone).utcoffset() or timedelta() for moment in moments]
        seconds = np.array([each.total_seconds() for each in offsets], np.int64)
        return times + SECOND * seconds[places]

    def _is_off(self, condition: OffCondition, times: Times, values: Floats) -> Mask:
        rows = np.where(condition.holds(values), np.arange(len(times)), -1)
        off_at = np.append(times, self.state.off_at)[np.maximum.accumulate(rows)]
        self.state.off_at = int(off_at[-1])
        off: Mask = (off_at <= times) & (times <= off_at + self._spec.grace)
        return off

    def _with_rates(self, times: Times, values: Floats) -> Floats:
        names = [self._spec.names[column] for column in self._counters]
        counts = values[:, self._counters]
        rises = np.diff(counts, axis=0, prepend=[[self.state.counts.get(n, np.nan) for n in names]])
        periods = np.diff(times, prepend=self.state.time)[:, None] / self._spec.grid.period
        self.state.counts = dict(zip(names, counts[-1].tolist(), strict=True))
        # A count that falls was reset, which says nothing about its rate.
        is_known = (rises >= 0) & (periods > 0) & (periods <= GAP_PERIODS)
        values = values.copy()
        values[:, self._counters] = np.where(is_known, rises / np.maximum(periods, 1), np.nan)
        return values


def absent(rows: int, signals: int) -> Inputs:
    """Rows that hold nothing, such as those before a stream began."""
    inputs = np.full((rows, signals + 1), np.nan, np.float32)
    inputs[:, -1] = 0
    return inputs


def without(window: Inputs, *signals: int) -> Inputs:
    window = window.copy()
    window[:, signals] = np.nan
    return window
