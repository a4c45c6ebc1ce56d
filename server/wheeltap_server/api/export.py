"""Incidents as CSV and as JSON Lines, a page at a time."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from wheeltap_proto.incident import Incident
from wheeltap_proto.times import to_iso, to_micros
from wheeltap_server.spreadsheets import inert

_COLUMNS = (
    *("id", "asset", "kind", "state", "start", "end", "peak_score", "class", "summary", "signals"),
    *("source", "flows", "model", "regime", "acknowledged_by", "quiet_until", "judgement"),
    "severity",
)


class Exporter(NamedTuple):
    media_type: str
    head: bytes
    lines: Callable[[Sequence[Incident]], bytes]


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Unquoted, a semicolon in a text would start a new cell where that is the list separator.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _row(incident: Incident) -> list[object]:
    cells = msgspec.structs.asdict(incident) | {"class": incident.class_}
    cells["signals"] = ", ".join(each.name for each in incident.signals)
    if traffic := incident.traffic:
        cells |= {"source": traffic.source, "flows": traffic.count}
    return [cells.get(column) for column in _COLUMNS]


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return to_iso(to_micros(value))
    return inert(value) if isinstance(value, str) else value


EXPORTERS: dict[str, Exporter] = {
    "csv": Exporter("text/csv", _csv([_COLUMNS]), lambda page: _csv(map(_row, page))),
    "jsonl": Exporter("application/jsonl", b"", msgspec.json.Encoder().encode_lines),
}
