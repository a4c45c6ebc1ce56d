"""The course of one quantity over an incident of any length, in bounded memory."""

from math import isfinite, nan

import numpy as np
from msgspec import Struct

from wheeltap_edge.readings import Floats

_MOST_BINS = 96
_FEWEST_BINS = 8
_GROWN, _STILL_GROWING = 1.15, 1.05  # times the earlier size; two, so that a verdict holds a while
_SURE = 3.0  # standard errors


class Track(Struct):
    """The highest value in each bin of rows. Once it has too many bins, they merge in pairs."""

    highs: list[float] = []
    width: int = 1  # rows to a bin
    pending: int = 0  # rows of the next bin,
    high: float | None = None  # and their highest

    def add(self, value: float) -> None:
        if isfinite(value) and (self.high is None or value > self.high):
            self.high = value
        self.pending += 1
        if self.pending < self.width:
            return
        self.highs.append(nan if self.high is None else self.high)
        self.pending, self.high = 0, None
        if len(self.highs) == _MOST_BINS:
            self.highs = np.fmax(self.highs[::2], self.highs[1::2]).tolist()
            self.width *= 2

    def filled(self) -> Floats | None:
        """The whole bins from the first that has a value, with no gaps. None while they are few."""
        highs = np.array(self.highs)
        known = np.flatnonzero(np.isfinite(highs))
        if len(known) < _FEWEST_BINS:
            return None
        filled: Floats = np.interp(np.arange(known[0], len(highs)), known, highs[known])
        return filled


def is_growing(sizes: Floats, *, was_growing: bool) -> bool:
    """Whether their last quarter is clearly over the two before. The first holds the onset."""
    bins = len(sizes) // 4
    *earlier, latest = sizes[-4 * bins :].reshape(4, bins).mean(1).tolist()
    before = (earlier[1] + earlier[2]) / 2
    if was_growing:
        return bool(latest > _STILL_GROWING * before)
    # Second differences hold the noise, and none of a trend.
    error = np.median(np.abs(np.diff(sizes, 2))) * 0.74 / np.sqrt(bins)
    return bool(latest > max(*earlier, _GROWN * before, before + _SURE * error))
