"""The live names that a model lacks. A new one may be one of its signals, renamed."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.names import fold
from wheeltap_edge.readings import Times

_MOST = 1000


class SpareNames:
    def __init__(self, signals: Sequence[str], leap: int) -> None:
        self._words = [set(fold(name).split()) for name in signals]
        self._leap = leap
        self._alike_at = np.full(len(signals), NEVER)  # when a new name like each signal's came
        self._newest = NEVER
        self.began = -NEVER  # the time of the first sample
        self.first_seen: dict[str, int] = {}

    def note(self, first_seen: Mapping[str, int]) -> None:
        for name, time in first_seen.items():
            if name in self.first_seen or len(self.first_seen) >= _MOST:
                continue
            self.first_seen[name] = time
            if time - self._leap > self.began:  # or else it has been there from the start
                words = set(fold(name).split())
                alike = [own <= words or words <= own for own in self._words]
                self._alike_at[alike] = np.maximum(self._alike_at[alike], time)
                self._newest = max(self._newest, time)

    def may_replace(self, last_seen: Times) -> NDArray[np.bool_]:
        """For each signal, whether any spare name has turned up since its last value."""
        return last_seen < max(self.first_seen.values(), default=NEVER)

    def has_replaced(self, last_seen: Times, now: Times | int) -> NDArray[np.bool_]:
        """The same where values hold. The name must be like the signal's, or have come at once."""
        came = np.where(self._newest - self._leap <= last_seen, self._newest, self._alike_at)
        replaced: NDArray[np.bool_] = (last_seen < came) & (came <= now)
        return replaced
