"""An incident's own chart: a cycle or a spectrum, over the band of normal ones."""

import math
from typing import NamedTuple

import numpy as np

from wheeltap_proto.incident import Overlay
from wheeltap_server.api.views import Series
from wheeltap_server.charts.drawing import Band, Plot, Tick, series_plot

_ROUND_STEPS = 1, 2, 5
_MOST_TICKS = 8


class DrawnOverlay(NamedTuple):
    plot: Plot
    normal: str  # an SVG path around the band
    ticks: list[Tick]
    marks: list[Tick]
    span: Band | None
    axis: str


def draw_overlay(overlay: Overlay) -> DrawnOverlay | None:
    """None if it is not sound: it comes from an agent."""
    points, first, last = len(overlay.observed), overlay.first, overlay.last
    is_whole = 1 < points == len(overlay.low) == len(overlay.high)
    if not (is_whole and -1e12 < first < last - 1e-9 < 1e12) or (overlay.is_log and first <= 0):
        return None
    scale = np.log if overlay.is_log else float

    def place(at: float) -> float:
        at = min(max(at, first), last)
        return round(float(100 * (scale(at) - scale(first)) / (scale(last) - scale(first))), 2)

    # One plot of all three gives them one scale. The band is drawn out along its top, and back.
    places = np.linspace(0, 100, points).round(2).tolist()
    outline = (*overlay.high, *overlay.low[::-1])
    both = Series(
        name=overlay.name, unit=overlay.unit, low=outline, high=outline, expected=overlay.observed
    )
    plot = series_plot([*places, *places[::-1]], both)
    span = overlay.span and Band(left := place(overlay.span[0]), place(overlay.span[1]) - left)
    return DrawnOverlay(
        plot._replace(line=plot.expected_line, expected_line="", readout={}),
        plot.line,
        [Tick(place(at), f"{at:g}") for at in _round_places(overlay)],
        [Tick(place(at), label) for at, label in overlay.marks if first <= at <= last],
        span,
        overlay.axis,
    )


def _round_places(overlay: Overlay) -> list[float]:
    first, last = overlay.first, overlay.last
    steps = [step * 10.0**power for power in range(-10, 13) for step in _ROUND_STEPS]
    if overlay.is_log:
        return [step for step in steps if first <= step <= last]
    step = next(step for step in steps if (last - first) / step <= _MOST_TICKS)
    return [n * step for n in range(math.ceil(first / step), math.floor(last / step) + 1)]
