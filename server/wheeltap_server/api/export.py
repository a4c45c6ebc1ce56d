"""Incidents as CSV and as JSON Lines, a page at a time."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from wheeltap_proto.times import to_iso, to_micros
from wheeltap_server.api.views import IncidentView
from wheeltap_server.spreadsheets import inert

_COLUMNS: dict[str, Callable[[IncidentView], object]] = {
    "id": lambda incident: incident.id,
    "asset": lambda incident: incident.asset,
    "kind": lambda incident: incident.kind,
    "state": lambda incident: incident.state,
    "start": lambda incident: incident.start,
    "end": lambda incident: incident.end,
    "peak_score": lambda incident: incident.peak_score,
    "class": lambda incident: incident.class_,
    "summary": lambda incident: incident.summary,
    "signals": lambda incident: ", ".join(each.name for each in incident.signals),
    "source": lambda incident: incident.traffic and incident.traffic.source,
    "flows": lambda incident: incident.traffic and incident.traffic.count,
    "model": lambda incident: incident.model,
    "regime": lambda incident: incident.regime,
    "acknowledged_by": lambda incident: incident.acknowledged_by,
    "quiet_until": lambda incident: incident.quiet_until,
    "judgement": lambda incident: incident.judgement,
}


class Exporter(NamedTuple):
    media_type: str
    head: bytes
    lines: Callable[[Sequence[IncidentView]], bytes]


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Unquoted, a semicolon in a text would start a new cell where that is the list separator.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return to_iso(to_micros(value))
    return inert(value) if isinstance(value, str) else value


EXPORTERS: dict[str, Exporter] = {
    "csv": Exporter(
        "text/csv",
        _csv([_COLUMNS]),
        lambda page: _csv((read(each) for read in _COLUMNS.values()) for each in page),
    ),
    "jsonl": Exporter("application/jsonl", b"", msgspec.json.Encoder().encode_lines),
}
