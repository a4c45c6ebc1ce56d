"""Cutting aligned rows into cycles: by an id, by a step, or by a fixed length."""

import enum
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.phases import Aligned, Phases
from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.families.signals.off_condition import OffCondition
from wheeltap_edge.readings import Floats, Times
from wheeltap_proto.times import SECOND

_SLIP = 0.1  # of a cycle; a window that is further out of step began in the middle of one
_BRIDGED = 0.05  # of a cycle may lack readings, and it is still judged
_PATIENCE = 30 * SECOND  # without a reading, before wall time says anything; a link may stall


class Kind(enum.Enum):
    WHOLE = enum.auto()
    PART = enum.auto()  # its start or its end was not seen
    BROKEN = enum.auto()  # a hole in the readings ended it
    REST = enum.auto()  # between cycles, or off
    OVERDUE = enum.auto()  # rows of a cycle that should have ended, if it has any left


class Piece(NamedTuple):
    """Rows whose fate is settled. Each row is in exactly one piece, and pieces come in order."""

    kind: Kind
    times: Times
    values: Floats  # (rows, the spec's names)
    start: int  # of the cycle
    duration: int = 0
    aligned: Aligned | None = None  # of a whole cycle

    @property
    def curves(self) -> Floats:
        assert self.aligned
        return self.aligned.curves


class CutterState(Struct):
    time: int = NEVER  # of the latest row
    marker: float = float("nan")
    is_held: bool = False  # only changes are sent, and so a gap is no hole
    is_off: bool = False
    on_at: int = NEVER  # when it last stopped being off
    is_resting: bool = False
    start: int = NEVER  # of the cycle under way
    saw_start: bool = False
    has_slipped: bool = False  # the last window was passed over, to get in step
    is_overdue: bool = False
    last: bytes = b""  # the values of the latest row that no longer waits
    times: bytes = b""  # the rows that wait; only in a snapshot
    values: bytes = b""


