"""A clock that counts only the time for which the server has run.

Whatever is deleted by its age is timed by this, so that no wrong date can make it look old.
"""

import time

from wheeltap_proto.times import SECOND
from wheeltap_server.fleet.storage.store import Store


class Uptime:
    def __init__(self, store: Store) -> None:
        self._saved = store.documents("uptime", str, int)
        [(stamped,)] = store.execute("SELECT max(changed) FROM incidents")
        self._at_start: int = max(self._saved.get("", 0), stamped or 0)
        self._started = time.monotonic()

    def now(self) -> int:
        """In microseconds. Only the difference between two readings means anything."""
        return self._at_start + round((time.monotonic() - self._started) * SECOND)

    def save(self) -> None:
        self._saved[""] = self.now()
