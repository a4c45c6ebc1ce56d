"""Storing numbers in half the space, without loss. Sensors mostly send a few decimal digits."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

_DIGITS = 9  # that 32 bits always hold


class Decimals(NamedTuple):
    """The columns of a table that are whole numbers, once the decimal point is moved."""

    factors: bytes  # by column, the power of ten that moves it; 0 for the other columns
    whole: bytes

    @classmethod
    @np.errstate(all="ignore")
    def split(cls, values: NDArray[np.float64]) -> tuple[Self, NDArray[np.float64]]:
        """Those columns that come back to the last bit, and the rest as they are."""
        factors = 10 ** (_DIGITS - 1 - np.floor(np.log10(np.abs(values).max(0, initial=1))))
        whole = np.rint(values * factors).astype(np.int32)
        is_exact = ((whole / factors).view(np.int64) == values.view(np.int64)).all(0)
        is_exact &= factors > 0
        kept = np.where(is_exact, factors, 0).tobytes(), whole.compress(is_exact, 1).tobytes()
        return cls(*kept), values.compress(~is_exact, 1)

    def joined(self, rest: NDArray[np.float64], rows: int) -> NDArray[np.float64]:
        factors = np.frombuffer(self.factors)
        is_exact = factors > 0
        whole = np.frombuffer(self.whole, np.int32).reshape(rows, is_exact.sum())
        rest = rest.reshape(rows, len(factors) - is_exact.sum())
        values = np.empty((rows, len(factors)))
        values[:, is_exact], values[:, ~is_exact] = whole / factors[is_exact], rest
        return values
