"""What each column of a table is for, as the options and its first frame tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import polars as pl
from msgspec.structs import replace

from wheeltap_edge.names import Renamer, fold, match_names, matches, respell, some_names
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.cells import LabelColumn
from wheeltap_server.tables.columns import (
    find_times,
    looks_like_elapsed_time,
    looks_like_label,
    looks_like_row_id,
)
from wheeltap_server.tables.machines import MachineColumn, find_count
from wheeltap_server.tables.numbers import NumberReader
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.times import TimeColumn

_MISSPELLED = 0.85  # how alike two names are, from 0 to 1


@dataclass(frozen=True)
class Naming:
    """From the names in a file to those of the readings."""

    options: TableOptions
    known: Sequence[str]  # to the model, if there is one
    units: Mapping[str, str] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def is_ignored(self, name: str) -> bool:
        self.seen.add(name)
        return any(_is_named(name, pattern) for pattern in self.options.ignore)

    def check_ignored(self, notes: list[str]) -> None:
        """A misspelled name would leave in what the user meant to leave out."""
        for pattern in self.options.ignore:
            if any(_is_named(name, pattern) for name in self.seen):
                continue
            used = [name for name in sorted(self.seen) if not self.is_ignored(name)]
            if alike := get_close_matches(pattern, used, n=1, cutoff=_MISSPELLED):
                raise WheeltapError(
                    f"it has no column {pattern!r} but {alike[0]!r}: check --ignore"
                )
            notes.append(f"It has no column {pattern!r} to ignore.")

    def final(self, names: Sequence[str]) -> dict[str, str]:
        """Each name after --rename, and spelled as the model spells it."""
        renamed = Renamer(self.options.rename).all(names)
        if len(set(renamed)) < len(set(names)):
            raise WheeltapError("--rename gives two of its columns one name: --ignore one of them")
        return dict(zip(names, respell(renamed, self.known), strict=True))

    def wanted(self, names: Sequence[str]) -> set[str]:
        """The names that the user or the model asks for, whatever they look like."""
        known = {name for name, final in self.final(names).items() if final in self.known}
        return known | set(match_names(self.options.keep, names).values())


def _is_named(name: str, pattern: str) -> bool:
    return matches(name, [pattern]) or fold(name) == fold(pattern)


@dataclass(frozen=True)
class Layout:
    """With the readers that tables of signals and of records share."""

    naming: Naming
    time: TimeColumn | None
    label: LabelColumn | None
    machine: MachineColumn | None
    numbers: NumberReader
    data: list[str]

    def add(self, frame: pl.DataFrame) -> None:
        self.numbers.survey(frame)
        for column in (self.time, self.label, self.machine):
            if column:
                column.add(frame)


def find_layout(
    frame: pl.DataFrame, naming: Naming, machine: MachineColumn | None, notes: list[str]
) -> Layout:
    options = naming.options
    label = LabelColumn.find(frame.columns, options)
    taken = [column.name for column in (label, machine) if column]
    names = [name for name in frame.columns if not naming.is_ignored(name) and name not in taken]
    wanted = naming.wanted(names)
    times = find_times(frame.select(pl.selectors.by_name(names)), options, wanted)
    if machine and not times:
        unclaimed = [machine.name, *(name for name in names if name not in wanted)]
        if count := find_count(frame[unclaimed], machine.name):
            notes.append(f"It has no times, and {count!r} counts each machine's rows.")
            times, options = [(count,)], replace(options, time_format=options.time_format or "s")
    names = [name for name in names if not any(name in columns for columns in times)]
    if len(times) > 1:
        notes.append(f"Took the times from {times[0][0]!r}; --time names another column.")
    time = TimeColumn(times[0], options, naming.units.get(times[0][0], "")) if times else None
    if time and (fraction := time.take_fraction(frame, [n for n in names if n not in wanted])):
        names.remove(fraction)
    doubted = [frame[name] for name in names if name not in wanted]
    labels = [cells.name for cells in doubted if looks_like_label(cells)]
    ids = [cells.name for cells in doubted if looks_like_row_id(cells)]
    if labels and not (label and naming.known):
        remedy = "--keep uses them" if label else "--label names the label, and --keep a signal"
        notes.append(f"Left out what looks like labels, {some_names(labels)}; {remedy}.")
    if ids and not naming.known:
        notes.append(f"Left out what looks like row ids, {some_names(ids)}; --keep uses them.")
    clocks = [c.name for c in doubted if c.name not in ids and looks_like_elapsed_time(c)]
    if clocks and not naming.known:
        notes.append(
            f"Left out what looks like elapsed time, {some_names(clocks)}; --keep uses it."
        )
    data = [name for name in names if name not in labels + ids + clocks]
    return Layout(naming, time, label, machine, NumberReader(options.decimal), data)
