"""The record of who did what."""

from wheeltap_proto.times import to_datetime, wall_time
from wheeltap_server.api.views import AuditEntry
from wheeltap_server.fleet.storage.store import Store


class Audit:
    def __init__(self, store: Store) -> None:
        self._store = store

    def note(self, actor: str, action: str, details: str, refusal: str | None = None) -> None:
        row = wall_time(), actor, action, details, refusal
        self._store.execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?)", *row)

    def latest(self, limit: int) -> list[AuditEntry]:
        rows = self._store.execute("SELECT * FROM audit ORDER BY rowid DESC LIMIT ?", limit)
        return [AuditEntry(to_datetime(time), *rest) for time, *rest in rows]
