"""The only rows that the server keeps: confirmed faults, and a check sample of each regime."""

from collections.abc import Collection
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from wheeltap_proto.errors import NotFoundError
from wheeltap_server.api.views import FaultView
from wheeltap_server.fleet.jobs.task import Excerpt, NamedFault
from wheeltap_server.fleet.storage.store import Store

_SAMPLES_PER_REGIME = 3  # a regime that is extended often keeps its latest ones


class Excerpts:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add_fault(self, lineage: str, fault: FaultView, readings: bytes) -> FaultView:
        """Give it its id. Confirmed again from the same start, it is the same fault."""
        key = attrgetter("asset", "start", "source")
        same = next((each for each in self.faults(lineage) if key(each) == key(fault)), None)
        if same and same.end >= fault.end:
            return same
        if same:
            fault = replace(fault, name=same.name, incident=fault.incident or same.incident)
        row = same and same.id, lineage, msgspec.json.encode(fault), readings
        added = self._store.execute("INSERT OR REPLACE INTO faults VALUES (?, ?, ?, ?)", *row)
        return replace(fault, id=added.lastrowid)

    def revise_fault(self, fault: FaultView) -> None:
        statement = "UPDATE faults SET description = ? WHERE id = ?"
        self._store.execute(statement, msgspec.json.encode(fault), fault.id)

    def withdraw_fault(self, fault: int) -> FaultView | None:
        """None if it was withdrawn already."""
        for (description,) in self._store.execute(
            "SELECT description FROM faults WHERE id = ?", fault
        ).fetchall():
            self._store.execute("DELETE FROM faults WHERE id = ?", fault)
            return replace(msgspec.json.decode(description, type=FaultView), id=fault)
        query = "SELECT 1 FROM sqlite_sequence WHERE name = 'faults' AND seq >= ?"
        if not self._store.execute(query, fault).fetchone():
            raise NotFoundError(f"there is no fault {fault}: `wheeltap fault list` shows them")
        return None

    def faults(self, lineage: str) -> list[FaultView]:
        rows = self._store.execute("SELECT id, description FROM faults WHERE lineage = ?", lineage)
        return [replace(msgspec.json.decode(fault, type=FaultView), id=id_) for id_, fault in rows]

    def fault_rows(self, lineage: str) -> tuple[Excerpt, ...]:
        rows = self._store.execute("SELECT id, readings FROM faults WHERE lineage = ?", lineage)
        return tuple(Excerpt(f"confirmed fault {id_}", readings) for id_, readings in rows)

    def named_faults(self, lineage: str) -> tuple[NamedFault, ...]:
        rows = {excerpt.name: excerpt for excerpt in self.fault_rows(lineage)}
        named = (fault for fault in self.faults(lineage) if fault.name)
        return tuple(NamedFault(f.name or "", f.case, rows[f.case.source]) for f in named)

    def add_check(self, lineage: str, sample: Excerpt) -> None:
        row = lineage, sample.name, sample.readings
        self._store.execute("INSERT INTO checks VALUES (NULL, ?, ?, ?)", *row)
        self.drop_checks(lineage, sample.name, keeping=_SAMPLES_PER_REGIME)

    def drop_checks(self, lineage: str, regime: str, *, keeping: int = 0) -> None:
        newest = "SELECT id FROM checks WHERE lineage = ? AND regime = ? ORDER BY id DESC"
        statement = f"DELETE FROM checks WHERE id IN ({newest} LIMIT -1 OFFSET ?)"
        self._store.execute(statement, lineage, regime, keeping)

    def check_rows(self, lineage: str, regimes: Collection[str]) -> tuple[Excerpt, ...]:
        rows = self._store.execute("SELECT regime, readings FROM checks WHERE lineage = ?", lineage)
        return tuple(Excerpt(regime, readings) for regime, readings in rows if regime in regimes)

    def prune(self, lineages: Collection[str], *, keep_checks: bool) -> None:
        for table, kept in (("faults", lineages), ("checks", lineages if keep_checks else ())):
            statement = f"DELETE FROM {table} WHERE lineage NOT IN (SELECT value FROM json_each(?))"
            self._store.execute(statement, msgspec.json.encode(list(kept)).decode())
