"""How long to wait before trying a connection again."""

import random

_FIRST_SECONDS = 0.5
_LONGEST_SECONDS = 10.0


class Backoff:
    """Doubling waits, with jitter so that a plant's agents do not all return at once."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._ceiling = _FIRST_SECONDS

    def next_wait(self) -> float:
        ceiling, self._ceiling = self._ceiling, min(2 * self._ceiling, _LONGEST_SECONDS)
        return random.uniform(ceiling / 2, ceiling)
