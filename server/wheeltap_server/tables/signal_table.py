"""A table of signals over time, wide or long."""

import re
from itertools import compress, cycle

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.families.family import Schema
from wheeltap_edge.formats.limits import MAX_SIGNALS, TOO_WIDE
from wheeltap_edge.names import match_names, some_names
from wheeltap_edge.readings import BAD, Floats, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import SECOND, format_duration
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.cells import Vocabulary, as_text
from wheeltap_server.tables.cycles import marker_values
from wheeltap_server.tables.header import UNNAMED
from wheeltap_server.tables.layout import Layout
from wheeltap_server.tables.machines import merge_machines
from wheeltap_server.tables.merging import Merged, merge, only
from wheeltap_server.tables.numbers import read_tag_states
from wheeltap_server.tables.quality import Quality, find_qualities
from wheeltap_server.tables.shapes import are_side_by_side, find_shape
from wheeltap_server.tables.times import Dated
from wheeltap_server.tables.units import without_remark
from wheeltap_server.tables.values import Values, blocks_of

_KEY_MARK = "\x1f"
_NO_NUMBERS = "it has no columns of numbers: check the file, and --ignore"
_NUMERIC_SHARE = 0.1  # of a column's cells; with fewer numbers it is text, not a failing sensor
_VALUE_SUFFIX = re.compile(r"[ ._/]value$", re.IGNORECASE)


