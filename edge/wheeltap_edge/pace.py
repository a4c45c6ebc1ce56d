"""How long messages gather before they are scored: a batch costs little more than one message."""

import math

_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.007, 0.04
_SECONDS_PER_RATE = 4e-6  # past some 2,000 messages a second, CPU matters more than milliseconds
_MEMORY_SECONDS = 0.2
_FULL_WINDOW = 10  # after this many QoS 1 messages, the broker may be waiting for us instead


class Pace:
    def __init__(self) -> None:
        self._rate = 0.0
        self._last_batch = 0.0
        self.next_batch = 0.0

    def note_batch(self, now: float, messages: int, unacknowledged: int) -> None:
        fading = math.exp((self._last_batch - now) / _MEMORY_SECONDS)
        self._rate, self._last_batch = self._rate * fading + messages / _MEMORY_SECONDS, now
        pause = min(max(self._rate * _SECONDS_PER_RATE, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        self.next_batch = now if unacknowledged >= _FULL_WINDOW else now + pause
