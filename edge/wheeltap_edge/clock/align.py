"""Samples, in any order of columns and at any rates, to rows of a model's signals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import msgspec
import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.clock.grid import NEVER, Grid
from wheeltap_edge.clock.spare_names import SpareNames
from wheeltap_edge.clock.timeline import QUICK_GAP, Plan, Timeline
from wheeltap_edge.names import match_names, with_nearest
from wheeltap_edge.readings import ABSENT, Floats, Samples, Times
from wheeltap_proto.times import format_duration

_SLOW_PROBLEM = 6  # long gaps on end before that is called a problem
_BLOCK_CELLS = 1 << 20  # bounds the working memory of a large batch


@dataclass(frozen=True, slots=True)
class Rows:
    """Times increase, except where a wrong clock was corrected. Treat it as read-only."""

    times: Times
    values: Floats  # (rows, the model's signals); NaN where missing, stale or bad
    bad: NDArray[np.bool_] | None  # which NaNs were reported as bad; None if there is no NaN
    skipped: Counter[str]  # samples that made no row, by reason
    slow: NDArray[np.bool_] | None = None  # the rows that come too slowly to have a past
    alone: Sequence[int] = ()  # the places of those, and of others whose past would mislead

    def __len__(self) -> int:
        return len(self.times)


class _Snapshot(msgspec.Struct, array_like=True):
    names: tuple[str, ...]
    timeline: bytes
    waiting: str  # in hexadecimal, since it has a bit for each signal
    held: bytes
    held_at: bytes
    unused: object = None  # the first release stored a doubted sample here
    spare: dict[str, int] = {}
    began: int = -NEVER


class Aligner:
    """A complete sample is a row at once. Others are joined until a later one closes the row.

    How the samples are cut into batches never changes the rows.
    """

    def __init__(self, names: Sequence[str], grid: Grid) -> None:
        self._names = tuple(names)
        self._stale_after = np.array(grid.stale_after)
        self._timeline = Timeline(grid.period, grid.long_gap, (1 << len(names)) - 1, grid.thins)
        self._held = np.full(len(names), ABSENT)
        self._held_at = np.full(len(names), NEVER)
        self._layout = self._names
        self._sources = self._targets = np.arange(len(names))
        self._spare = SpareNames(names, grid.leap)
        self._offered = NEVER  # the time of the latest sample, whatever it held

    def feed(self, samples: Samples) -> Rows:
        self._offered = samples.times.item(-1) if samples else self._offered
        if self._spare.began == -NEVER and samples:
            self._spare.began = samples.times.item(0)
        if samples.dated:
            self._timeline.dated_at = self._offered
        self._timeline.dated, self._timeline.held = samples.dated, samples.held
        times, values = samples.times, self._in_model_order(samples)
        if self._is_steady(times, values):
            self._timeline.pass_steady(int(times[-1]))
            self._held = values[-1].copy()
            self._held_at.fill(self._timeline.newest)
            return Rows(times, values, None, Counter())
        step = max(1, _BLOCK_CELLS // len(self._names))
        blocks = [slice(start, start + step) for start in range(0, max(len(times), 1), step)]
        return _joined([part for at in blocks for part in self._join(times[at], values[at])])

    def finish(self) -> Rows:
        """The stream has ended: give the rows that still wait."""
        plan = Plan()
        self._timeline.close(plan)
        return self._held_rows(plan)

    def idle(self, quiet_for: int, *, in_alarm: bool, is_turning: bool) -> Rows:
        """Where only changes are sent: the row that waits, or else perhaps the last one again."""
        plan = self._timeline.idle(quiet_for, in_alarm=in_alarm, is_turning=is_turning)
        return self._held_rows(plan)

    @property
    def problems(self) -> list[str]:
        """Why the samples do not fit the model, a sentence each."""
        timeline, problems = self._timeline, []
        is_stale = self._held_at < self._offered - self._stale_after
        is_gone = is_stale & self._spare.may_replace(self._held_at)
        if timeline.held:
            is_gone &= self._spare.has_replaced(self._held_at, self._offered)
        if gone := [self._names[at] for at in np.flatnonzero(is_gone)]:
            problems.append(
                f"no reading is named {with_nearest(gone, self._spare.first_seen)}: "
                "map the live names to the model's with --rename LIVE=MODEL"
            )
        if timeline.slow_run >= _SLOW_PROBLEM:
            problems.append(
                f"readings come over {format_duration(timeline.long_gap)} apart, too slowly for a "
                f"model trained on one every {format_duration(timeline.period)}: send them more "
                "often, train on data at this rate, or give --hold if only changes are sent"
            )
        return problems

    def snapshot(self) -> bytes:
        timeline = msgspec.structs.replace(self._timeline, complete=0, waiting=0)
        return msgspec.msgpack.encode(
            _Snapshot(
                self._names,
                msgspec.msgpack.encode(timeline),
                hex(self._timeline.waiting),
                self._held.tobytes(),
                self._held_at.tobytes(),
                spare=self._spare.first_seen,
                began=self._spare.began,
            )
        )

    def restore(self, snapshot: bytes) -> None:
        """Another model's snapshot gives the place in time, and the signals that both share."""
        saved = msgspec.msgpack.decode(snapshot, type=_Snapshot)
        same, ours = saved.names == self._names, self._timeline
        self._timeline = msgspec.structs.replace(
            msgspec.msgpack.decode(saved.timeline, type=Timeline),
            period=ours.period,
            long_gap=ours.long_gap,
            complete=ours.complete,
            thins=ours.thins,
            waiting=int(saved.waiting, 16) if same else 0,
        )
        self._spare.began = saved.began
        self._spare.note({name: at for name, at in saved.spare.items() if name not in self._names})
        sources, targets = self._match(saved.names)
        self._held[targets] = np.frombuffer(saved.held)[sources]
        self._held_at[targets] = np.frombuffer(saved.held_at, np.int64)[sources]

    def _match(self, names: tuple[str, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The columns of `names` that the model knows, and their places among its signals."""
        matches = match_names(self._names, names)
        column = {name: index for index, name in enumerate(names)}
        sources = [column[name] for name in matches.values()]
        targets = [index for index, name in enumerate(self._names) if name in matches]
        return np.array(sources, np.intp), np.array(targets, np.intp)

    def _in_model_order(self, samples: Samples) -> Floats:
        if samples.names == self._names:
            return samples.values
        if samples.names != self._layout:
            self._layout = samples.names
            self._sources, self._targets = self._match(samples.names)
            self._note_spare_names(samples)
        if len(self._sources) == len(self._names):
            return samples.values.take(self._sources, axis=1)
        values = np.full((len(samples), len(self._names)), ABSENT)
        values[:, self._targets] = samples.values[:, self._sources]
        return values

    def _note_spare_names(self, samples: Samples) -> None:
        spare = np.delete(np.arange(len(samples.names)), self._sources)
        if samples and len(spare):
            first = samples.times[np.isnan(samples.values[:, spare]).argmin(0)].tolist()
            self._spare.note({samples.names[at]: t for at, t in zip(spare, first, strict=True)})

    def _is_steady(self, times: Times, values: Floats) -> bool:
        """Whether these are complete, sound samples at the model's pace, with nothing waiting."""
        timeline = self._timeline
        if timeline.waiting or not 0 < values.size <= _BLOCK_CELLS:
            return False
        shortest, longest = QUICK_GAP * timeline.period, timeline.long_gap
        before = times.item(0) - longest if timeline.newest == NEVER else timeline.newest
        for time in times.tolist():
            if not shortest <= time - before <= longest:
                return False
            before = time
        return bool(np.isfinite(values).all())

    def _join(self, times: Times, values: Floats) -> list[Rows]:
        moments, signals = times.tolist(), _signal_bits(values)
        parts, start = [], 0
        while True:
            plan, start = self._timeline.plan(moments, signals, start)
            parts.append(self._rows(plan, times, values))
            if start == len(moments):
                return parts
            self._held.fill(ABSENT)
            self._held_at.fill(NEVER)

    def _held_rows(self, plan: Plan) -> Rows:
        if not plan.times:
            return Rows(np.empty(0, np.int64), np.empty((0, len(self._names))), None, plan.skipped)
        return self._rows(plan, np.empty(0, np.int64), np.empty((0, len(self._names))))

    def _rows(self, plan: Plan, times: Times, values: Floats) -> Rows:
        """Each planned row holds the newest value of each signal among the samples before it."""
        taken = np.array(plan.taken, np.intp)
        values = np.concatenate([self._held[None], values[taken]])
        dates = np.empty(values.shape, np.int64)
        dates[0] = self._held_at
        dates[1:] = np.where(np.isnan(values[1:]), NEVER, times[taken, None])
        newest = np.maximum.accumulate(dates)
        sources = np.maximum.accumulate((dates == newest) * np.arange(len(values))[:, None])
        ends = np.array([*plan.ends, len(taken)])
        held, held_at = values[sources[ends], np.arange(len(self._names))], newest[ends]
        self._held, self._held_at = held[-1].copy(), held_at[-1].copy()

        row_times, rows = np.array(plan.times, np.int64), held[:-1]
        if self._timeline.held:  # then only a new name shows that a signal is gone
            rows[self._spare.has_replaced(held_at[:-1], row_times[:, None])] = ABSENT
        else:
            rows[row_times[:, None] - held_at[:-1] > self._stale_after] = ABSENT
        slow = np.isin(np.arange(len(rows)), plan.slow) if plan.slow else None
        if np.isfinite(rows).all():
            return Rows(row_times, rows, None, plan.skipped, slow, plan.alone)
        bad = np.isinf(rows)
        rows[bad] = ABSENT
        return Rows(row_times, rows, bad, plan.skipped, slow, plan.alone)


def _signal_bits(values: Floats) -> list[int]:
    """Which signals each sample reports, as the bits of an int."""
    packed = np.packbits(~np.isnan(values), axis=1, bitorder="little")
    rows = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel().tolist()
    return [int.from_bytes(row, "little") for row in rows]


def _joined(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    bad = slow = None
    if any(part.slow is not None for part in parts):
        slow = np.concatenate([np.zeros(len(p), bool) if p.slow is None else p.slow for p in parts])
    if any(part.bad is not None for part in parts):
        bad = np.concatenate(
            [np.zeros(part.values.shape, bool) if part.bad is None else part.bad for part in parts]
        )
    starts = accumulate(map(len, parts), initial=0)
    return Rows(
        np.concatenate([part.times for part in parts]),
        np.concatenate([part.values for part in parts]),
        bad,
        sum((part.skipped for part in parts), Counter()),
        slow,
        [start + row for start, part in zip(starts, parts, strict=False) for row in part.alone],
    )
