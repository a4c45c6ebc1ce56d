"""Deleting closed incidents: the old ones, and those past an asset's share of its agent's limit."""

from collections import Counter

from wheeltap_server.fleet.storage.store import Store

_DELETED_AT_ONCE = 5000  # so that the event loop is never held for long


class Retention:
    def __init__(self, store: Store, per_agent: int) -> None:
        self._store = store
        self._per_agent = per_agent
        self._unchecked: Counter[str] = Counter()
        self._full: set[tuple[str, str]] = set()  # assets whose share holds only open incidents

    def expire(self, before: int) -> None:
        self._delete(_DELETED_AT_ONCE, "changed < ?", before)

    def make_room(self, agent: str, asset: str) -> bool:
        """For one more incident."""
        if (agent, asset) in self._full:
            return False
        self._unchecked[agent] += 1
        if self._unchecked[agent] > self._per_agent // 100:
            del self._unchecked[agent]
            self._trim(agent)
        return True

    def note_closed(self, agent: str, asset: str) -> None:
        self._full.discard((agent, asset))

    def _trim(self, agent: str) -> None:
        query = "SELECT asset, count(*) FROM incidents WHERE agent = ? GROUP BY asset"
        counts = Counter(dict(self._store.execute(query, agent)))
        surplus, share = counts.total() - self._per_agent, self._per_agent // (len(counts) or 1)
        for asset, count in counts.most_common():
            if (wanted := min(surplus, count - max(share, 1), _DELETED_AT_ONCE)) <= 0:
                return
            deleted = self._delete(wanted, "agent = ? AND asset = ?", agent, asset)
            surplus -= deleted
            if deleted < wanted:
                self._full.add((agent, asset))

    def _delete(self, most: int, which: str, *values: object) -> int:
        oldest = f"SELECT rowid FROM incidents WHERE state = 'closed' AND {which} ORDER BY changed"
        statement = f"DELETE FROM incidents WHERE rowid IN ({oldest} LIMIT ?)"
        return self._store.execute(statement, *values, most).rowcount
