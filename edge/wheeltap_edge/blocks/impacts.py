"""Telling taught faults apart by how often something strikes.

Any damaged race lifts nearly all features far over their limits, so to a namer each looks like the
others. A name is therefore given only where the envelope spectrum has its example's lines.
"""

import math

import numpy as np

from wheeltap_edge.blocks.analysis import (
    AT,
    CHART_POINTS,
    ENVELOPE_SPECTRUM,
    IMPACT_RATES,
    LINES,
    PARTS,
    Analysis,
)
from wheeltap_edge.blocks.lines import drawn
from wheeltap_edge.readings import Floats
from wheeltap_proto.naming import Impacts

_ALIKE = 0.7  # the cosine of two power spectra
_STEP = math.log(IMPACT_RATES[1] / IMPACT_RATES[0]) / CHART_POINTS  # about 5%, as much as slip
_POINTS = slice(AT[ENVELOPE_SPECTRUM[0]], AT[ENVELOPE_SPECTRUM[-1]] + 1)
_BLUR = 0.25, 0.5, 0.25  # a line may fall on either side of two points' edge


def impacts_in(analysis: Analysis, mean: Floats) -> Impacts:
    """Of a fault's mean block, in all its channels."""
    rows = mean.reshape(-1, len(PARTS))
    power = np.nansum(np.square(rows[:, _POINTS]), 0)
    shaft = float(np.fmax.reduce(rows[:, AT[LINES[0]]]))
    if analysis.bearing and shaft > 0:  # then it was drawn by multiples of the shaft's speed
        width = analysis.highest_order * shaft / CHART_POINTS
        edges = np.geomspace(*IMPACT_RATES, CHART_POINTS + 1) / width - 0.5
        power = np.nan_to_num(np.square(drawn(power, edges.clip(0))))
    power = np.convolve(power, _BLUR, "same")
    spectrum = (power / (np.linalg.norm(power) or 1)).round(3)
    return Impacts(tuple(spectrum.tolist()), round(shaft, 2) if shaft > 0 else None)


def differ(now: Impacts, then: Impacts | None) -> bool:
    """Lines move with the shaft. Before the first second is over, there is none to agree."""
    if not then:
        return False
    moved = math.log(now.shaft / then.shaft) / _STEP if now.shaft and then.shaft else 0
    points = np.arange(CHART_POINTS)
    shifted = (np.interp(points + moved + slip, points, now.spectrum) for slip in (-1, 0, 1))
    return all(each @ then.spectrum < _ALIKE for each in shifted)
