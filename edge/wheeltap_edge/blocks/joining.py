"""Joining an asset's ordinary signals to the blocks of its waveforms, whose rows are judged."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from msgspec import Struct

from wheeltap_edge.blocks.analysis import END
from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.readings import ABSENT, Floats, Samples, Times, join_samples, pack, unpack
from wheeltap_proto.times import SECOND

_LATE = 3  # periods without a block, after which the other signals are judged without one
_MOST_LAG = 5 * SECOND  # by which a block may trail them; more is a clock that differs


class JoinerState(Struct):
    time: int = NEVER  # of the latest row
    due: int = NEVER  # when the other signals stop waiting for a block
    waiting: bytes = b""  # only in a snapshot


class Joiner:
    """However often the other signals come, each block is judged once, with their values then."""

    def __init__(self, channels: Sequence[str], period: int) -> None:
        self._channels, self._period = channels, period
        self._state = JoinerState()
        self._waiting: Samples | None = None

    def feed(self, samples: Samples) -> Samples:
        state, patience = self._state, _LATE * self._period
        ends = block_ends(samples, self._channels)
        is_kept = np.isfinite(ends)
        others = [*filter(None, [self._waiting, _with_values(samples.take(~is_kept))])]
        for row, time in enumerate(samples.times.tolist()):
            # After a break in all the readings, the next block may take a period too.
            if is_kept[row] or not 0 <= time - state.time <= patience:
                state.due = time + patience
            elif time >= state.due:
                is_kept[row], state.due = True, time + self._period
            state.time = time
        if not others:
            return samples.take(is_kept)
        return self._joined(samples.take(is_kept), ends[is_kept], join_samples(others))

    def idle(self, quiet_for: int) -> Samples | None:
        """The last change may be that the machine is off, and no block follows it."""
        if not self._waiting or quiet_for <= _LATE * self._period:
            return None
        waiting, self._waiting = self._waiting, None
        return _as_one(waiting, self._state.time)

    def snapshot(self) -> JoinerState:
        waiting = pack(self._waiting) if self._waiting else b""
        return JoinerState(self._state.time, self._state.due, waiting)

    def restore(self, saved: JoinerState) -> None:
        self._state = JoinerState(saved.time, saved.due)
        self._waiting = cast(Samples, unpack(saved.waiting)) if saved.waiting else None

    def _joined(self, rows: Samples, ends: Floats, others: Samples) -> Samples:
        """A block that came late was given a later time than its end, to keep the rows in order."""
        lags = np.nan_to_num(rows.times - ends).astype(np.int64)
        until = np.maximum.accumulate(rows.times - lags * ((lags > 0) & (lags <= _MOST_LAG)))
        self._keep(others.take(others.times >= until.max(initial=NEVER)))
        theirs = replace(
            others, times=rows.times, values=latest(others.times, others.values, until)
        )
        both = join_samples([rows, theirs])
        own, joined = np.split(both.values, 2)
        return replace(both, times=rows.times, values=np.where(np.isnan(own), joined, own))

    def _keep(self, others: Samples) -> None:
        """Of those that no block can precede any more, only the latest values matter."""
        is_old = np.abs(self._state.time - others.times) > _MOST_LAG
        if np.count_nonzero(is_old) > 1:
            old = _as_one(others.take(is_old), self._state.time - _MOST_LAG - 1)
            others = join_samples([old, others.take(~is_old)])
        self._waiting = others or None


def block_ends(samples: Samples, channels: Sequence[str]) -> Floats:
    """Of each row's block, by its sender's clock; NaN where it has none."""
    names = {f"{channel} {END}" for channel in channels}
    columns = [at for at, name in enumerate(samples.names) if name in names]
    ends: Floats = np.fmax.reduce(samples.values[:, columns], 1, initial=np.nan)
    return ends


def latest(times: Times, values: Floats, ends: Times) -> Floats:
    """Of each signal's readings from one end up to the next; ABSENT where there are none."""
    rows, found = (
        np.searchsorted(ends, times, "right"),
        np.full((len(ends), values.shape[1]), ABSENT),
    )
    for column, readings in enumerate(values.T):
        taken = np.flatnonzero((readings == readings) & (rows < len(ends)))
        last = taken[np.diff(rows[taken], append=len(ends)) > 0]
        found[rows[last], column] = readings[last]
    return found


def _as_one(samples: Samples, time: int) -> Samples:
    values = latest(samples.times, samples.values, np.array([-NEVER]))
    return replace(samples, times=np.array([time]), values=values)


def _with_values(samples: Samples) -> Samples | None:
    """Without the columns that are empty."""
    if not samples:
        return None
    columns = np.flatnonzero(~np.isnan(samples.values).all(0))
    names = tuple(samples.names[at] for at in columns)
    return replace(samples, names=names, values=samples.values[:, columns])
