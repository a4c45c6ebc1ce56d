"""Finding incidents. SQLite keeps no statistics here, so each query names its index."""

from typing import Any

import msgspec

from wheeltap_proto.incident import SEVERITIES
from wheeltap_proto.times import HOUR, to_datetime, to_micros
from wheeltap_server.api.operations import ListIncidents
from wheeltap_server.api.views import IncidentView
from wheeltap_server.fleet.storage.store import Store

VIEWED = "report, acknowledged_by, quiet_until, shelved_until, judgement"
SELECT = f"SELECT {VIEWED} FROM incidents"

_IS_LONG = f"(ended IS NULL OR ended - start > {HOUR})"  # word for word as in its index

_decode = msgspec.json.Decoder(IncidentView).decode


def view_of(row: Any) -> IncidentView:
    report, acknowledged_by, quiet_until, shelved_until, judgement = row
    quiet_until = max(quiet_until or 0, shelved_until or 0)
    return msgspec.structs.replace(
        _decode(report),
        acknowledged_by=acknowledged_by,
        quiet_until=to_datetime(quiet_until) if quiet_until else None,
        shelved_until=shelved_until and to_datetime(shelved_until),
        judgement=judgement,
    )


def find(store: Store, query: ListIncidents) -> list[IncidentView]:
    beyond, direction = (">", "ASC") if query.oldest_first else ("<", "DESC")
    since = to_micros(query.since) if query.since else None
    wanted = {
        "asset = ?": query.asset,
        "kind = ?": query.kind,
        "severity = ?": query.severity and SEVERITIES.index(query.severity),
        "(ended IS NULL OR ended >= ?)": since,
        "start < ?": query.until and to_micros(query.until),
        f"(start, id) {beyond} (SELECT start, id FROM incidents WHERE id = ?)": query.before,
    }
    values = {test: value for test, value in wanted.items() if value is not None}
    # Only literals let SQLite use the indexes of open and of unseen incidents.
    state = {"open": "state = 'open'", "closed": "state = 'closed'", None: "true"}[query.state]
    unseen = "acknowledged_by IS NULL AND judgement IS NULL" if query.unseen else "true"
    stretches = [(_index_for(query), "true")]
    if since is not None:  # of those that began well before, only the few long ones can reach it
        stretches = [
            (_index_for(query), f"start >= {since - HOUR}"),
            ("incidents_long", f"start < {since - HOUR} AND {_IS_LONG}"),
        ]
    rows: list[Any] = []
    for index, stretch in reversed(stretches) if query.oldest_first else stretches:
        where = " AND ".join([stretch, state, unseen, *values])
        order = f"ORDER BY start {direction}, id {direction} LIMIT ?"
        statement = f"{SELECT} INDEXED BY {index} WHERE {where} {order}"
        rows += store.execute(statement, *values.values(), query.limit - len(rows))
    return list(map(view_of, rows))


def around(
    store: Store, incident: IncidentView, reach: int, limit: int
) -> tuple[list[IncidentView], int]:
    """The gravest of those that began near it, and how many there are in all."""
    start = to_micros(incident.start)
    near = "INDEXED BY incidents_by_start WHERE start BETWEEN ? AND ? AND id != ?"
    values = start - reach, start + reach, incident.id
    # One gateway's silence makes a data incident for each of its assets, which would crowd out all.
    order = "ORDER BY kind = 'data', severity DESC, abs(start - ?) LIMIT ?"
    gravest = list(map(view_of, store.execute(f"{SELECT} {near} {order}", *values, start, limit)))
    return gravest, store.execute(f"SELECT count(*) FROM incidents {near}", *values).fetchone()[0]


def _index_for(query: ListIncidents) -> str:
    """The narrowest."""
    candidates = {
        "incidents_open": query.state == "open",
        "incidents_by_asset": query.asset is not None,
        "incidents_unseen": query.unseen,
        "incidents_by_severity": query.severity is not None,
        "incidents_by_kind": query.kind is not None,
    }
    return next((index for index, fits in candidates.items() if fits), "incidents_by_start")
