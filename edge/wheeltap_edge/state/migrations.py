"""The formats of the agent's database, each as a step from the one before."""

import sqlite3

import msgspec

from wheeltap_proto.migrations import Migration

_CREATE = """
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, lane TEXT NOT NULL, asset TEXT NOT NULL, payload BLOB NOT NULL
);
CREATE INDEX outbox_by_lane ON outbox (lane, id);
CREATE TABLE checkpoints (
    asset TEXT NOT NULL, part TEXT NOT NULL, content BLOB NOT NULL, PRIMARY KEY (asset, part)
);
CREATE TABLE journal (id INTEGER PRIMARY KEY, asset TEXT NOT NULL, readings BLOB NOT NULL);
CREATE INDEX journal_by_asset ON journal (asset);
CREATE TABLE history (
    id INTEGER PRIMARY KEY, asset TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,
    size INTEGER NOT NULL, readings BLOB NOT NULL
);
CREATE INDEX history_by_asset ON history (asset, id, first, last, size);
"""


def _name_the_decoders(database: sqlite3.Connection) -> None:
    query = "SELECT rowid, content FROM checkpoints WHERE part = 'bookmark'"
    for row, content in database.execute(query).fetchall():
        bookmark = msgspec.msgpack.decode(content)
        if bookmark["decoder"]:
            signals, flows = msgspec.msgpack.decode(bookmark["decoder"])
            bookmark["decoder"] = msgspec.msgpack.encode({"signals": signals, "flows": flows})
        content = msgspec.msgpack.encode(bookmark)
        database.execute("UPDATE checkpoints SET content = ? WHERE rowid = ?", (content, row))


MIGRATIONS: tuple[Migration, ...] = (_CREATE, _name_the_decoders)
