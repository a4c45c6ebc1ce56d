"""Tasks on the server's disk, where they wait for Ray."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from wheeltap_server.fleet.jobs.task import Task

_FULL_BYTES = 1 << 30


class Spool:
    """Each agent has its own, so that one with many assets and rows holds up no other."""

    def __init__(self, full_bytes: int = _FULL_BYTES) -> None:
        self._full_bytes = full_bytes
        self._bytes = 0
        self._filling = asyncio.Lock()  # a task is in memory only while this is held
        self._has_shrunk = asyncio.Event()

    @asynccontextmanager
    async def holding(
        self, path: Path, make_task: Callable[[], Awaitable[Task]]
    ) -> AsyncIterator[None]:
        """Wait for room, then make the task and keep it in `path` until the block ends."""
        size = 0
        try:
            async with self._filling:
                while self._bytes >= self._full_bytes:
                    self._has_shrunk.clear()
                    await self._has_shrunk.wait()
                size = await asyncio.to_thread(
                    path.write_bytes, msgspec.msgpack.encode(await make_task())
                )
                self._bytes += size
            yield
        finally:
            path.unlink(missing_ok=True)
            self._bytes -= size
            self._has_shrunk.set()
