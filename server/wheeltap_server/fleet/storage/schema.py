"""The server's tables, as the steps that make each format from the one before."""

import sqlite3

import msgspec

from wheeltap_proto.compatibility import Requirements
from wheeltap_proto.migrations import Migration
from wheeltap_proto.model import Model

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


MIGRATIONS: tuple[Migration, ...] = (_FORMAT_1, _record_requirements)
