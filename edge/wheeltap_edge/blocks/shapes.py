"""How far a cycle's curves stray from the nearest normal shape, and where."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wheeltap_edge.blocks.cycle_spec import Template
from wheeltap_edge.readings import Floats

BAND = 4.0  # spreads, that all normal cycles lie within
ALARMING = 6.1  # and about as many make a cycle alarm

_UNIT = 0.035 / (ALARMING - BAND)  # the family lets a constant zero stray by 0.035
_FLAT = 0.6  # of a curve
_WINDOW = 0.05  # of a cycle is averaged: less noise than in one sample, and yet a short phase


class Match(NamedTuple):
    template: Template
    # Of each signal: the template's median, and the median shift from it. One phase cannot move it.
    levels: Floats
    deviations: Floats  # (signals, points): what that shift leaves, in spreads

    @property
    def strays(self) -> Floats:
        """How far each signal leaves its band at worst: zero in every cycle that was learned."""
        excess: Floats = (np.abs(self.deviations).max(1) - BAND).clip(0)
        return _UNIT * excess


class Shapes:
    def __init__(self, templates: Sequence[Template], sides: Sequence[int] = ()) -> None:
        self._templates = templates
        self._sides = np.array(sides or [0])[:, None]
        self._means = np.array([template.mean for template in templates])
        self._flat = flat_points(self._means) if templates else np.zeros((0, 0), np.intp)
        self._follows = np.array([template.follows for template in templates])
        self._reaches = np.array([template.reach for template in templates])[..., None]
        self._spreads = np.array([template.spread for template in templates])

    def match(self, curves: Floats) -> Match:
        errors = curves - self._means
        shifts = median_at(errors, self._flat)
        # Beyond the levels that were seen the shape is less sure, and the level is the news.
        spreads = self._spreads * np.maximum(1, np.abs(shifts) / self._reaches)
        deviations = smoothed(errors - shifts * self._follows) / spreads
        misfits = np.abs(deviations) * spreads / self._spreads + np.abs(shifts) / self._reaches
        best = int(np.nansum(misfits, (1, 2)).argmin())
        levels = median_at(self._means[best], self._flat[best]) + shifts[best]
        faults = np.where(deviations[best] * self._sides < 0, 0, deviations[best])
        return Match(self._templates[best], levels[:, 0], faults)


def flat_points(means: Floats) -> NDArray[np.intp]:
    """Where a level is read. On a ramp, the least slip in time would pass for a change of level."""
    slopes = np.abs(np.gradient(means, axis=-1))
    return slopes.argsort(kind="stable")[..., : round(_FLAT * means.shape[-1])]


def median_at(curves: Floats, points: NDArray[np.intp]) -> Floats:
    medians: Floats = np.median(np.take_along_axis(curves, points, -1), -1, keepdims=True)
    return medians


def smoothed(curves: Floats) -> Floats:
    """The mean of the window around each point. At either end, that of the nearest whole one."""
    points = curves.shape[-1]
    width = max(1, round(_WINDOW * points))
    firsts = (np.arange(points) - width // 2).clip(0, points - width)
    means: Floats = sliding_window_view(curves, width, -1).mean(-1)[..., firsts]
    return means
