"""The pace at which a model expects its readings."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from wheeltap_edge.readings import Samples, Times
from wheeltap_proto.times import SECOND

NEVER = -(1 << 62)  # before any time, and far enough from the end of 64 bits to subtract

_LEAP_PERIODS = 10
_HELD_GAPS = 5  # a value holds for this many of its signal's longer gaps
_LONGER_GAP = 0.95  # the quantile that those are
_SLOW_GAPS = 3  # rows this many of the longer gaps apart are not at the model's rate


class Grid(Struct, frozen=True, kw_only=True, omit_defaults=True):
    period: int  # microseconds from one row to the next
    stale_after: tuple[int, ...]  # for each signal, the microseconds that a value holds
    thins: bool = True  # whether rows that keep coming faster are thinned to its period

    @property
    def leap(self) -> int:
        """The longest step forward that needs no explaining."""
        return max(_LEAP_PERIODS * self.period, min(self.stale_after))

    @property
    def long_gap(self) -> int:
        """A gap between rows that is longer than any that the model learned to expect."""
        return min(self.stale_after) * _SLOW_GAPS // _HELD_GAPS


def fit_grid(parts: Sequence[Samples], names: Sequence[str]) -> Grid:
    """The period is the usual gap of the signal that is reported most often."""
    usual, longer, counts = [], [], []
    span = max((int(np.ptp(part.times)) for part in parts if len(part)), default=0)
    for name in names:
        gaps = np.concatenate([_gaps(part, name) for part in parts])
        counts.append(len(gaps))
        if not len(gaps):  # reported once, so it held for as long as the data lasted
            gaps = np.array([span or SECOND])
        middle, high = np.quantile(gaps, [0.5, _LONGER_GAP], method="lower")
        usual.append(int(middle))
        longer.append(int(high))
    period = usual[int(np.argmax(counts))]
    return Grid(period=period, stale_after=tuple(_HELD_GAPS * max(gap, period) for gap in longer))


def _gaps(samples: Samples, name: str) -> Times:
    if name not in samples.names:
        return np.empty(0, np.int64)
    gaps = np.diff(samples.times[~np.isnan(samples.values[:, samples.names.index(name)])])
    return gaps[gaps > 0]
