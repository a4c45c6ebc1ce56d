"""Each asset's recent readings, and the checkpoints that a restart goes on from.

A detector's snapshot is too dear to store with every batch. So a batch goes to the journal, and
now and then a checkpoint stores the snapshot and moves the journal's readings into the history.
A restart restores the snapshot and feeds it the journal.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from wheeltap_edge.readings import Readings, cells, join, pack, unpack
from wheeltap_edge.state.database import Database
from wheeltap_proto.v1 import CHUNK_BYTES

AGENT = ""  # no asset has this name, so it keys what belongs to the agent as a whole

_GATHERED_CELLS = 1 << 15


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, asset: str, part: str, content: bytes) -> None:
        statement = "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)"
        self._database.write(statement, asset, part, content)

    def load(self, asset: str, part: str) -> bytes:
        query = "SELECT content FROM checkpoints WHERE asset = ? AND part = ?"
        rows = self._database.read(query, asset, part)
        return rows[0][0] if rows else b""

    def assets(self) -> set[str]:
        """All that have a checkpoint."""
        query = "SELECT DISTINCT asset FROM checkpoints WHERE asset != ?"
        return {asset for (asset,) in self._database.read(query, AGENT)}

    def journal(self, asset: str, batches: Sequence[Readings]) -> None:
        for _, content in _packed(batches, compact=False):
            self._append(asset, content)

    def journaled(self, asset: str) -> list[Readings]:
        return list(map(unpack, self._entries(asset)))

    def spool(self, content: bytes) -> None:
        """Messages that have yet to reach their assets wait in the agent's own journal."""
        self._append(AGENT, content)

    def spooled(self) -> list[bytes]:
        return self._entries(AGENT)

    def clear_spool(self) -> None:
        self.archive(AGENT, [])

    def archive(self, asset: str, batches: Sequence[Readings]) -> None:
        """Empty the asset's journal, and keep `batches` as history."""
        self._database.write("DELETE FROM journal WHERE asset = ?", asset)
        self.keep(asset, batches)

    def keep(self, asset: str, batches: Sequence[Readings]) -> None:
        for piece, content in _packed(batches, compact=True):
            if piece.times is not None:
                span = int(piece.times.min()), int(piece.times.max())
                self._insert(asset, *span, content)

    def attach(self, asset: str, time: int, content: bytes) -> None:
        """Keep a file with the incident that began then. `page` finds it under `files_of`."""
        key = files_of(asset)
        self._database.write("DELETE FROM history WHERE asset = ? AND first = ?", key, time)
        for start in range(0, len(content), CHUNK_BYTES):
            self._insert(key, time, time, content[start : start + CHUNK_BYTES])

    def page(self, asset: str, start: int, end: int, after: int) -> tuple[list[bytes], int]:
        """About one chunk of the packed readings that touch a span, and the last one's id."""
        where = "asset = ? AND last >= ? AND first <= ? AND id > ?"
        sizes = self._database.read(
            f"SELECT id, size FROM history WHERE {where} ORDER BY id LIMIT 5000",
            *(asset, start, end, after),
        )
        last, total = after, 0
        for id_, size in sizes:
            if total < CHUNK_BYTES:
                last, total = id_, total + size
        rows = self._database.read(
            f"SELECT readings FROM history WHERE {where} AND id <= ? ORDER BY id",
            *(asset, start, end, after, last),
        )
        return [content for (content,) in rows], last

    def forget(self, asset: str) -> None:
        for table in ("checkpoints", "journal", "history"):
            self._database.write(f"DELETE FROM {table} WHERE asset = ?", asset)
        self._database.write("DELETE FROM history WHERE asset = ?", files_of(asset))

    def drop_some(self) -> bool:
        """Shorten the larger histories by a tenth, so that a busy asset cannot evict a calm one."""
        usage = self._database.read("SELECT asset, sum(size), count(*) FROM history GROUP BY asset")
        total = sum(size for _, size, _ in usage)
        for asset, size, rows in usage:
            if size * len(usage) >= total:
                oldest = "SELECT id FROM history WHERE asset = ? ORDER BY id LIMIT ?"
                statement = f"DELETE FROM history WHERE id IN ({oldest})"
                self._database.write(statement, asset, rows // 10 + 1)
        return bool(usage)

    def _insert(self, asset: str, first: int, last: int, content: bytes) -> None:
        row = (self._database.new_id(), asset, first, last, len(content), content)
        self._database.write("INSERT INTO history VALUES (?, ?, ?, ?, ?, ?)", *row)

    def _append(self, asset: str, content: bytes) -> None:
        row = (self._database.new_id(), asset, content)
        self._database.write("INSERT INTO journal VALUES (?, ?, ?)", *row)

    def _entries(self, asset: str) -> list[bytes]:
        query = "SELECT readings FROM journal WHERE asset = ? ORDER BY id"
        return [content for (content,) in self._database.read(query, asset)]


def files_of(asset: str) -> str:
    """No asset has this name. Its files get one asset's share of the disk."""
    return f"{asset}/files"


def _packed(batches: Sequence[Readings], *, compact: bool) -> Iterator[tuple[Readings, bytes]]:
    for _, alike in groupby(batches, type):
        gathered, size = list[Readings](), 0
        for batch in alike:
            # Joined a little at a time, the copies stay in the cache and need no cutting.
            if gathered and size + cells(batch) > _GATHERED_CELLS:
                yield from _pieces(join(gathered), compact)
                gathered, size = [], 0
            gathered.append(batch)
            size += cells(batch)
        yield from _pieces(join(gathered), compact)


def _pieces(readings: Readings, compact: bool) -> Iterator[tuple[Readings, bytes]]:
    """Cut readings until each piece, packed, fits one message to the server."""
    content = pack(readings, compact=compact)
    count = min(len(readings), len(content) // CHUNK_BYTES + 1)
    if count == 1:
        yield readings, content
        return
    for index in range(count):
        rows = slice(len(readings) * index // count, len(readings) * (index + 1) // count)
        yield from _pieces(readings.take(rows), compact)
