"""The server's tables, as the steps that make each format from the one before."""

import sqlite3

import msgspec

from wheeltap_proto.compatibility import Requirements
from wheeltap_proto.incident import SEVERITIES, Incident
from wheeltap_proto.migrations import Migration
from wheeltap_proto.model import Model
from wheeltap_proto.times import to_micros

_FORMAT_1 = """
CREATE TABLE documents (
    kind TEXT NOT NULL, key NOT NULL, body BLOB NOT NULL, PRIMARY KEY (kind, key)
);
CREATE TABLE models (model TEXT PRIMARY KEY, for_agents BLOB NOT NULL, whole BLOB NOT NULL);
CREATE TABLE faults (
    id INTEGER PRIMARY KEY AUTOINCREMENT, lineage TEXT NOT NULL, description BLOB NOT NULL,
    readings BLOB NOT NULL
);
CREATE TABLE checks (
    id INTEGER PRIMARY KEY, lineage TEXT NOT NULL, regime TEXT NOT NULL, readings BLOB NOT NULL
);
CREATE INDEX checks_by_regime ON checks (lineage, regime);
CREATE TABLE incidents (
    id TEXT NOT NULL UNIQUE, asset TEXT NOT NULL, agent TEXT NOT NULL, kind TEXT NOT NULL,
    state TEXT NOT NULL, start INTEGER NOT NULL, revision INTEGER NOT NULL,
    changed INTEGER NOT NULL, acknowledged_by TEXT, quiet_until INTEGER, judgement TEXT,
    began_quiet INTEGER NOT NULL, report BLOB NOT NULL
);
CREATE INDEX incidents_by_start ON incidents (start, id);
CREATE INDEX incidents_by_asset ON incidents (asset, start, id, kind);
CREATE INDEX incidents_by_kind ON incidents (kind, start, id);
CREATE INDEX incidents_by_agent ON incidents (agent, changed);
CREATE INDEX incidents_by_change ON incidents (changed);
CREATE INDEX incidents_open ON incidents (state, asset) WHERE state = 'open';
CREATE INDEX incidents_unseen ON incidents (start, id, kind)
    WHERE acknowledged_by IS NULL AND judgement IS NULL;
CREATE INDEX incidents_quiet ON incidents (quiet_until)
    WHERE state = 'open' AND changed < quiet_until;
CREATE TABLE audit (
    time INTEGER NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL, details TEXT NOT NULL,
    refusal TEXT
);
"""


def _record_requirements(database: sqlite3.Connection) -> None:
    for name, content in database.execute("SELECT model, for_agents FROM models"):
        body = msgspec.json.encode(Requirements.of(Model.from_bytes(content, f"the model {name}")))
        database.execute("INSERT INTO documents VALUES ('requirements', ?, ?)", (name, body))


# `changed` orders all changes, by the server's uptime, and `alerted` is the last that called for
# a person. `revision` is the agent's. `worsened` is the revision, as shown, that last worsened it.
# `held` marks a change that waits for the end of a quiet time. `overruled` is the agent's last
# report of an incident that was closed here, and `named` lists the signals that it has blamed.
_INCIDENTS_2 = """
ALTER TABLE incidents ADD COLUMN identity TEXT NOT NULL DEFAULT '';
ALTER TABLE incidents ADD COLUMN severity INTEGER NOT NULL DEFAULT 1;
ALTER TABLE incidents ADD COLUMN ended INTEGER;
ALTER TABLE incidents ADD COLUMN shelved_until INTEGER;
ALTER TABLE incidents ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
ALTER TABLE incidents ADD COLUMN alerted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE incidents ADD COLUMN worsened INTEGER NOT NULL DEFAULT 0;
ALTER TABLE incidents ADD COLUMN named BLOB NOT NULL DEFAULT '[]';
ALTER TABLE incidents ADD COLUMN overruled BLOB;
DROP INDEX incidents_by_asset;
DROP INDEX incidents_by_agent;
DROP INDEX incidents_open;
DROP INDEX incidents_unseen;
DROP INDEX incidents_quiet;
UPDATE incidents SET severity = severity_of(report), ended = end_of(report),
    held = changed < coalesce(quiet_until, 0) AND (state = 'open' OR began_quiet);
UPDATE incidents SET shelved_until = quiet_until, quiet_until = NULL
    WHERE quiet_until AND NOT began_quiet;
CREATE INDEX incidents_by_asset ON incidents (asset, start, id, kind, severity);
CREATE INDEX incidents_by_severity ON incidents (severity, start, id, kind);
CREATE INDEX incidents_by_agent ON incidents (agent, asset, changed);
CREATE INDEX incidents_open ON incidents (state, asset, severity) WHERE state = 'open';
CREATE INDEX incidents_unseen ON incidents (start, id, kind, severity)
    WHERE acknowledged_by IS NULL AND judgement IS NULL;
CREATE INDEX incidents_long ON incidents (start, id, ended)
    WHERE (ended IS NULL OR ended - start > 3600000000);
CREATE INDEX incidents_held ON incidents (state) WHERE state = 'open' AND held
"""


def _to_format_2(database: sqlite3.Connection) -> None:
    _record_requirements(database)
    read = msgspec.json.Decoder(Incident).decode
    database.create_function("severity_of", 1, lambda body: SEVERITIES.index(read(body).severity))
    database.create_function(
        "end_of", 1, lambda body: to_micros(end) if (end := read(body).end) else None
    )
    for statement in _INCIDENTS_2.split(";"):
        database.execute(statement)


MIGRATIONS: tuple[Migration, ...] = (_FORMAT_1, _to_format_2)
