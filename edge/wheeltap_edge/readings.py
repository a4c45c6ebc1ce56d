"""Readings: the one form that files and payloads are read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.decimals import Decimals

Times = NDArray[np.int64]  # microseconds since 1970, UTC
Floats = NDArray[np.float64]
Texts = NDArray[np.object_]  # of str; "" where there is none

ABSENT = np.nan  # nothing was reported at this time, so the last value may still hold
BAD = np.inf  # something unusable was reported, so the last value no longer holds

_MOST_EXACT = 1 << 25  # values, that a part of a large file is widened to 64 bits for


class Machine(NamedTuple):
    """Whose rows they are, for a model of like machines."""

    name: str
    offsets: dict[str, float] = {}  # noqa: RUF012 - by signal, if its agent has learned them


@dataclass(frozen=True, slots=True)
class Samples:
    """Signals over time, in the order that they came. A row may hold only some of them."""

    names: tuple[str, ...]
    times: Times
    values: Floats  # (rows, names): a number, ABSENT or BAD; in 32 bits from a very large file
    dated: bool = True  # False where the times are only those of receipt
    held: bool = False  # True where only changes are sent, so that no value goes stale
    units: Mapping[str, str] = field(default_factory=dict)  # by name, where a file states them
    machine: Machine | None = None
    # By column, what those 32 bits have lost of a signal that needs more. `take` adds it back.
    remainders: Mapping[int, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        if self.remainders:
            part = self.view(rows)
            return part.exact() if part.values.size <= _MOST_EXACT else part
        times, values = self.times[rows], self.values[rows]
        return type(self)(
            self.names, times, values, self.dated, self.held, self.units, self.machine
        )

    def view(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """As `take`, but a slice of a large file takes no memory."""
        remainders = {column: part[rows] for column, part in self.remainders.items()}
        return replace(
            self, times=self.times[rows], values=self.values[rows], remainders=remainders
        )

    def exact(self) -> Self:
        if not self.remainders:
            return self
        values = self.values.astype(np.float64)
        for column, part in self.remainders.items():
            values[:, column] += np.nan_to_num(part)
        return replace(self, values=values, remainders={})


@dataclass(frozen=True, slots=True)
class Records:
    """Independent rows with numeric and text fields, such as network flows."""

    rows: int
    times: Times | None  # a table may have none
    numbers: dict[str, Floats]  # ABSENT where a row lacks the field
    texts: dict[str, Texts]

    def __len__(self) -> int:
        return self.rows

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.numbers, *self.texts)

    def take(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return type(self)(
            len(range(self.rows)[rows] if isinstance(rows, slice) else np.arange(self.rows)[rows]),
            None if self.times is None else self.times[rows],
            {name: column[rows] for name, column in self.numbers.items()},
            {name: column[rows] for name, column in self.texts.items()},
        )


Readings = Samples | Records


def cells(readings: Readings) -> int:
    return len(readings) * len(readings.names)


def join(parts: Sequence[Readings]) -> Readings:
    """Put readings of one kind end to end. They need not share their signals or fields."""
    if len(parts) == 1:
        return parts[0]
    samples = [part for part in parts if isinstance(part, Samples)]
    records = [part for part in parts if isinstance(part, Records)]
    if samples and records:
        raise ValueError("signals and records cannot be joined")
    return join_samples(samples) if samples else join_records(records)


def join_samples(parts: Sequence[Samples]) -> Samples:
    parts = [part.exact() for part in parts]
    times = np.concatenate([part.times for part in parts])
    dated, held = any(part.dated for part in parts), any(part.held for part in parts)
    layouts = dict.fromkeys(part.names for part in parts)
    if len(layouts) == 1:
        return Samples(
            parts[0].names, times, np.concatenate([part.values for part in parts]), dated, held
        )
    names = tuple(dict.fromkeys(name for layout in layouts for name in layout))
    column = {name: index for index, name in enumerate(names)}
    values = np.full((len(times), len(names)), ABSENT)
    start = 0
    for part in parts:
        values[start : start + len(part), [column[name] for name in part.names]] = part.values
        start += len(part)
    return Samples(names, times, values, dated, held)


def join_records(parts: Sequence[Records]) -> Records:
    times = [part.times for part in parts if part.times is not None]
    numbers = {
        name: np.concatenate([p.numbers.get(name, np.full(p.rows, ABSENT)) for p in parts])
        for name in dict.fromkeys(name for part in parts for name in part.numbers)
    }
    texts = {
        name: np.concatenate([p.texts.get(name, np.full(p.rows, "", object)) for p in parts])
        for name in dict.fromkeys(name for part in parts for name in part.texts)
    }
    rows = sum(part.rows for part in parts)
    all_timed = bool(times) and len(times) == len(parts)
    return Records(rows, np.concatenate(times) if all_timed else None, numbers, texts)


class _PackedSamples(msgspec.Struct, array_like=True, omit_defaults=True, tag=0):
    names: tuple[str, ...]
    times: bytes
    values: bytes
    dated: bool
    held: bool
    machine: Machine | None = None
    decimals: Decimals | None = None  # `values` then has only the other columns


class _PackedRecords(msgspec.Struct, array_like=True, tag=1):
    rows: int
    times: bytes | None
    numbers: dict[str, bytes]
    texts: dict[str, list[str]]


_UNPACKER = msgspec.msgpack.Decoder(_PackedSamples | _PackedRecords)


def pack(readings: Readings, *, compact: bool = False) -> bytes:
    """Readings as bytes, for the agent's history and for the way to the server.

    `compact` halves most samples, at a fixed cost that only what is kept for long repays.
    """
    if isinstance(readings, Samples):
        values = readings.exact().values.astype(np.float64, copy=False)
        decimals, values = Decimals.split(values) if compact else (None, values)
        return msgspec.msgpack.encode(
            _PackedSamples(
                readings.names,
                readings.times.tobytes(),
                values.tobytes(),
                readings.dated,
                readings.held,
                readings.machine,
                decimals,
            )
        )
    return msgspec.msgpack.encode(
        _PackedRecords(
            readings.rows,
            None if readings.times is None else readings.times.tobytes(),
            {name: column.tobytes() for name, column in readings.numbers.items()},
            {name: column.tolist() for name, column in readings.texts.items()},
        )
    )


def unpack(content: bytes) -> Readings:
    packed = _UNPACKER.decode(content)
    if isinstance(packed, _PackedSamples):
        times, values = np.frombuffer(packed.times, np.int64), np.frombuffer(packed.values)
        if packed.decimals:
            values = packed.decimals.joined(values, len(times))
        values = values.reshape(len(times), len(packed.names))
        return Samples(packed.names, times, values, packed.dated, packed.held, {}, packed.machine)
    records = Records(
        packed.rows,
        None if packed.times is None else np.frombuffer(packed.times, np.int64),
        {name: np.frombuffer(column) for name, column in packed.numbers.items()},
        {name: np.array(column, object) for name, column in packed.texts.items()},
    )
    columns = [records.times, *records.numbers.values(), *records.texts.values()]
    if any(column is not None and len(column) != records.rows for column in columns):
        raise ValueError("the columns do not have the stated number of rows")
    return records
