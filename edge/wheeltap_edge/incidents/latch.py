"""An opening delay and hysteresis, counted in rows."""

from msgspec import Struct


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
