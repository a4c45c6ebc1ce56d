"""The formats of the agent's database, each as a step from the one before."""

import sqlite3

from msgspec.msgpack import decode, encode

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


def _widen_the_bookmarks(database: sqlite3.Connection) -> None:
    """Each decoder's state goes under its name, and an open silence moves in from the detector."""
    query = """
        SELECT bookmark.rowid, bookmark.content, open.content FROM checkpoints AS bookmark
        LEFT JOIN checkpoints AS open
            ON open.asset = bookmark.asset AND open.part = 'open incidents'
        WHERE bookmark.part = 'bookmark'
    """
    for row, content, incidents in database.execute(query).fetchall():
        bookmark = decode(content)
        if bookmark["decoder"]:
            signals, flows = decode(bookmark["decoder"])
            bookmark["decoder"] = encode({"signals": signals, "flows": flows})
        for incident in decode(incidents).values() if incidents else ():
            if incident["kind"] == "data" and not incident["signals"]:
                silence = {"incident": incident, "is_blind": True, "latest": bookmark["latest"]}
                bookmark["coverage"] = {"silence": silence}
        database.execute(
            "UPDATE checkpoints SET content = ? WHERE rowid = ?", (encode(bookmark), row)
        )


MIGRATIONS: tuple[Migration, ...] = (_CREATE, _widen_the_bookmarks)
