"""The pace at which a model expects its readings."""

from msgspec import Struct

NEVER = -(1 << 62)  # before any time, and far enough from the end of 64 bits to subtract

_LEAP_PERIODS = 10


class Grid(Struct, frozen=True, kw_only=True, omit_defaults=True):
    period: int  # microseconds from one row to the next
    stale_after: tuple[int, ...]  # for each signal, the microseconds that a value holds
    thins: bool = True  # whether rows that keep coming faster are thinned to its period

    @property
    def leap(self) -> int:
        """The longest step forward that needs no explaining."""
        return max(_LEAP_PERIODS * self.period, min(self.stale_after))
