"""An opening delay and hysteresis, counted in rows."""

from msgspec import Struct


class Latch(Struct):
    delay: int  # troubled rows on end that turn it on
    hold: int  # calm rows on end that turn it off
    on: bool = False
    run: int = 0

    @property
    def is_at_rest(self) -> bool:
        return not (self.on or self.run)

    def flips(self, *, troubled: bool, calm: bool) -> bool:
        """Take one row, and say whether it turned the latch on or off."""
        self.run = self.run + 1 if (calm if self.on else troubled) else 0
        if self.run < (self.hold if self.on else self.delay):
            return False
        self.on, self.run = not self.on, 0
        return True
