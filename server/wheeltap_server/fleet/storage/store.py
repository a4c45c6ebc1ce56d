"""The server's database. Only the event loop's thread uses it, so a transaction is never shared."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from wheeltap_proto.errors import NotFoundError, WheeltapError

FORMAT = 1

_SCHEMA = f"""
BEGIN;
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
PRAGMA user_version = {FORMAT};
COMMIT;
"""

K = TypeVar("K", str, int)
T = TypeVar("T")


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.after_rollback: list[Callable[[], None]] = []  # to mend what is kept in memory
        path.touch(0o600)
        self._connection = sqlite3.connect(path)
        try:
            is_new = check_format(self._connection, path) == 0
            self._connection.execute("PRAGMA journal_mode = WAL")
            # An agent deletes an incident once it is stored here, so it must outlive a power cut.
            self._connection.execute("PRAGMA synchronous = FULL")
            self._connection.execute("PRAGMA secure_delete = ON")
            if is_new:
                self._connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise WheeltapError(
                f"cannot open {path} ({error}): check the disk, or use `wheeltap restore`"
            ) from error

    def execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def documents(self, kind: str, key: type[K], body: type[T]) -> "Documents[K, T]":
        documents = Documents[K, T](self, kind, body)
        self.after_rollback.append(documents.reload)
        return documents

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. The block must not await, or others' writes would join it."""
        changes = self._connection.total_changes
        try:
            with self._connection:
                yield
        except BaseException as error:
            if self._connection.total_changes != changes:
                for reload in self.after_rollback:
                    reload()
            if isinstance(error, sqlite3.OperationalError):
                raise WheeltapError(
                    f"the server cannot write {self._path} ({error}): check its disk"
                ) from error
            raise

    def close(self) -> None:
        self._connection.close()


def check_format(connection: sqlite3.Connection, path: Path) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise WheeltapError(
            f"{path} has format {found}, and this release reads up to {FORMAT}: upgrade wheeltap"
        )
    return found


class Documents(Mapping[K, T]):
    """Small records of one kind: read from memory, and written through to the database."""

    def __init__(self, store: Store, kind: str, body: type[T]) -> None:
        self._store = store
        self._kind = kind
        self._decoder = msgspec.json.Decoder(body)
        self.reload()

    def reload(self) -> None:
        query = "SELECT key, body FROM documents WHERE kind = ? ORDER BY key"
        rows = self._store.execute(query, self._kind)
        self._items: dict[K, T] = {key: self._decoder.decode(body) for key, body in rows}

    def __getitem__(self, key: K) -> T:
        return self._items[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __setitem__(self, key: K, item: T) -> None:
        row = self._kind, key, msgspec.json.encode(item)
        self._store.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?)", *row)
        self._items[key] = item

    def __delitem__(self, key: K) -> None:
        self._store.execute("DELETE FROM documents WHERE kind = ? AND key = ?", self._kind, key)
        del self._items[key]

    def named(self, key: K) -> T:
        """The record that a user asked for."""
        if key not in self._items:
            raise NotFoundError(
                f"there is no {self._kind} {key!r}: `wheeltap {self._kind} list` shows them all"
            )
        return self._items[key]
