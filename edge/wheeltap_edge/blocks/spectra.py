"""The spectrum of blocks of acceleration, of its velocity, and of its envelope."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.readings import Floats

MM_PER_G = 9806.65  # mm/s²

_LEAKAGE = 2  # bins on either side of a line that the Hann window spreads it over


class Spectra:
    """Each is (blocks, bins) under a Hann window. A band's bins add up to its mean square."""

    def __init__(self, centred: Floats, rate: float) -> None:
        length = centred.shape[1]
        self.resolution = rate / length
        transform = np.fft.rfft(centred.astype(np.float32))
        self.power = _hann_power(transform, length)
        self.velocity = self.power * _integration(self.power.shape[1], self.resolution)
        # The band alone, shifted down, has the same envelope at half the samples.
        low, high = (round(edge / self.resolution) for edge in envelope_band(rate))
        envelope = np.abs(np.fft.ifft(transform[:, low:high], length // 2))
        envelope *= 2 * (length // 2) / length
        self.envelope_rms = envelope.std(1)
        envelope -= envelope.mean(1, keepdims=True)
        self.envelope = _hann_power(np.fft.rfft(envelope), length // 2)

    def between(self, spectrum: Floats, low: float, high: float, fewest: int = 1) -> Floats:
        """The RMS of each block between two frequencies; NaN if that is fewer bins."""
        first = max(int(np.ceil(low / self.resolution)), _LEAKAGE)
        band = spectrum[:, first : int(np.ceil(high / self.resolution))]
        return np.sqrt(band.sum(1)) if band.shape[1] >= fewest else np.full(len(band), np.nan)

    def around(self, spectrum: Floats, line: float, tolerance: float) -> Floats:
        """The RMS of a line that is within a share of this frequency; NaN if it is not resolved."""
        if not line >= 2 * _LEAKAGE * self.resolution:
            return np.full(len(spectrum), np.nan)
        width = tolerance * line + _LEAKAGE * self.resolution
        return self.between(spectrum, line - width, line + width)


def envelope_band(rate: float) -> tuple[float, float]:
    """Above the shaft's own lines, where impacts ring, and below the anti-aliasing filter."""
    return min(2000, rate / 6), min(10_000, 0.45 * rate)


def _hann_power(transform: NDArray[Any], length: int) -> Floats:
    """The window is three taps on a transform, which saves a second one."""
    power = np.zeros((len(transform), transform.shape[1] - 1))
    windowed = 2 * transform[:, 1:-1] - transform[:, :-2] - transform[:, 2:]
    power[:, 1:] = np.abs(windowed)
    power *= power / (3 * length**2)
    return power


@lru_cache(maxsize=16)
def _integration(bins: int, resolution: float) -> Floats:
    """From squares of acceleration in g to those of velocity in mm/s."""
    gains: Floats = np.square(MM_PER_G / (2 * np.pi * resolution * np.arange(bins).clip(1)))
    return gains
