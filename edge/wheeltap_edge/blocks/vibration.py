"""From a waveform to a row for each block. Files and agents both come this way."""

from itertools import pairwise

import numpy as np

from wheeltap_edge.blocks import analysis as parts
from wheeltap_edge.blocks.analysis import AT, BAND_EDGES, DEFECTS, PARTS, Analysis
from wheeltap_edge.blocks.lines import SLIP, lines_of
from wheeltap_edge.blocks.spectra import Spectra
from wheeltap_edge.readings import BAD, Floats

_VELOCITY_BAND = 10, 1000  # Hz, as in ISO 20816
_FEWEST_BINS = 8  # of a band; fewer would make it mere noise
_LARGEST = 1e12  # no sensor reads more, and the powers of more overflow
_OF_A_BLOCK = len(parts.FEATURES) + len(parts.CHECKS)


def frame_of(block: int, rate: float) -> int:
    """The samples, in whole blocks, of about a second."""
    return block * max(1, round(rate / block))


def analyse(
    analysis: Analysis, blocks: Floats, rate: float, rpm: float, frame: Floats | None = None
) -> Floats:
    """A row of PARTS for each of some blocks, which are (blocks, samples).

    The caller sets their END. Lines and charts are those of `frame`, if there is one. `rpm` is NaN
    if it is not known.
    """
    rows = np.full((len(blocks), len(PARTS)), np.nan)
    high, low = blocks.max(1), blocks.min(1)
    is_sound = np.maximum(high, -low) < _LARGEST
    if not is_sound.all():
        blocks, frame = np.where(is_sound[:, None], blocks, 0), None
    mean = blocks.mean(1)
    centred = blocks - mean[:, None]
    spectra = Spectra(centred, rate)
    features = _features(analysis, centred, np.maximum(high - mean, mean - low), spectra, rpm / 60)
    clipped = [_clipped(*each) for each in zip(blocks, low, high, strict=True)]
    checks = np.full(len(blocks), rate), np.full(len(blocks), blocks.shape[1]), clipped
    rows[:, : AT[parts.END]] = np.array([*features, *checks]).T
    rows[high == low, AT[parts.RMS]] = 0  # whatever rounding left
    rows[~is_sound, AT[parts.RMS]] = BAD
    if frame is not None and np.abs(frame).max() < _LARGEST:
        if len(frame) > blocks.shape[1]:
            spectra = Spectra((frame - frame.mean())[None], rate)
        rows[:, _OF_A_BLOCK:] = lines_of(analysis, spectra, rpm / 60, _VELOCITY_BAND)
    return rows


def _features(
    analysis: Analysis, centred: Floats, peak: Floats, spectra: Spectra, shaft: float
) -> list[Floats]:
    """In the order of FEATURES."""
    squares = np.square(centred)
    variance = squares.mean(1).clip(1 / _LARGEST**4)
    kurtosis = np.einsum("ij,ij->i", squares, squares) / squares.shape[1] / variance**2
    rms = np.sqrt(variance)
    defects = (analysis.bearing.get(defect, np.nan) * shaft for defect in DEFECTS)
    return [
        *(rms, spectra.between(spectra.velocity, *_VELOCITY_BAND), peak, peak / rms, kurtosis),
        spectra.envelope_rms,
        *(spectra.between(spectra.power, *band, _FEWEST_BINS) for band in pairwise(BAND_EDGES)),
        *(spectra.around(spectra.velocity, order * shaft, SLIP) for order in (1, 2, 3)),
        *(spectra.around(spectra.envelope, line, SLIP) for line in defects),
    ]


def _clipped(block: Floats, low: float, high: float) -> float:
    """The share of its samples that lie at its highest or its lowest value, beyond the first."""
    return (np.count_nonzero(block == high) + np.count_nonzero(block == low) - 2) / len(block)
