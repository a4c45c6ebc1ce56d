"""How long messages gather before they are scored.

Waking up costs as much as scoring some fifty samples, since the processor's caches have gone cold.
"""

import math

_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.007, 0.08
_BUSY = 1500  # samples a second, past which CPU matters more than milliseconds
_SECONDS_PER_RATE = 1e-5
_MEMORY_SECONDS = 0.2
_FULL_WINDOW = 10  # after this many QoS 1 messages, the broker may be waiting for us instead


class Pace:
    def __init__(self) -> None:
        self._rate = 0.0
        self._last_batch = 0.0
        self.next_batch = 0.0

    def note_batch(self, now: float, samples: int, unacknowledged: int) -> None:
        fading = math.exp((self._last_batch - now) / _MEMORY_SECONDS)
        self._rate, self._last_batch = self._rate * fading + samples / _MEMORY_SECONDS, now
        extra = max(0, self._rate - _BUSY) * _SECONDS_PER_RATE
        pause = min(_SHORTEST_SECONDS + extra, _LONGEST_SECONDS)
        self.next_batch = now if unacknowledged >= _FULL_WINDOW else now + pause
