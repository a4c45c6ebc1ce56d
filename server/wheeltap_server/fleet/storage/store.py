"""The server's database. Only the event loop's thread uses it, so a transaction is never shared."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from wheeltap_proto.errors import NotFoundError, WheeltapError
from wheeltap_proto.migrations import migrate
from wheeltap_server.api.errors import StoreError
from wheeltap_server.fleet.storage.schema import MIGRATIONS

K = TypeVar("K", str, int)
T = TypeVar("T")

_SOUND_SECONDS = 5  # without a failure. On a full disk, a small write may still fit
_FULL_BYTES = 1 << 20
_LOW_BYTES, _LOW_SHARE = 1 << 30, 0.05  # a disk is nearly full when it is under both

log = logging.getLogger(__name__)


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.after_rollback: list[Callable[[], None]] = []  # to mend what is kept in memory
        self._failure: str | None = None
        self._failed_at = 0.0
        path.touch(0o600)
        self._connection = sqlite3.connect(path)
        try:
            migrate(self._connection, MIGRATIONS, path)
            self._connection.execute("PRAGMA journal_mode = WAL")
            # An agent deletes an incident once it is stored here, so it must outlive a power cut.
            self._connection.execute("PRAGMA synchronous = FULL")
            self._connection.execute("PRAGMA secure_delete = ON")
        except sqlite3.DatabaseError as error:
            raise WheeltapError(
                f"cannot open {path} ({error}): check the disk, or use `wheeltap restore`"
            ) from error

    @property
    def failure(self) -> str | None:
        """Why nothing can be stored now."""
        if self._failure is None and shutil.disk_usage(self._path.parent).free < _FULL_BYTES:
            return self._complaint("its disk is full")
        return self._failure

    @property
    def problem(self) -> str | None:
        disk = shutil.disk_usage(self._path.parent)
        is_low = disk.free < min(_LOW_BYTES, _LOW_SHARE * disk.total)
        warning = f"the disk of {self._path} has only {disk.free >> 20} MB left: make room"
        return self.failure or (warning if is_low else None)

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
            if not isinstance(error, sqlite3.OperationalError):
                raise
            if self._failure != (failure := self._complaint(error)):
                log.error("%s", failure)
            self._failure, self._failed_at = failure, time.monotonic()
            raise StoreError(failure) from error
        has_written = self._connection.total_changes != changes
        if self._failure and has_written and time.monotonic() - self._failed_at > _SOUND_SECONDS:
            log.info("the server can write again")
            self._failure = None

    def _complaint(self, cause: object) -> str:
        return (
            f"the server cannot write {self._path} ({cause}), so new incidents wait on their "
            "agents: make room on its disk, or check it"
        )

    def close(self) -> None:
        self._connection.close()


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
