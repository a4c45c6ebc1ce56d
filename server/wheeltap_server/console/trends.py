"""The scores that agents reported lately, kept in memory for the fleet page's small charts."""

import asyncio
from collections import deque

from wheeltap_server.fleet.fleet import Fleet

POINTS = 60
MINUTES = 30

_SAMPLE_SECONDS = 5  # as often as agents report
_SAMPLES_PER_POINT = MINUTES * 60 // POINTS // _SAMPLE_SECONDS


class Trends:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._samples = 0
        self._peaks: dict[str, deque[float | None]] = {}

    def of(self, asset: str) -> list[float | None]:
        """The highest score of each point, the latest last; None where there was none."""
        return list(self._peaks.get(asset, ()))

    async def keep_sampling(self) -> None:
        while True:
            self.sample()
            await asyncio.sleep(_SAMPLE_SECONDS)

    def sample(self) -> None:
        links, known = self._fleet.links, self._peaks
        self._peaks = {}
        for name, asset in self._fleet.assets.records.items():
            peaks = self._peaks[name] = known.get(name) or deque([None] * POINTS, POINTS)
            if self._samples % _SAMPLES_PER_POINT == 0:
                peaks.append(None)
            state = links.states.get(name) if links.is_answering(asset.agent) else None
            if state and state.score is not None and state.status != "silent":
                peaks[-1] = max(peaks[-1] or 0.0, state.score)
        self._samples += 1
