"""The pace at which a signal model expects its readings."""

from msgspec import Struct


class Grid(Struct, frozen=True, kw_only=True):
    period: int  # microseconds from one row to the next
    stale_after: tuple[int, ...]  # for each signal, the microseconds that a value holds