class SignalTable:
    def __init__(
        self, first: pl.DataFrame, layout: Layout, schema: Schema, notes: list[str]
    ) -> None:
        self._layout, self._naming, self._notes = layout, layout.naming, notes
        self._period = schema.grid.period if schema.grid else SECOND  # where there are no times
        self._marker = schema.marker or layout.naming.options.cycle
        time = layout.time.keys if layout.time else ()
        time += (layout.machine.name,) if time and layout.machine else ()
        wanted = layout.naming.wanted(layout.data)
        self._shape = shape = find_shape(first, time, [n for n in layout.data if n not in wanted])
        rest = first[[name for name in layout.data if name not in shape.keys]]
        is_long = shape.tag is not None or any(map(_is_value, rest.columns))
        speaks_for = find_qualities(rest, is_long=is_long)
        speaks_for = {name: columns for name, columns in speaks_for.items() if name not in wanted}
        self._columns = [name for name in rest.columns if name not in speaks_for]
        if not self._columns:
            raise WheeltapError(_NO_NUMBERS)
        if shape.tag and (spare := [name for name in self._columns if name not in shape.values]):
            notes.append(f"It has a row for each tag and time; left out {some_names(spare)}.")
        self._qualities = [
            (
                Quality(
                    _beside_values(first, name, columns), self._naming.options.good_quality, notes
                ),
                columns,
            )
            for name, columns in speaks_for.items()
            if columns
        ]
        self._series = Vocabulary()
        self._codes: list[NDArray[np.int32]] = []
        self._values = Values(1 if shape.tag else len(self._columns), may_shrink=not shape.keys)

    def add(self, frame: pl.DataFrame) -> None:
        if keys := self._shape.keys:
            parts = pl.DataFrame([as_text(frame[key]) for key in keys])
            joined = parts.select(pl.concat_str(pl.all(), separator=_KEY_MARK)).to_series()
            self._codes.append(self._series.encode(joined))
            if len(self._series.words) > MAX_SIGNALS:
                raise WheeltapError(f"{some_names(keys)} names {TOO_WIDE}: choose with --where")
        machine = self._layout.machine
        self._values.add(self._read(frame), machine.latest if machine else None)

    def finish(self) -> Dataset:
        values, lost = self._values.table(), self._values.remainders()
        series = np.concatenate(self._codes) if self._codes else None
        owners = machine.settle() if (machine := self._layout.machine) else None
        times, is_readable = self._dates(len(values), series, owners)
        if not is_readable.all():
            times, values = times[is_readable], only(values, rows=is_readable)
            lost = {column: part[is_readable] for column, part in lost.items()}
            series, owners = (None if c is None else c[is_readable] for c in (series, owners))
        is_named_tags = self._shape.tag is not None and not self._shape.is_guess
        if series is not None and not is_named_tags and not are_side_by_side(times, series):
            series = None
        if series is not None and self._shape.is_guess:
            self._notes.append(f"Took {self._shape.tag!r} for names of tags; or else --ignore it.")
        if machine and owners is not None:
            merged, machines = merge_machines(
                owners, machine.ids, times, values, series, self._notes
            )
        else:
            merged, machines = merge(times, values, series, self._notes), None
        lost = {column: merged.of_column(part[:, 0]) for column, part in lost.items()}
        labels = self._layout.label.settle(self._notes, is_readable) if self._layout.label else None
        names = self._names(has_series=series is not None)[: merged.values.shape[1]]
        if series is not None and self._shape.devices and not self._shape.tag:
            self._notes.append(
                f"Read each {some_names(self._shape.devices)} apart, as in {names[0]!r}; "
                f"--where picks one, and --asset-column {self._shape.devices[0]!r} gives like "
                "machines one model."
            )
        samples, column = self._signals(merged, names, lost), machine.name if machine else None
        return Dataset("", samples, merged.labels(labels), machines=machines, asset_column=column)

    def _read(self, frame: pl.DataFrame) -> Floats:
        names = list(self._shape.values) or self._columns
        marker, numbers = self._marker_among(names), self._layout.numbers.read
        values = np.column_stack(
            [(marker_values if name == marker else numbers)(frame[name]) for name in names]
        )
        if self._shape.tag:  # Ignition has a column for each type of value
            best = np.isfinite(values) * 2 + np.isinf(values)  # a number, else BAD, else ABSENT
            values, names = np.take_along_axis(values, best.argmax(1)[:, None], 1), names[:1]
            read_tag_states(frame[names[0]], values[:, 0], self._codes[-1])
            tags = as_text(frame[self._shape.tag])
            if marker := self._marker and self._marker_among(tags.unique().to_list()):
                cells = frame.filter(tags == marker).select(pl.coalesce(self._shape.values))
                values[(tags == marker).to_numpy(), 0] = marker_values(cells.to_series())
        for quality, columns in self._qualities:
            values[np.ix_(quality.is_bad(frame), np.isin(names, columns))] = BAD
        return values

    def _marker_among(self, names: list[str]) -> str | None:
        """The one that holds a cycle's id or step."""
        if not self._marker:
            return None
        given = {final: name for name, final in self._naming.final(names).items()}
        return given.get(match_names([self._marker], given).get(self._marker, ""))

    def _dates(
        self, rows: int, series: NDArray[np.int32] | None, owners: NDArray[np.int32] | None
    ) -> Dated:
        """`owners` numbers each row's machine."""
        if self._layout.time:
            if owners is not None:
                series = owners if series is None else owners * len(self._series.words) + series
            return self._layout.time.settle(self._notes, series)
        apart = format_duration(self._period)
        self._notes.append(f"It has no column of times, so its rows are taken as {apart} apart.")
        places = np.arange(rows)
        if owners is not None:
            order = np.argsort(owners, kind="stable")
            places[order] = places - np.searchsorted(owners[order], owners[order])
        return Dated(places * self._period, np.ones(rows, bool))

    def _names(self, has_series: bool) -> list[str]:
        paired = {columns[0] for _, columns in self._qualities if len(columns) == 1}
        columns = [_VALUE_SUFFIX.sub("", n) if n in paired else n for n in self._columns]
        if not has_series:
            return list(self._shape.values) or columns
        keys = [word.split(_KEY_MARK) for word in self._series.words]
        used = [len(set(parts) - {""}) > 1 for parts in zip(*keys, strict=True)]
        if self._shape.tag:
            used[-1], columns = True, [""]
        return [
            "/".join(filter(None, [*compress(parts, used), column]))
            for parts in keys
            for column in columns
        ]

    def _signals(self, merged: Merged, names: list[str], lost: dict[int, Floats]) -> Samples:
        """Without the columns that are ignored, empty or text, unless they are asked for."""
        named = [n for n in dict.fromkeys(names) if n and not self._naming.is_ignored(n)]
        wanted, kept, unusable = self._naming.wanted(named), {}, []
        blocks = blocks_of(merged.values)
        numbers = np.sum([np.isfinite(block).sum(0) for block in blocks], 0)
        given = len(merged.values) - np.sum([np.isnan(block).sum(0) for block in blocks], 0)
        for name in named:
            column = names.index(name)
            if name in wanted or numbers[column] > _NUMERIC_SHARE * given[column]:
                kept[name] = column
            elif given[column] or not name.startswith(UNNAMED.format("")):
                unusable.append(name)
        if not kept:
            raise WheeltapError(_NO_NUMBERS)
        if unusable and not self._naming.known:
            self._notes.append(f"Left out {some_names(unusable)}, for lack of numbers.")
        values = only(merged.values, columns=list(kept.values()))
        final = self._naming.final(list(kept))
        stated = [] if self._shape.tag else [self._naming.units.get(n) for n in self._columns]
        of_columns = dict(zip(names, cycle(stated), strict=False))  # each device has them all
        units = {final[name]: unit for name in kept if (unit := of_columns.get(name))}
        lost = {at: lost[column] for at, column in enumerate(kept.values()) if column in lost}
        return Samples(tuple(final.values()), merged.times, values, units=units, remainders=lost)


def _is_value(name: str) -> bool:
    """As in the export of a single tag."""
    return without_remark(name).casefold() == "value"


def _beside_values(frame: pl.DataFrame, name: str, columns: list[str]) -> pl.Series:
    """A column's cells, in the rows in which any of the others has one."""
    has_value = pl.any_horizontal(pl.selectors.by_name(columns).is_not_null())
    return frame.filter(has_value)[name]
