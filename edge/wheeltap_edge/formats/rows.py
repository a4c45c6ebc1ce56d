"""Giving the cells of a message their times, and gathering a batch's rows into Samples."""

import struct
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple, cast

import numpy as np

from wheeltap_edge.formats.limits import UnreadableError, check_cells, check_width
from wheeltap_edge.formats.mapper import Found, may_be_counter
from wheeltap_edge.formats.timestamps import UNREADABLE_TIME, Clock
from wheeltap_edge.formats.values import to_number
from wheeltap_edge.readings import ABSENT, Samples
from wheeltap_proto.times import DAY, MINUTE, SECOND

DROPPED = ""  # in place of the name of a column that is no signal

_NEAR = 7 * DAY  # a counter of 32 bits falls this near to a time once in 3,500 messages
CLOCK_SKEW = MINUTE  # a tag dated this far after its own message has a wrong clock


class Row(NamedTuple):
    time: int | None  # None if undated
    source: str
    values: dict[str, float]
    held: bool = False


def rows_of(sample: Found, clock: Clock, received: int) -> list[Row]:
    """One row, at the newest of its tags' times; but where a tag repeats, one for each time."""
    held = sample.dialect.hold
    if may_be_counter(sample.stamp) and sample.sent not in (None, sample.stamp):
        sent = clock.read(sample.sent, received)
        if sent and cast(int, sample.stamp) * SECOND > sent + _NEAR:
            raise UnreadableError("dated long after the message that it came in")
    values = {
        name: value if type(value) is float and isfinite(value) else to_number(value)
        for name, value, _ in sample.cells
    }
    check_width(values)
    if len(values) == len(sample.cells):
        stamps = [stamp for _, _, stamp in sample.cells]
        stamps = stamps[:1] if stamps.count(stamps[0]) == len(stamps) else stamps
        return [Row(newest(stamps, sample.stamp, clock, received), sample.source, values, held)]
    by_time: dict[int | None, dict[str, float]] = {}
    for name, value, stamp in sample.cells:
        with suppress(UnreadableError):
            by_time.setdefault(clock.read(stamp, received), {})[name] = to_number(value)
    if not by_time:
        raise UnreadableError(UNREADABLE_TIME)
    return [Row(time, sample.source, values, held) for time, values in by_time.items()]


def newest(stamps: Collection[object], sent: object, clock: Clock, received: int) -> int | None:
    """The newest of some tags' times. `sent` is the stamp of the message around them."""
    if len(stamps) == 1 and (sent is None or sent in stamps):
        return clock.read(next(iter(stamps)), received)
    limit = clock.read(sent, received)
    if limit is not None or None in stamps:  # a number deep in a message needs to be near its time
        near = limit or received
        stamps = [s for s in stamps if not (may_be_counter(s) and _is_far(s, near))] or [None]
    if len(stamps) == 1:
        times = [clock.read(next(iter(stamps)), received)]
    else:
        times = list(clock.read_alike(list(stamps)) or _readable(stamps, clock, received))
    believed = [t for t in times if t is not None and (limit is None or t < limit + CLOCK_SKEW)]
    return max(believed, default=limit)


def _is_far(stamp: Any, time: int) -> bool:
    return bool(abs(stamp * SECOND - time) > _NEAR)


def _readable(stamps: Collection[object], clock: Clock, received: int) -> list[int | None]:
    times = []
    for stamp in stamps:
        with suppress(UnreadableError):
            times.append(clock.read(stamp, received))
    if not times:
        raise UnreadableError(UNREADABLE_TIME)
    return times


class Batch:
    """Rows in the order that they came, kept by layout so that each is placed in one step."""

    def __init__(self) -> None:
        self._times: list[int] = []
        self._layouts: dict[tuple[str, ...], tuple[list[int], list[bytes]]] = {}
        self._names: dict[str, None] = {}
        self.dated = False
        self.held = False

    def add(self, names: tuple[str, ...], times: list[int], values: bytes) -> None:
        """`values` has a packed row for each time, end to end."""
        start, layout = len(self._times), self._layouts.get(names)
        all_names = self._names if layout else self._names | dict.fromkeys(names)
        check_cells(start + len(times), len(all_names))
        if layout is None:
            layout = self._layouts[names] = ([], [])
            self._names = all_names
        self._times += times
        layout[0].extend(range(start, len(self._times)))
        layout[1].append(values)

    def samples(self) -> Samples | None:
        self._names.pop(DROPPED, None)
        if not self._names:
            return None
        names, times = tuple(self._names), np.array(self._times, np.int64)
        if len(self._layouts) == 1 and names in self._layouts:
            values = np.frombuffer(b"".join(self._layouts[names][1])).reshape(-1, len(names))
            return Samples(names, times, values, self.dated, self.held)
        column = {name: index for index, name in enumerate(names)} | {DROPPED: len(names)}
        places, cells = [], []
        for layout, (rows, flat) in self._layouts.items():
            columns = [column[name] for name in layout]
            places += [row * len(column) + index for row in rows for index in columns]
            cells += flat
        values = np.full((len(times), len(column)), ABSENT)
        values.put(places, np.frombuffer(b"".join(cells)))
        return Samples(names, times, values[:, :-1], self.dated, self.held)


@lru_cache
def packer(width: int) -> Callable[..., bytes]:
    """struct packs floats several times as fast as numpy converts them."""
    return struct.Struct(f"{width}d").pack