class Cutter:
    def __init__(self, spec: CycleSpec) -> None:
        self._spec, self._phases = spec, Phases(spec)
        self._off = OffCondition(spec.off, spec.names) if spec.off else None
        self._signals = [spec.names.index(name) for name in spec.signals]
        self._hole = max(min(spec.grid.stale_after), int(_BRIDGED * spec.usual))
        self._waiting: list[tuple[Times, Floats]] = []
        self.state = CutterState()

    def feed(self, times: Times, values: Floats) -> Iterator[Piece]:
        if not len(times):
            return
        spec, state = self._spec, self.state
        off = self._off.holds(values) if self._off else np.zeros(len(times), bool)
        marker = values[:, spec.names.index(spec.marker)] if spec.marker else np.zeros(len(times))
        resting = off | (marker == spec.rest)
        earlier, gaps = np.append(state.marker, marker[:-1]), np.diff(times, prepend=state.time)
        holes = (gaps <= 0) | (gaps > self._longest_gap)
        holes[0] |= state.is_overdue and not spec.marker  # only a marker could end that cycle
        # A marker that is lost or found may have hidden the start of a cycle.
        holes |= np.isnan(marker) != np.isnan(earlier)
        turns = np.abs(marker - earlier) > 0
        if spec.cut == "step":
            turns &= (marker == spec.first_step) | (marker == spec.rest) | (earlier == spec.rest)
        edges = turns | holes | (resting != np.append(state.is_resting, resting[:-1]))
        seen = turns & (spec.pauses | ~(holes | off | np.append(state.is_off, off[:-1])))
        for first, stop in pairwise(np.unique([0, *np.flatnonzero(edges), len(times)]).tolist()):
            if edges[first]:
                has_lasted = state.is_held or not holes[first]
                end = max(times.item(first), state.time) if has_lasted else self._next_time
                yield from self._end(end, is_seen=seen[first], by_hole=holes[first])
                state.on_at = times.item(first) if state.is_off else state.on_at
                state.start, state.saw_start = times.item(first), bool(seen[first])
            state.time, state.marker = times.item(stop - 1), marker.item(stop - 1)
            state.is_off, state.is_resting = off.item(stop - 1), resting.item(stop - 1)
            yield from self._take(times[first:stop], values[first:stop])

    def finish(self) -> Iterator[Piece]:
        return self._end(self._next_time, is_seen=False, by_hole=False)

    def idle(self, quiet_for: int) -> Iterator[Piece]:
        """Where readings stop for want of a change, or of a next cycle, wall time must tell."""
        spec, state = self._spec, self.state
        if quiet_for < _PATIENCE:
            return
        if state.is_held:
            yield from self._if_stalled(state.time + quiet_for)
        elif spec.pauses and quiet_for > spec.overdue:
            yield from self._end(self._next_time, is_seen=True, by_hole=True)

    def snapshot(self) -> CutterState:
        times, values = self._gathered()
        return replace(self.state, times=times.tobytes(), values=values.tobytes())

    def restore(self, saved: CutterState) -> None:
        times = np.frombuffer(saved.times, np.int64)
        values = np.frombuffer(saved.values).reshape(len(times), len(self._spec.names))
        self.state, self._waiting = replace(saved, times=b"", values=b""), [(times, values)]

    @property
    def _next_time(self) -> int:
        return self.state.time + self._spec.grid.period

    @property
    def _longest_gap(self) -> int:
        if not self.state.is_held:
            return self._hole
        return (0 if self._spec.marker else self._spec.overdue) or -NEVER // 2

    def _if_stalled(self, now: int) -> Iterator[Piece]:
        """Values have held until `now`. Windows of a fixed length go on while anything changes."""
        spec, state = self._spec, self.state
        since = state.start if spec.marker else state.time
        is_running = not (state.is_resting or state.is_overdue or np.isnan(state.marker))
        if is_running and 0 < spec.overdue < now - since:
            yield from self._release(Kind.PART, state.time)
            times, values = self._gathered()
            self._waiting, state.is_overdue = [], True
            yield Piece(Kind.OVERDUE, times, values, since)

    def _take(self, times: Times, values: Floats) -> Iterator[Piece]:
        state, overdue = self.state, self._spec.overdue
        if state.is_resting:
            yield Piece(Kind.REST, times, values, state.start)
        elif np.isnan(state.marker):
            yield Piece(Kind.PART, times, values, state.start)
        elif state.is_overdue:
            yield Piece(Kind.OVERDUE, times, values, state.start)
        else:
            self._waiting.append((times, values))
            if self._spec.cut == "length":
                yield from self._windows(self._next_time)
            elif overdue and state.time - state.start > overdue:
                yield from self._release(Kind.PART, state.start + overdue + 1)
                yield from self._release(Kind.OVERDUE)
                state.is_overdue = True

    def _end(self, end: int, *, is_seen: bool, by_hole: bool) -> Iterator[Piece]:
        spec, state = self._spec, self.state
        if state.is_held:
            yield from self._if_stalled(end)
            if spec.length and not (by_hole or state.is_resting):
                yield from self._windows(end)
        duration, state.is_overdue, state.has_slipped = end - state.start, False, False
        is_long_enough = spec.whole_from is not None and duration >= spec.whole_from
        if (is_seen and state.saw_start) or is_long_enough:
            for piece in self._release(Kind.WHOLE):
                aligned = self._aligned(piece.times, piece.values, duration)
                yield piece._replace(duration=duration, aligned=aligned)
        else:
            yield from self._release(Kind.BROKEN if by_hole else Kind.PART)

    def _windows(self, now: int) -> Iterator[Piece]:
        """No machine keeps exact time, so each window moves the next into step with the cycle."""
        state, length = self.state, self._spec.length
        while now + self._spec.grid.period / 2 > state.start + length:
            times, values = self._gathered()
            rows = slice(np.searchsorted(times, state.start + length))
            if not (rows.stop and times[0] < state.start + length):  # all values have held
                state.start += length * max(1, (now - state.start) // length)
                continue
            aligned = self._aligned(times[rows], values[rows], length)
            points = self._phases.slip(aligned.curves)
            slip = round(length * points / self._spec.points)
            if abs(slip) > _SLIP * length and not state.has_slipped:
                yield from self._release(Kind.PART, state.start + slip % length)
                state.start, state.has_slipped = state.start + slip % length, True
                continue
            slip = slip if abs(slip) <= _SLIP * length else 0
            for piece in self._release(Kind.WHOLE, state.start + length + min(slip, 0)):
                yield piece._replace(duration=length, aligned=aligned.rolled(points))
            state.start, state.has_slipped = state.start + length + slip, False

    def _aligned(self, times: Times, values: Floats, duration: int) -> Aligned:
        """A window may begin between two changes, where the values before it still hold."""
        state = self.state
        places, rows = (times - state.start) / duration, len(times)
        if state.is_held and state.last and times[0] > state.start:
            places, values = np.append(0, places), np.vstack([np.frombuffer(state.last), values])
        curves, points = self._phases.align(places, values[:, self._signals].T)
        return Aligned(curves, points[-rows:])

    def _release(self, kind: Kind, before: int = -NEVER) -> Iterator[Piece]:
        times, values = self._gathered()
        count = np.searchsorted(times, before)
        self._waiting = [(times[count:], values[count:])]
        if count:
            self.state.last = values[count - 1].astype(float).tobytes()
            is_starting_up = 0 <= self.state.start - self.state.on_at < self._spec.grace
            kind = Kind.REST if kind is Kind.WHOLE and is_starting_up else kind
            yield Piece(kind, times[:count], values[:count], self.state.start)

    def _gathered(self) -> tuple[Times, Floats]:
        if len(self._waiting) != 1:
            empty = np.zeros(0, np.int64), np.zeros((0, len(self._spec.names)))
            times, values = zip(empty, *self._waiting, strict=True)
            self._waiting = [(np.concatenate(times), np.concatenate(values))]
        return self._waiting[0]
