"""The incidents that agents have reported, and what operators have said of them."""

import re
from collections import Counter
from typing import Any

import msgspec

from wheeltap_edge.incidents.reports import cut_short
from wheeltap_proto.errors import NotFoundError
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import to_datetime, to_micros, wall_time
from wheeltap_server.api.operations import ListIncidents
from wheeltap_server.api.views import IncidentView
from wheeltap_server.fleet.storage.store import Store

_VIEWED = "report, acknowledged_by, quiet_until, judgement"
_VIEW = f"SELECT {_VIEWED} FROM incidents"
_RECORD = """
INSERT INTO incidents
    (id, asset, agent, kind, state, start, revision, changed, quiet_until, began_quiet, report)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE
SET state = excluded.state, revision = excluded.revision, changed = excluded.changed,
    report = excluded.report
WHERE asset = excluded.asset AND revision < excluded.revision
"""
# Whoever heard of an incident before it was shelved must still hear of its end.
_IS_NEWS = "changed >= coalesce(quiet_until, 0) OR (state = 'closed' AND NOT began_quiet)"
_DELETED_AT_ONCE = 5000  # so that the event loop is never held for long

_decode = msgspec.json.Decoder(IncidentView).decode


class Incidents:
    def __init__(self, store: Store, per_agent: int) -> None:
        self._store = store
        self._per_agent = per_agent
        self._unchecked: Counter[str] = Counter()
        self.last_change: int = (
            store.execute("SELECT max(changed) FROM incidents").fetchone()[0] or 0
        )

    def record(self, agent: str, incident: Incident, quiet_until: int | None = None) -> None:
        """Store a report, unless the same or a later one is here already."""
        self._store.execute(
            _RECORD,
            *(incident.id, incident.asset, agent, incident.kind, incident.state),
            *(to_micros(incident.start), incident.revision, self._next_change()),
            *(quiet_until, quiet_until is not None, msgspec.json.encode(incident)),
        )
        self._unchecked[agent] += 1
        if self._unchecked[agent] > self._per_agent // 100:
            del self._unchecked[agent]
            surplus = "WHERE agent = ? ORDER BY changed DESC LIMIT ? OFFSET ?"
            self._delete(surplus, agent, _DELETED_AT_ONCE, self._per_agent)

    def expire(self, before: int) -> None:
        self._delete("WHERE changed < ? AND state = 'closed' LIMIT ?", before, _DELETED_AT_ONCE)

    def find(self, query: ListIncidents) -> list[IncidentView]:
        beyond, direction = (">", "ASC") if query.oldest_first else ("<", "DESC")
        wanted = {
            "asset = ?": query.asset,
            "kind = ?": query.kind,
            "start >= ?": query.since and to_micros(query.since),
            "start < ?": query.until and to_micros(query.until),
            f"(start, id) {beyond} (SELECT start, id FROM incidents WHERE id = ?)": query.before,
        }
        values = {test: value for test, value in wanted.items() if value is not None}
        # Only literals let SQLite use the indexes of open and of unseen incidents.
        state = {"open": "state = 'open'", "closed": "state = 'closed'", None: "true"}[query.state]
        unseen = "acknowledged_by IS NULL AND judgement IS NULL" if query.unseen else "true"
        where = " AND ".join([state, unseen, *values])
        order = f"ORDER BY start {direction}, id {direction} LIMIT ?"
        statement = f"{_VIEW} INDEXED BY {_index_for(query)} WHERE {where} {order}"
        rows = self._store.execute(statement, *values.values(), query.limit).fetchall()
        if query.before and not rows:
            self.get(query.before)  # if it was deleted meanwhile, a listing must not seem complete
        return list(map(_view, rows))

    def news(self, after: int, limit: int) -> tuple[list[tuple[int, IncidentView]], int]:
        """Those of the next changes that were not made in a quiet time, and how far that goes."""
        query = f"SELECT changed, {_IS_NEWS}, {_VIEWED} FROM incidents WHERE changed > ?"
        rows = self._store.execute(f"{query} ORDER BY changed LIMIT ?", after, limit).fetchall()
        news = [(change, _view(row)) for change, is_news, *row in rows if is_news]
        return news, rows[-1][0] if len(rows) == limit else self.last_change

    def wake(self) -> None:
        """An incident that outlasts its quiet time is news again."""
        query = "SELECT id FROM incidents WHERE state = 'open' AND changed < quiet_until"
        for (id_,) in self._store.execute(f"{query} AND quiet_until <= ?", wall_time()).fetchall():
            statement = "UPDATE incidents SET changed = ?, began_quiet = false WHERE id = ?"
            self._store.execute(statement, self._next_change(), id_)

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

    def open_on(self, asset: str, agent: str) -> list[IncidentView]:
        statement = f"{_VIEW} INDEXED BY incidents_open WHERE state = 'open' AND asset = ?"
        return list(map(_view, self._store.execute(f"{statement} AND agent = ?", asset, agent)))

    def agent_of(self, incident: str) -> str:
        query = "SELECT agent FROM incidents WHERE id = ?"
        return str(self._store.execute(query, incident).fetchone()[0])

    def is_anothers(self, incident: str, agent: str, asset: str) -> bool:
        query = "SELECT 1 FROM incidents WHERE id = ? AND (agent, asset) != (?, ?)"
        return self._store.execute(query, incident, agent, asset).fetchone() is not None

    def close(self, incident: IncidentView, why: str) -> None:
        """End one that its agent will not end."""
        report = msgspec.convert(incident, Incident, from_attributes=True)
        self.record(self.agent_of(incident.id), cut_short(report, wall_time(), why))

    def mark(self, incident: str, **columns: object) -> IncidentView:
        """Note what an operator said of it."""
        changes = ", ".join(f"{column} = ?" for column in columns)
        statement = f"UPDATE incidents SET {changes} WHERE id = ?"
        self._store.execute(statement, *columns.values(), self.get(incident).id)
        return self.get(incident)

    def end_quiet(self, asset: str, planned_end: int, now: int) -> None:
        statement = "UPDATE incidents SET quiet_until = ? WHERE asset = ? AND quiet_until = ?"
        self._store.execute(statement, now, asset, planned_end)

    def _next_change(self) -> int:
        self.last_change = max(wall_time(), self.last_change + 1)
        return self.last_change

    def _delete(self, which: str, *values: object) -> None:
        statement = f"DELETE FROM incidents WHERE rowid IN (SELECT rowid FROM incidents {which})"
        self._store.execute(statement, *values)


def _index_for(query: ListIncidents) -> str:
    """The narrowest. SQLite keeps no statistics here, and would guess."""
    candidates = {
        "incidents_open": query.state == "open",
        "incidents_by_asset": query.asset is not None,
        "incidents_unseen": query.unseen,
        "incidents_by_kind": query.kind is not None,
    }
    return next((index for index, fits in candidates.items() if fits), "incidents_by_start")


def _view(row: Any) -> IncidentView:
    report, acknowledged_by, quiet_until, judgement = row
    return msgspec.structs.replace(
        _decode(report),
        acknowledged_by=acknowledged_by,
        quiet_until=quiet_until and to_datetime(quiet_until),
        judgement=judgement,
    )
