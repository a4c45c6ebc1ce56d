"""Reports that wait for the broker or the server to take them."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from wheeltap_edge.state.database import Database

# Incidents for MQTT subscribers, the same for the server, and scores for MQTT subscribers.
Queue = Literal["incidents", "server", "scores"]

_LEAST_PRECIOUS_FIRST: tuple[Queue, ...] = ("scores", "incidents", "server")
_DROPPED_AT_ONCE = 500


class Queued(NamedTuple):
    id: int
    asset: str
    payload: bytes


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._maybe_waiting = set(_LEAST_PRECIOUS_FIRST)  # spares the agent's loop a query
        self.dropped: Counter[str] = Counter()  # by asset

    def __len__(self) -> int:
        return int(self._database.read("SELECT count(*) FROM outbox")[0][0])

    def put(self, lane: Queue, asset: str, payload: bytes) -> None:
        row = (self._database.new_id(), lane, asset, payload)
        self._database.write("INSERT INTO outbox VALUES (?, ?, ?, ?)", *row, sync=lane != "scores")
        self._maybe_waiting.add(lane)

    def peek(self, lane: Queue, after: int, limit: int) -> list[Queued]:
        """The oldest committed parcels with an id above `after`."""
        if limit <= 0 or lane not in self._maybe_waiting:
            return []
        parcels = self._oldest(lane, after, limit)
        if not parcels:
            self._maybe_waiting.discard(lane)
        return parcels

    def rewind(self) -> None:
        """Parcels that were on their way are to be sent again."""
        self._maybe_waiting.update(_LEAST_PRECIOUS_FIRST)

    def remove(self, ids: Iterable[int]) -> None:
        for id_ in ids:
            self._database.write("DELETE FROM outbox WHERE id = ?", id_)

    def drop_some(self) -> bool:
        """Make room at the cost of the oldest scores, and only then of incidents."""
        for lane in _LEAST_PRECIOUS_FIRST:
            if parcels := self._oldest(lane, 0, _DROPPED_AT_ONCE):
                self.dropped.update(parcel.asset for parcel in parcels)
                self.remove(parcel.id for parcel in parcels)
                return True
        return False

    def _oldest(self, lane: Queue, after: int, limit: int) -> list[Queued]:
        query = (
            "SELECT id, asset, payload FROM outbox WHERE lane = ? AND id > ? ORDER BY id LIMIT ?"
        )
        return [Queued(*row) for row in self._database.read(query, lane, after, limit)]
