"""The incidents that agents have reported, and what operators have said of them."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from wheeltap_edge.incidents.reports import cut_short
from wheeltap_proto.errors import NotFoundError
from wheeltap_proto.incident import SEVERITIES, Incident, Severity
from wheeltap_proto.times import to_micros, wall_time
from wheeltap_server.api.errors import ChangedError
from wheeltap_server.api.views import IncidentView, Judgement
from wheeltap_server.fleet.incidents.retention import Retention
from wheeltap_server.fleet.incidents.search import SELECT, VIEWED, view_of
from wheeltap_server.fleet.storage.store import Store
from wheeltap_server.fleet.storage.uptime import Uptime

_MOST_NAMES = 200  # of the signals that one incident has blamed
_QUIET_UNTIL = "max(coalesce(quiet_until, 0), coalesce(shelved_until, 0))"

_decode = msgspec.json.Decoder(Incident).decode


class Owner(NamedTuple):
    agent: str
    asset: str
    identity: str  # of the asset, which tells it from an earlier one of the same name


class Change(NamedTuple):
    incident: str
    asset: str
    severity: Severity
    is_open: bool
    needs_attention: bool  # it began, grew worse, or outlasted a quiet time


class Incidents:
    def __init__(self, store: Store, uptime: Uptime, per_agent: int) -> None:
        self._store = store
        self._uptime = uptime
        self.retention = Retention(store, per_agent)
        self.last_change = uptime.now()

    def record(
        self, agent: str, incident: Incident, quiet_until: int | None = None, identity: str = ""
    ) -> bool:
        """Store a report, unless a later one is here. Say whether there was room for it."""
        query = "SELECT asset, revision FROM incidents WHERE id = ?"
        if known := self._store.execute(query, incident.id).fetchone():
            if known[0] == incident.asset and known[1] < incident.revision:
                # Maintenance may have begun since it opened.
                quiet = {"quiet_until": quiet_until} if quiet_until else {}
                self._revise(incident, revision=incident.revision, overruled=None, **quiet)
            if incident.state == "closed":
                self.retention.note_closed(agent, incident.asset)
            return True
        if not self.retention.make_room(agent, incident.asset):
            return False
        row = self._columns(incident) | {
            "id": incident.id,
            "asset": incident.asset,
            "identity": identity,
            "agent": agent,
            "kind": incident.kind,
            "start": to_micros(incident.start),
            "revision": incident.revision,
            "alerted": self.last_change,
            "quiet_until": quiet_until,
            "began_quiet": quiet_until is not None,
            "held": quiet_until is not None,
        }
        statement = f"INSERT INTO incidents ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        self._store.execute(statement, *row.values())
        return True

    def close(self, incident: str, why: str) -> None:
        """End one in its agent's place. The agent's own word on it is kept, and outranks this."""
        [report] = self._read(incident, "report")
        self._revise(cut_short(_decode(report), wall_time(), why), overruled=report)

    def reopen(self, incident: str) -> None:
        """Its agent still has it open, whatever was said here."""
        query = "SELECT overruled FROM incidents WHERE id = ? AND overruled IS NOT NULL"
        for (report,) in self._store.execute(query, incident).fetchall():
            self._revise(_decode(report), overruled=None)

    def get(self, beginning: str, revision: int | None = None) -> IncidentView:
        """With the `revision` that an order was given for, refuse if it has grown worse since."""
        rows = []
        if re.fullmatch(r"[0-9a-f]+", beginning):
            statement = f"SELECT worsened, {VIEWED} FROM incidents WHERE id >= ? AND id < ? LIMIT 2"
            rows = self._store.execute(statement, beginning, f"{beginning}g").fetchall()
        if len(rows) != 1:
            raise NotFoundError(
                f"{'more than one' if rows else 'no'} incident's id begins with {beginning!r}: "
                "`wheeltap incident list` shows them"
            )
        worsened, *row = rows[0]
        incident = view_of(row)
        if revision is not None and revision < worsened:
            raise ChangedError(
                f"that incident has grown worse since it was shown ({incident.summary}), so "
                "nothing was done: look at it again"
            )
        return incident

    def owner_of(self, incident: str) -> Owner | None:
        row = self._read(incident, "agent, asset, identity")
        return Owner(*row) if row else None

    def open_by_asset(self) -> tuple[Counter[str], dict[str, Severity]]:
        """How many each asset has open, and the severity of the gravest."""
        query = "SELECT asset, count(*), max(severity) FROM incidents WHERE state = 'open'"
        rows = self._store.execute(f"{query} GROUP BY asset").fetchall()
        counts = Counter({asset: count for asset, count, _ in rows})
        return counts, {asset: SEVERITIES[rank] for asset, _, rank in rows}

    def open_on(self, asset: str, agent: str) -> list[IncidentView]:
        statement = f"{SELECT} INDEXED BY incidents_open WHERE state = 'open' AND asset = ?"
        return list(map(view_of, self._store.execute(f"{statement} AND agent = ?", asset, agent)))

    def news(self, after: int, limit: int) -> tuple[list[tuple[int, IncidentView]], int]:
        """Those of the next changes that were not made in a quiet time, and how far that goes."""
        query = f"SELECT changed, held, {VIEWED} FROM incidents WHERE changed > ?"
        rows = self._store.execute(f"{query} ORDER BY changed LIMIT ?", after, limit).fetchall()
        news = [(change, view_of(row)) for change, is_held, *row in rows if not is_held]
        return news, rows[-1][0] if len(rows) == limit else self.last_change

    def changes(self, after: int) -> list[Change]:
        """In brief, all the news up to `last_change`."""
        query = "SELECT id, asset, severity, state, alerted FROM incidents WHERE changed > ?"
        rows = self._store.execute(f"{query} AND NOT held", after)
        return [
            Change(id_, asset, SEVERITIES[rank], state == "open", alerted > after)
            for id_, asset, rank, state, alerted in rows
        ]

    def wake(self) -> None:
        """An incident that outlasts its quiet time is news again."""
        query = f"SELECT id FROM incidents WHERE state = 'open' AND held AND {_QUIET_UNTIL} <= ?"
        for (id_,) in self._store.execute(query, wall_time()).fetchall():
            change = self._next_change()
            self._update(id_, changed=change, alerted=change, held=False, began_quiet=False)

    def adopt(self, asset: str, orphaned: str, identity: str) -> None:
        """Give an asset the incidents that came while the server did not know it."""
        statement = "UPDATE incidents SET identity = ? WHERE asset = ? AND identity = ?"
        self._store.execute(statement, identity, asset, orphaned)

    def acknowledge(self, incident: IncidentView, actor: str | None) -> None:
        """The first to have seen it keeps the credit. None takes it back."""
        self._update(incident.id, acknowledged_by=actor and (incident.acknowledged_by or actor))

    def shelve(self, incident: IncidentView, until: int | None) -> None:
        self._update(incident.id, shelved_until=until)
        if until and incident.state == "open":
            self._update(incident.id, held=True)

    def end_quiet(self, asset: str, planned_end: int, now: int) -> None:
        statement = "UPDATE incidents SET quiet_until = ? WHERE asset = ? AND quiet_until = ?"
        self._store.execute(statement, now, asset, planned_end)

    def judge(
        self, incidents: Iterable[str], *, before: Judgement | None, after: Judgement | None
    ) -> None:
        """Only those whose judgement is `before`, so that one never overwrites another."""
        statement = "UPDATE incidents SET judgement = ? WHERE id = ? AND judgement IS ?"
        for incident in incidents:
            self._store.execute(statement, after, incident, before)

    def _revise(self, new: Incident, **columns: object) -> None:
        report, named, began_quiet = self._read(new.id, "report, named, began_quiet")
        old = _decode(report)
        # Receivers keep the highest revision, and a closing here has used one up.
        columns |= self._columns(new := replace(new, revision=max(new.revision, old.revision + 1)))
        blamed = {*msgspec.json.decode(named), *(signal.name for signal in old.signals)}
        is_graver = SEVERITIES.index(new.severity) > SEVERITIES.index(old.severity)
        names_more = any(signal.name not in blamed for signal in new.signals)
        if new.state == "open" and (is_graver or names_more or old.state == "closed"):
            # What was acknowledged or shelved was something less.
            columns |= {"worsened": new.revision, "acknowledged_by": None, "shelved_until": None}
        if is_graver or "worsened" in columns:
            columns["alerted"] = self.last_change
        self._update(new.id, named=msgspec.json.encode(sorted(blamed)[:_MOST_NAMES]), **columns)
        # Whoever heard of an incident before it was shelved must still hear of its end.
        may_wait = new.state == "open" or began_quiet
        statement = f"UPDATE incidents SET held = ? AND {_QUIET_UNTIL} > ? WHERE id = ?"
        self._store.execute(statement, may_wait, wall_time(), new.id)

    def _columns(self, incident: Incident) -> dict[str, object]:
        return {
            "state": incident.state,
            "ended": incident.end and to_micros(incident.end),
            "severity": SEVERITIES.index(incident.severity),
            "report": msgspec.json.encode(incident),
            "changed": self._next_change(),
        }

    def _read(self, incident: str, columns: str) -> Any:
        query = f"SELECT {columns} FROM incidents WHERE id = ?"
        return self._store.execute(query, incident).fetchone()

    def _update(self, incident: str, /, **columns: object) -> None:
        changes = ", ".join(f"{column} = ?" for column in columns)
        statement = f"UPDATE incidents SET {changes} WHERE id = ?"
        self._store.execute(statement, *columns.values(), incident)

    def _next_change(self) -> int:
        self.last_change = max(self._uptime.now(), self.last_change + 1)
        return self.last_change
