"""Reports that wait for a sink to deliver them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from wheeltap_edge.state.database import Database

# Each sink has a queue of incidents. The server's is given up last, as it is the record.
SCORES, SERVER = "scores", "server"

_DROPPED_AT_ONCE = 500


class Queued(NamedTuple):
    id: int
    asset: str
    payload: bytes


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._drained: set[str] = set()  # spares the agent's loop a query
        self.rewinds = 0
        self.dropped: Counter[str] = Counter()  # by asset

    def __len__(self) -> int:
        return int(self._database.read("SELECT count(*) FROM outbox")[0][0])

    def put(self, queue: str, asset: str, payload: bytes) -> None:
        row = (self._database.new_id(), queue, asset, payload)
        self._database.write("INSERT INTO outbox VALUES (?, ?, ?, ?)", *row, sync=queue != SCORES)
        self._drained.discard(queue)

    def peek(self, queue: str, after: int, limit: int) -> list[Queued]:
        """The oldest committed messages with an id above `after`."""
        if limit <= 0 or queue in self._drained:
            return []
        messages = self._oldest(queue, after, limit)
        if not messages:
            self._drained.add(queue)
        return messages

    def look_again(self) -> None:
        """A sink will send again what was on its way."""
        self._drained.clear()

    def rewind(self) -> None:
        """Messages older than those on their way have turned up."""
        self.rewinds += 1
        self.look_again()

    def remove(self, ids: Iterable[int]) -> None:
        for id_ in ids:
            self._database.write("DELETE FROM outbox WHERE id = ?", id_)

    def drop_some(self, reserved: int) -> bool:
        """Drop the oldest scores, and then incidents while they take over `reserved` bytes."""
        query = "SELECT lane, sum(length(payload)) FROM outbox GROUP BY lane"
        sizes: dict[str, int] = dict(self._database.read(query))
        if SCORES not in sizes and sum(sizes.values()) <= reserved:
            return False
        queue = min(sizes, key=lambda name: (name != SCORES, name == SERVER))
        messages = self._oldest(queue, 0, _DROPPED_AT_ONCE)
        self.dropped.update(message.asset for message in messages)
        self.remove(message.id for message in messages)
        return True

    def _oldest(self, queue: str, after: int, limit: int) -> list[Queued]:
        query = (
            "SELECT id, asset, payload FROM outbox WHERE lane = ? AND id > ? ORDER BY id LIMIT ?"
        )
        return [Queued(*row) for row in self._database.read(query, queue, after, limit)]
