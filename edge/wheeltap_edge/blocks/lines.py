"""The lines in a spectrum that name a fault: the shaft's own, and a bearing's."""

from typing import NamedTuple

import numpy as np

from wheeltap_edge.blocks.analysis import (
    CHART_POINTS,
    DEFECTS,
    IMPACT_RATES,
    LOWEST_DRAWN,
    Analysis,
)
from wheeltap_edge.blocks.spectra import Spectra
from wheeltap_edge.readings import Floats

SLIP = 0.04  # of its stated speed, by which a motor's real one may differ

_ROLLING_SLIP = 0.02  # of a defect's frequency, once the shaft's is measured
_FEWEST_TURNS = 8  # of the shaft; in fewer, its lines and a bearing's run together
_CLEAR_SHAFT = 6.0  # times the floor, for a line to give the shaft's speed
_SYNCHRONOUS = (
    0.004  # of a shaft harmonic's frequency; a line that is nearer cannot be told from it
)


class Peak(NamedTuple):
    at: float  # in bins
    clarity: float  # its amplitude over the median around it


def lines_of(
    analysis: Analysis, spectra: Spectra, shaft: float, velocity_band: tuple[float, float]
) -> Floats:
    """LINES, CLARITIES and both charts, of the first block of `spectra`. `shaft` is in Hz."""
    power, envelope = spectra.power[0], spectra.envelope[0]
    turns, clarities = shaft / spectra.resolution, [np.nan] * len(DEFECTS)
    drawn_envelope = np.full(CHART_POINTS, np.nan)
    if not analysis.bearing:
        edges = np.geomspace(*IMPACT_RATES, CHART_POINTS + 1) / spectra.resolution
        drawn_envelope = drawn(envelope, edges)
    elif turns >= _FEWEST_TURNS:
        measured = _shaft(power, envelope, turns)
        turns, tolerance = (measured, _ROLLING_SLIP) if measured else (turns, SLIP)
        clarities = [
            _clarity(envelope, turns, order, tolerance) if order else np.nan
            for order in map(analysis.bearing.get, DEFECTS)
        ]
        edges = np.linspace(0, analysis.highest_order * turns, CHART_POINTS + 1)
        drawn_envelope = drawn(envelope, edges)
    edges = np.geomspace(LOWEST_DRAWN / spectra.resolution, len(power), CHART_POINTS + 1)
    return np.concatenate(
        [
            [turns * spectra.resolution],
            spectra.between(spectra.velocity, *velocity_band),
            *(spectra.around(spectra.velocity, order * shaft, SLIP) for order in (1, 2)),
            clarities,
            drawn(power, edges),
            drawn_envelope,
        ]
    )


def _shaft(power: Floats, envelope: Floats, stated: float) -> float | None:
    """Its turns in the block, by its clearest line. Higher ones may be a bearing's."""
    peaks = [
        (_peak(spectrum, order * stated, SLIP * order * stated), order)
        for spectrum, order in ((power, 1), (envelope, 1), (envelope, 2))
    ]
    peak, order = max(peaks, key=lambda found: found[0].clarity)
    return peak.at / order if peak.clarity >= _CLEAR_SHAFT else None


def _clarity(envelope: Floats, turns: float, order: float, tolerance: float) -> float:
    """A defect's impacts make a line and its double. Looseness makes the shaft's harmonics."""
    first = _peak(envelope, order * turns, tolerance * order * turns)
    found = first.at / turns
    if abs(found - round(found)) < max(abs(found - order), _SYNCHRONOUS * order):
        return 0.0
    second = _peak(envelope, 2 * first.at, 0.5)
    return float(np.sqrt(first.clarity * min(first.clarity, second.clarity)))


def _peak(power: Floats, near: float, within: float) -> Peak:
    first, last = round(near - within), round(near + within)
    if first < 2 or last + 2 > len(power):
        return Peak(near, 0.0)
    top = first + int(power[first : last + 1].argmax())
    before, height, after = np.sqrt(power[top - 1 : top + 2]).tolist()
    around = power[max(2, top // 2 - 8) : top * 3 // 2 + 8]
    floor = float(np.sqrt(np.partition(around, len(around) // 2)[len(around) // 2]))
    if height < max(before, after) or not floor:  # the flank of some other line
        return Peak(near, 0.0)
    # Under a Hann window, a line's neighbours give its place between two bins.
    return Peak(top + 2 * (after - before) / (before + 2 * height + after), height / floor)


def drawn(power: Floats, edges: Floats) -> Floats:
    """The highest line between each two edges, which are in bins, as an RMS."""
    bins = np.round(edges).astype(int)
    highest = np.maximum.reduceat(power[: bins[-1] + 1], bins[:-1].clip(max=len(power) - 1))
    return np.where(bins[:-1] < len(power), np.sqrt(1.5 * highest), np.nan)
