"""On-delay, off-delay and deadband, as an alarm system has them (ISA-18.2)."""

import math

from msgspec import Struct

from wheeltap_edge.clock.grid import NEVER
from wheeltap_proto.times import HOUR

_RETURN_WITHIN = HOUR  # so that a fault that comes and goes opens about one incident an hour
_RETURN_PERIODS = 30  # the same for slow data, where an hour is only a few rows
_CHATTER_PERIODS = 60  # a later return may be a fault of its own, which should end promptly


class Latch(Struct):
    delay: int  # troubled rows on end that turn it on
    hold: int  # calm rows on end that turn it off
    on: bool = False
    run: float = 0

    @property
    def is_at_rest(self) -> bool:
        return not (self.on or self.run)

    def flips(self, *, troubled: bool, calm: float = 1) -> bool:
        """Take one row, and say whether it turned the latch on or off.

        An untroubled row may be only partly `calm`, and then counts for that much.
        """
        step = (0 if troubled else calm) if self.on else troubled
        self.run = self.run + step if step else 0
        if self.run < (self.hold if self.on else self.delay):
            return False
        self.on, self.run = not self.on, 0
        return True


class OffDelay(Struct):
    """Grows each time that the same trouble soon returns, until one incident holds it."""

    factor: int = 1
    ended: int = NEVER
    cause: str = ""
    began: int = -NEVER

    def begin(self, time: int, base: int, period: int, cause: str = "") -> int:
        """The factor for this incident's off-delay. `base` is how long the plain one lasts."""
        window = max(_RETURN_WITHIN, _RETURN_PERIODS * period)
        pause = time - self.ended
        growth = 2 if pause <= _CHATTER_PERIODS * period else 1.5
        if self.ended - self.began > window:  # incidents that last so long are rare enough already
            growth = 1
        grown = min(math.ceil(growth * self.factor), max(1, window // base))
        self.factor = grown if cause == self.cause and 0 <= pause <= window else 1
        self.cause, self.began = cause, time
        return self.factor
