"""How much one agent may ask of the server. Past it, the agent is slowed and nothing is lost."""

import asyncio
import time

BYTES_A_SECOND = 1 << 20
MOST_CALLS = 4  # at once; a sound agent has one, and perhaps one that a cut link left behind

_BURST_SECONDS = 8
_LEAST_BYTES = 10_000  # what a message counts as, however small: at most 100 a second
_CALL_BYTES = BYTES_A_SECOND // 2  # a call is logged, and may have models sent or a key signed


class RateLimiter:
    def __init__(self) -> None:
        self._paid_until = 0.0
        self.calls = 0

    async def spend_on_call(self) -> None:
        await self.spend(_CALL_BYTES)

    async def spend(self, size: int) -> None:
        # An old debt is waited out first, so that calls which give up cannot add to it.
        await self._wait_out_debt()
        cost = max(size, _LEAST_BYTES) / BYTES_A_SECOND
        self._paid_until = max(self._paid_until, time.monotonic()) + cost

    async def _wait_out_debt(self) -> None:
        while (debt := self._paid_until - time.monotonic() - _BURST_SECONDS) > 0:
            await asyncio.sleep(debt)
