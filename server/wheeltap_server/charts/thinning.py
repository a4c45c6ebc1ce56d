"""Thinning rows out to the few hundred points that a chart can show."""

import math

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.readings import Floats, Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import SECOND, to_datetime
from wheeltap_server.api.views import Series

_POINTS = 600
_GAP = 5  # usual steps without a row, after which a line is broken


class Buckets:
    """Equal stretches of a span. Empty ones are left out, and a point of None marks a gap."""

    def __init__(self, times: Times, start: int, end: int) -> None:
        inside = np.flatnonzero((times >= start) & (times <= end))
        if not len(inside):
            raise WheeltapError("the agent keeps no rows from that time: choose another range")
        self._rows = inside[np.argsort(times[inside], kind="stable")]
        ordered, width = times[self._rows], (end - start) // _POINTS + 1
        self._seconds = width / SECOND
        self._firsts = np.flatnonzero(np.diff((ordered - start) // width, prepend=-1))
        begins = ordered[self._firsts]
        steps = np.diff(begins)
        self._gaps = np.flatnonzero(steps > _GAP * np.median(steps)) + 1 if len(steps) else steps
        with_gaps = np.insert(begins, self._gaps, begins[self._gaps - 1])
        self.times = tuple(map(to_datetime, with_gaps.tolist()))

    def series(self, name: str, values: Floats, expected: Floats | None = None) -> Series:
        """Both extremes are kept, so that thinning never hides a spike."""
        usable = np.where(np.isfinite(values), values, np.nan)[self._rows]
        return Series(
            name=name,
            low=self._points(np.fmin.reduceat(usable, self._firsts)),
            high=self._points(np.fmax.reduceat(usable, self._firsts)),
            expected=() if expected is None else self._points(self._means(expected[self._rows])),
        )

    def rate(self, name: str, counted: NDArray[np.bool_]) -> Series:
        """How many of these rows there are a second."""
        counts = np.add.reduceat(counted[self._rows], self._firsts, dtype=np.float64)
        points = self._points(counts / self._seconds)
        return Series(name=name, low=points, high=points)

    def _means(self, values: Floats) -> Floats:
        known = np.isfinite(values)
        counts = np.add.reduceat(known, self._firsts, dtype=np.float64)
        sums: Floats = np.add.reduceat(np.where(known, values, 0), self._firsts)
        return sums / np.where(counts > 0, counts, np.nan)

    def _points(self, values: Floats) -> tuple[float | None, ...]:
        broken = np.insert(values, self._gaps, np.nan)
        return tuple(value if math.isfinite(value) else None for value in broken.tolist())
