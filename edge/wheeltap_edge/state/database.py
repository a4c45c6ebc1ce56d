"""The agent's database, which carries on in memory while the disk is full or damaged."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from wheeltap_edge.state.migrations import MIGRATIONS
from wheeltap_proto.migrations import migrate

_MEMORY_LIMIT = 32 << 20
# What is taken along when the disk fails. Older scores and history wait there for its return.
_RESCUED = {
    "checkpoints": "SELECT * FROM checkpoints",
    "journal": "SELECT * FROM journal",
    "outbox": "SELECT * FROM outbox WHERE lane != 'scores' ORDER BY id LIMIT 20000",
}


class Database:
    """Writes are gathered and committed together, so that a batch's effects are all or nothing."""

    def __init__(self, path: Path, limit: int, now: int) -> None:
        self._path = path
        self._limit = limit
        self._writes: list[tuple[str, Sequence[object]]] = []
        self._must_sync = False
        self._rescued_ids: list[tuple[int]] = []
        self._disk_error: str | None = None
        self._damage: str | None = None
        self._connection = _open(":memory:")
        try:
            self._connection = _open(path)
        except sqlite3.DatabaseError as error:
            self._leave_disk(error)
        # Ids follow the clock too, so they stay unique when the disk's rows cannot be read.
        tables = ("outbox", "journal", "history")
        self._last_id = max(
            now, *(self.read(f"SELECT max(id) FROM {t}")[0][0] or 0 for t in tables)
        )

    @property
    def problems(self) -> list[str]:
        return [problem for problem in (self._disk_error, self._damage) if problem]

    @property
    def limit(self) -> int:
        return min(self._limit, _MEMORY_LIMIT) if self._disk_error else self._limit

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def write(self, statement: str, *values: object, sync: bool = False) -> None:
        """Every commit survives kill -9. One with a `sync` write survives a power cut too."""
        self._writes.append((statement, values))
        self._must_sync |= sync

    def commit(self) -> None:
        if not self._writes:
            return
        try:
            self._apply_writes()
        except sqlite3.DatabaseError as error:
            self._leave_disk(error)
            self.commit()

    def read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            self._leave_disk(error)
            return self.read(query, *values)

    def is_over_limit(self) -> bool:
        [(used,)] = self.read(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return bool(used > self.limit)

    def return_to_disk(self) -> bool:
        """If the state is in memory, try to write it back, and say whether that was done."""
        if not self._disk_error:
            return False
        disk = None
        try:
            disk = _open(self._path)
            with disk:
                disk.execute("DELETE FROM checkpoints")
                disk.execute("DELETE FROM journal")
                disk.executemany("DELETE FROM outbox WHERE id = ?", self._rescued_ids)
                for table in (*_RESCUED, "history"):
                    _copy(self._connection.execute(f"SELECT * FROM {table}"), disk, table)
        except sqlite3.DatabaseError as error:
            if disk:
                disk.close()
            self._set_aside_if_damaged(error)
            return False
        self._connection.close()
        self._connection, self._disk_error = disk, None
        return True

    def close(self) -> None:
        self.commit()
        self.return_to_disk()
        self._connection.close()

    def _apply_writes(self) -> None:
        if self._must_sync:
            self._connection.execute("PRAGMA synchronous = FULL")
        with self._connection:
            for statement, values in self._writes:
                self._connection.execute(statement, values)
        if self._must_sync:
            self._connection.execute("PRAGMA synchronous = NORMAL")
        self._writes, self._must_sync = [], False

    def _leave_disk(self, error: sqlite3.DatabaseError) -> None:
        if self._disk_error:
            raise error  # memory does not fail like a disk, so this is a fault of ours
        disk, self._connection = self._connection, _open(":memory:")
        for table, query in _RESCUED.items():
            # Keep whatever can be read before the damage.
            with self._connection, suppress(sqlite3.DatabaseError):
                _copy(disk.execute(query), self._connection, table)
        disk.close()
        self._rescued_ids = self.read("SELECT id FROM outbox")
        self._disk_error = (
            f"cannot write {self._path} ({error}): scoring goes on, but a restart would lose "
            "what is undelivered; free some space or mend the disk"
        )
        self._set_aside_if_damaged(error)

    def _set_aside_if_damaged(self, error: sqlite3.DatabaseError) -> None:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return
        aside = self._path.with_suffix(".damaged")
        with suppress(OSError):
            self._path.replace(aside)
            Path(f"{self._path}-wal").unlink(missing_ok=True)
        self._damage = (
            f"{self._path} was damaged ({error}) and is set aside as {aside.name}: "
            "its history and some undelivered reports may be lost; check the disk"
        )


def _open(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path)
    try:
        # Exclusive locking needs no shared-memory file, so a full disk can still be read.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        migrate(connection, MIGRATIONS, path)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        # Debian's SQLite would write each deleted page again, as zeros, which wears a flash disk.
        connection.execute("PRAGMA secure_delete = FAST")
    except BaseException:
        connection.close()
        raise
    return connection


def _copy(rows: sqlite3.Cursor, target: sqlite3.Connection, table: str) -> None:
    slots = ", ".join("?" * len(rows.description))
    target.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({slots})", rows)
