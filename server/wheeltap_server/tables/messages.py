"""A file of recorded messages, read as an agent would read them, into a long table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from wheeltap_edge.formats.dialects import PLAIN, dialects_for
from wheeltap_edge.formats.documents import find, flatten
from wheeltap_edge.formats.keys import Object
from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.mapper import Mapper
from wheeltap_edge.formats.naming import TURNS
from wheeltap_edge.formats.quality import Qualities
from wheeltap_edge.formats.roles import time_rank
from wheeltap_edge.formats.rows import Row, rows_of
from wheeltap_edge.formats.timestamps import Clock
from wheeltap_edge.names import counted, match_names
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.times import wall_time
from wheeltap_server.tables.options import TableOptions

_SCHEMA = pl.Schema({"time": pl.Int64, "tag": pl.String, "value": pl.Float64})


class Messages:
    def __init__(self, options: TableOptions, known: Sequence[str]) -> None:
        payload = PayloadOptions(
            where=options.where, ignore=options.ignore, good_quality=options.good_quality
        )
        self._options, self._known, self._now = options, known, wall_time()
        self._qualities = Qualities(payload)
        self._mapper = Mapper(dialects_for("", None), payload, frozenset(known), self._qualities)
        self._clock = Clock(options.timezone or "UTC", options.time_format)
        self._latest: dict[str, Row] = {}  # that had each name
        self._turns = Counter[str]()  # that sources took at it
        self._rejected = Counter[str]()

    def is_gateways(self, document: Object) -> bool:
        return bool(self._mapper.dialect_of(document).when)

    def is_message(self, document: Object) -> bool:
        """Whether it holds more than dated fields with dotted names, which a table's rules read."""
        if (flat := flatten(document)) is document:
            return False
        try:
            found = self._mapper.map(document)
            rows = [row for sample in found for row in rows_of(sample, self._clock, self._now)]
        except UnreadableError:
            return False
        names = {name for row in rows for name in row.values}
        if match_names(self._known, flat).keys() - match_names(self._known, names).keys():
            return False  # the model was trained on those dotted names
        fields = {name for name in flat if name in names or not time_rank(name)}
        is_plain = all(sample.dialect is PLAIN for sample in found) and names == fields
        return any(row.time is not None for row in rows) and not is_plain

    def frame(self, documents: Iterable[Object]) -> pl.DataFrame:
        rows = [(document, row) for document in documents for row in self._rows(document)]
        for _, row in rows:
            self._note_turns(row)
        cells = [
            (row.time, self._tag(name, row.source), value)
            for _, row in rows
            for name, value in row.values.items()
        ]
        more: dict[str, Any] = {name: pl.lit(mark) for name, mark in self._options.where.items()}
        if label := self._options.label:
            labels = [find(document, label) for document, row in rows for _ in row.values]
            more[label] = pl.Series(labels, dtype=pl.String, strict=False)
        frame = pl.DataFrame(cells, _SCHEMA, orient="row")
        return frame.with_columns(pl.col("time").cast(pl.Datetime("us", "UTC")), **more)

    def notes(self) -> list[str]:
        problems = (f"{text[0].upper()}{text[1:]}." for text in self._qualities.take_problems())
        left = (f"Left out {counted(n, 'message')}: {why}." for why, n in self._rejected.items())
        return [*problems, *left]

    def _rows(self, document: Object) -> list[Row]:
        try:
            return [
                row
                for sample in self._mapper.map(document)
                for row in rows_of(sample, self._clock, self._now)
            ]
        except UnreadableError as reason:
            self._rejected[str(reason)] += 1
            return []

    def _note_turns(self, row: Row) -> None:
        """Sources that run side by side are different sensors. One that takes over is the same."""
        for name in row.values:
            if (latest := self._latest.get(name, row)).source != row.source:
                self._turns[name] += 1 if (row.time or 0) > (latest.time or 0) else TURNS
            self._latest[name] = row

    def _tag(self, name: str, source: str) -> str:
        if not name:
            return source.strip("/") or "value"
        return source + name if self._turns[name] >= TURNS else name
