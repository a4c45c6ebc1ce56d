"""From the samples of one cycle to curves of a fixed number of points."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.readings import Floats

_LEAST_KNOWN = 0.8  # of a signal's samples; the others are interpolated
_FINE = 4  # places that a warp can choose from, to each point
_LONGEST_STEP = 10  # of those places, so that a part may take 0.25 to 2.5 times its usual share
_STIFFNESS = 0.015  # the cost of a step's squared strain, in spreads; noise then bends no warp
_CLEAR_SLIP = 0.5  # of its misfit, at most, is left by a shift that is believed


class Aligned(NamedTuple):
    curves: Floats  # (signals, points); NaN for a signal that lacks too many samples
    points: NDArray[np.intp]  # the one that each sample falls in

    def rolled(self, points: float) -> "Aligned":
        whole, part = math.floor(points), points % 1
        near, far = (np.roll(self.curves, -shift, 1) for shift in (whole, whole + 1))
        return Aligned(near + part * (far - near), (self.points - round(points)) % near.shape[1])


class Phases:
    def __init__(self, spec: CycleSpec) -> None:
        self._spec = spec
        self._weights = np.array(spec.weights)[:, None]
        self._reference = np.array(spec.reference)

    def align(self, places: Floats, values: Floats) -> Aligned:
        """`values` is (signals, samples), at places from 0 to 1."""
        points = self._spec.points
        places, values = np.append(places.clip(0), 1), _filled(places, values)
        places[0] = 0
        edges = np.linspace(0, 1, points + 1)
        if self._spec.warps:
            edges = self._warp(_means(places, values, np.linspace(0, 1, _FINE * points + 1)))
        return Aligned(
            _means(places, values, edges), np.searchsorted(edges, places[:-1], "right") - 1
        )

    def slip(self, curves: Floats) -> float:
        """By how many points a window of one cycle's length began too early."""
        if not self._reference.size:
            return 0
        ours, theirs = (
            np.nan_to_num(each - each.mean(1, keepdims=True)) * self._weights
            for each in (curves, self._reference)
        )
        points = self._spec.points
        overlap = np.fft.irfft((np.fft.rfft(ours) * np.fft.rfft(theirs).conj()).sum(0), points)
        misfit = np.square(ours).sum() + np.square(theirs).sum() - 2 * overlap
        best = int(misfit.argmin())
        before, least, after = misfit.take([best - 1, best, best + 1], mode="wrap").tolist()
        # The vertex of a parabola through the three places it between two points.
        part = (before - after) / (2 * (before - 2 * least + after) or 1)
        if not least - (before - after) * part / 4 < _CLEAR_SLIP * misfit[0]:
            return 0
        return float(part + (best - points if 2 * best > points else best))

    def _warp(self, fine: Floats) -> Floats:
        """The edges of the points, by dynamic time warping with a bounded slope."""
        is_known = np.isfinite(fine).all(1)
        middle = self._reference.mean(1, keepdims=True)
        ours, theirs = (((c - middle) * self._weights)[is_known] for c in (fine, self._reference))
        squares = np.square(theirs).sum(0)[:, None] + np.square(ours).sum(0) - 2 * theirs.T @ ours
        # Each place costs its distance, however many share a point, so no warp gains by hiding one.
        areas = np.pad(np.sqrt(squares.clip(0)).cumsum(1) / _FINE, ((0, 0), (1, 0)))
        points, edges = areas.shape
        strain = _STIFFNESS * np.square(np.arange(_LONGEST_STEP, 0, -1) - _FINE)
        # Of reaching each edge before each point, less that point's area up to there.
        costs = np.full((points, _LONGEST_STEP + edges), np.inf)
        before = sliding_window_view(costs, edges, axis=1)[:, :_LONGEST_STEP]
        reached = np.where(np.arange(edges), np.inf, 0)
        for point, area in enumerate(areas):
            costs[point, _LONGEST_STEP:] = reached - area
            reached = (before[point] + strain[:, None]).min(0) + area
        path = [edges - 1]
        for options in before[::-1]:
            path.append(path[-1] - _LONGEST_STEP + int((options[:, path[-1]] + strain).argmin()))
        return np.array([edge / (edges - 1) for edge in reversed(path)])


def _filled(places: Floats, values: Floats) -> Floats:
    is_known = np.isfinite(values)
    if is_known.all():
        return values
    filled = np.full(values.shape, np.nan)
    for signal in np.flatnonzero(is_known.mean(1) >= _LEAST_KNOWN):
        known = is_known[signal]
        filled[signal] = np.interp(places, places[known], values[signal, known])
    return filled


def _means(places: Floats, values: Floats, edges: Floats) -> Floats:
    """Between the edges, where each value holds from its place to the next."""
    first = values[:, :1]  # taken off, so that a flat signal stays exactly flat
    areas = np.pad(np.cumsum((values - first) * np.diff(places), 1), ((0, 0), (1, 0)))
    rows = (np.searchsorted(places, edges, "right") - 1).clip(0, values.shape[1] - 1)
    areas = areas[:, rows] + (values - first)[:, rows] * (edges - places[rows])
    means: Floats = first + np.diff(areas) / np.diff(edges)
    return means
