"""How long messages gather before they are scored.

Waking up costs as much as scoring some fifty samples, since the processor's caches have gone cold.
"""

import math

_HURRIED_SECONDS = 0.003
_MOST_EXTRA_SECONDS = 0.06
_BUSY = 1500  # samples a second, past which CPU matters more than milliseconds
_SECONDS_PER_RATE = 1e-5
_MEMORY_SECONDS = 0.2
_MOST_QUEUED = 500  # messages that may wait at a broker; Mosquitto drops those past 1,000


class Pace:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._rate = 0.0
        self._last_batch = 0.0
        self.next_batch = 0.0

    def note_batch(self, now: float, samples: int, *, is_queued: bool, hurry: bool) -> None:
        """`is_queued` says that the next messages wait at their sender, and not in a socket.

        `hurry` says that an asset's next sample may open an incident.
        """
        fading = math.exp((self._last_batch - now) / _MEMORY_SECONDS)
        self._rate, self._last_batch = self._rate * fading + samples / _MEMORY_SECONDS, now
        extra = min(max(0, self._rate - _BUSY) * _SECONDS_PER_RATE, _MOST_EXTRA_SECONDS)
        pause = min(self._seconds, _HURRIED_SECONDS) if hurry else self._seconds + extra
        if is_queued and self._rate * pause > _MOST_QUEUED:
            pause = _MOST_QUEUED / self._rate
        self.next_batch = now + pause
