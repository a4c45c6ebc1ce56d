"""How fast one agent may send. Past it, the agent is slowed and nothing is lost."""

import asyncio
import time

BYTES_A_SECOND = 1 << 20
_BURST_SECONDS = 8
_LEAST_BYTES = 10_000  # what a message counts as, however small: at most 100 a second


class Allowance:
    def __init__(self) -> None:
        self._paid_until = 0.0

    async def spend(self, size: int = 0) -> None:
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now) + max(size, _LEAST_BYTES) / BYTES_A_SECOND
        if (debt := self._paid_until - now - _BURST_SECONDS) > 0:
            await asyncio.sleep(debt)
