"""The incidents that agents have reported, and what operators have said of them."""

import re
from collections import Counter
from typing import Any

import msgspec

from wheeltap_proto.errors import NotFoundError
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import to_datetime, to_micros, wall_time
from wheeltap_server.api.operations import ListIncidents
from wheeltap_server.api.views import IncidentView, Judgement
from wheeltap_server.fleet.store import Store

_VIEW = "SELECT report, acknowledged_by, quiet_until, judgement FROM incidents"
_RECORD = """
INSERT INTO incidents (id, asset, agent, kind, state, start, revision, changed, quiet_until, report)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE
SET state = excluded.state, revision = excluded.revision, changed = excluded.changed,
    report = excluded.report
WHERE asset = excluded.asset AND revision < excluded.revision
"""
_DELETED_AT_ONCE = 5000  # so that the event loop is never held for long

_decode = msgspec.json.Decoder(IncidentView).decode


class Incidents:
    def __init__(self, store: Store, per_agent: int) -> None:
        self._store = store
        self._per_agent = per_agent
        self._unchecked: Counter[str] = Counter()
        self._last_change = store.execute("SELECT max(changed) FROM incidents").fetchone()[0] or 0

    def record(self, agent: str, incident: Incident, quiet_until: int | None = None) -> None:
        """Store a report, unless the same or a later one is here already."""
        self._last_change = max(wall_time(), self._last_change + 1)
        self._store.execute(
            _RECORD,
            *(incident.id, incident.asset, agent, incident.kind, incident.state),
            *(to_micros(incident.start), incident.revision, self._last_change, quiet_until),
            msgspec.json.encode(incident),
        )
        self._unchecked[agent] += 1
        if self._unchecked[agent] > self._per_agent // 100:
            del self._unchecked[agent]
            surplus = "WHERE agent = ? ORDER BY changed DESC LIMIT ? OFFSET ?"
            self._delete(surplus, agent, _DELETED_AT_ONCE, self._per_agent)

    def expire(self, before: int) -> None:
        self._delete("WHERE changed < ? AND state = 'closed' LIMIT ?", before, _DELETED_AT_ONCE)

    def find(self, query: ListIncidents) -> list[IncidentView]:
        wanted = {
            "asset = ?": query.asset,
            "kind = ?": query.kind,
            "start >= ?": query.since and to_micros(query.since),
            "start < ?": query.until and to_micros(query.until),
            "(start, id) < (SELECT start, id FROM incidents WHERE id = ?)": query.before,
        }
        values = {test: value for test, value in wanted.items() if value is not None}
        # Only a literal lets SQLite use the index of open incidents.
        state = {"open": "state = 'open'", "closed": "state = 'closed'", None: "true"}[query.state]
        index = "INDEXED BY incidents_open" if query.state == "open" else ""
        where = " AND ".join([state, *values])
        statement = f"{_VIEW} {index} WHERE {where} ORDER BY start DESC, id DESC LIMIT ?"
        return list(map(_view, self._store.execute(statement, *values.values(), query.limit)))

    def get(self, beginning: str) -> IncidentView:
        rows = []
        if re.fullmatch(r"[0-9a-f]+", beginning):
            statement = f"{_VIEW} WHERE id >= ? AND id < ? LIMIT 2"
            rows = self._store.execute(statement, beginning, f"{beginning}g").fetchall()
        if len(rows) != 1:
            raise NotFoundError(
                f"{'more than one' if rows else 'no'} incident's id begins with {beginning!r}: "
                "`wheeltap incident list` shows them"
            )
        return _view(rows[0])

    def open_by_asset(self) -> Counter[str]:
        query = "SELECT asset, count(*) FROM incidents WHERE state = 'open' GROUP BY asset"
        return Counter(dict(self._store.execute(query)))

    def close_all(self, asset: str, agent: str, why: str, only: str | None = None) -> None:
        """End open incidents that no agent will end; with `only`, those of that class."""
        query = "SELECT report FROM incidents WHERE state = 'open' AND asset = ?"
        for (report,) in self._store.execute(query, asset).fetchall():
            incident = msgspec.json.decode(report, type=Incident)
            if only in (None, incident.class_):
                self.record(agent, _closed(incident, why))

    def acknowledge(self, incident: str, actor: str) -> None:
        self._store.execute(
            "UPDATE incidents SET acknowledged_by = ? WHERE id = ?", actor, incident
        )

    def shelve(self, incident: str, until: int) -> None:
        self._store.execute("UPDATE incidents SET quiet_until = ? WHERE id = ?", until, incident)

    def end_quiet(self, asset: str, planned_end: int, now: int) -> None:
        statement = "UPDATE incidents SET quiet_until = ? WHERE asset = ? AND quiet_until = ?"
        self._store.execute(statement, now, asset, planned_end)

    def judge(self, incident: str, judgement: Judgement) -> None:
        self._store.execute("UPDATE incidents SET judgement = ? WHERE id = ?", judgement, incident)

    def _delete(self, which: str, *values: object) -> None:
        statement = f"DELETE FROM incidents WHERE rowid IN (SELECT rowid FROM incidents {which})"
        self._store.execute(statement, *values)


def _closed(incident: Incident, why: str) -> Incident:
    return msgspec.structs.replace(
        incident,
        revision=incident.revision + 1,
        state="closed",
        end=to_datetime(max(to_micros(incident.start), wall_time())),
        summary=f"{incident.summary} ({why})",
    )


def _view(row: Any) -> IncidentView:
    report, acknowledged_by, quiet_until, judgement = row
    return msgspec.structs.replace(
        _decode(report),
        acknowledged_by=acknowledged_by,
        quiet_until=quiet_until and to_datetime(quiet_until),
        judgement=judgement,
    )
