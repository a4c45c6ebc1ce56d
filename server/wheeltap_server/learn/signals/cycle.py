"""A machine's own cycle: how many rows it takes, and how far through it each row is."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_proto.times import DAY
from wheeltap_server.learn.signals.arithmetic import window_sum
from wheeltap_server.learn.signals.config import SignalConfig

_ROWS, _SIGNALS = 8192, 256  # that a cycle is looked for in
_SHORTEST = 5
_LAGS = 1, 4, 16  # of differences, which drop a drift. Over one row, a slow cycle drowns in noise
_CLEAR, _OUT_OF_STEP = 0.7, 0.1  # autocorrelations: a cycle later, and somewhere within one
_FAINT = 0.03  # of the strongest harmonic's power
_IN_STEP = 0.02  # with the day, to this share; tides are not
_MOST_MISSING = 0.05  # of a cycle's rows


class Cycle(nn.Module):
    """Reads the phase from the fundamental wave of the last cycle, so its pace may wander."""

    def __init__(self, signals: int, length: float) -> None:
        super().__init__()
        self._length, self.rows = length, round(length)
        # A complex number for each signal, that turns its wave into step with the others'.
        self.weights = nn.Buffer(torch.zeros(signals, 2))

    @property
    def is_fitted(self) -> Tensor:
        return self.weights.abs().sum() > 0

    def forward(self, values: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """For each row after the first `rows`: the share of a turn, and 1 where that is known."""
        real, imaginary = self._wave(values @ self.weights).unbind(1)
        power = self.weights.square().sum(1, keepdim=True)
        power = power / power.sum().clamp_min(1e-12)
        lost = window_sum((1 - present).cumsum(0), self.rows, self.rows) / self.rows
        # Others stand in for a signal that is lost throughout. Part of a wave would mislead.
        is_known = (lost @ power <= 1 / 2) & (
            torch.minimum(lost, 1 - lost) @ power <= _MOST_MISSING
        )
        return torch.atan2(imaginary, real + 1e-12)[:, None] / math.tau, is_known.float()

    def fit(self, values: Tensor) -> None:
        """`values` are zero where missing."""
        pairs = torch.stack([values.T, torch.zeros_like(values.T)], -1)
        waves = torch.view_as_complex(self._wave(pairs).contiguous())
        strongest = waves[waves.abs().mean(1).argmax()]
        self.weights.copy_(torch.view_as_real((waves.conj() * strongest.sgn()).mean(1)))

    def _wave(self, pairs: Tensor) -> Tensor:
        """The fundamental of complex values, which are (..., rows, 2)."""
        angles = torch.arange(self.rows - 1, -1, -1) * (math.tau / self._length)
        cos, sin = (part - part.mean() for part in (angles.cos(), angles.sin()))
        kernel = torch.stack([torch.stack([cos, -sin]), torch.stack([sin, cos])]) / self.rows
        return functional.conv1d(pairs[..., 1:, :].transpose(-1, -2), kernel).transpose(-1, -2)


def cycle_of(values: NDArray[np.float32], period: int, config: SignalConfig) -> float:
    """In rows, or 0 if no signal clearly repeats. The day and its shifts are left to the clock."""
    rows = _repeat(values, config.windows[-1])
    in_a_day = DAY / (rows * period) if rows else 0
    waves = range(1, config.harmonics + 1)
    return 0.0 if any(math.isclose(in_a_day, each, rel_tol=_IN_STEP) for each in waves) else rows


def _repeat(values: NDArray[np.float32], longest: int) -> float:
    values = values[:_ROWS, :_SIGNALS].astype(float)
    if len(values) <= 2 * longest:
        return 0.0
    for lag in _LAGS:
        steps = np.nan_to_num(values[lag:] - values[:-lag])
        power = np.abs(np.fft.rfft(steps, 2 * len(steps), axis=0)) ** 2
        covariance = np.fft.irfft(power, axis=0)[: longest + 1]
        correlation = covariance / np.maximum(covariance[0], 1e-30)
        clarity = correlation * (np.minimum.accumulate(correlation) <= _OUT_OF_STEP)
        clarity[:_SHORTEST] = 0
        if clarity.max() >= _CLEAR:
            # Where a cycle is no whole number of rows, the clearest repeat spans several.
            rows, signal = np.unravel_index(clarity.argmax(), clarity.shape)
            harmonics = np.fft.rfft(correlation[:rows, signal]).real[1:]
            length = rows / (1 + (harmonics >= _FAINT * harmonics.max()).argmax())
            return float(length if length >= _SHORTEST else rows)
    return 0.0


def whole_cycles(windows: tuple[int, ...], cycle: float) -> tuple[int, ...]:
    """A mean over whole cycles is far steadier than any other."""
    counts = [min(round(rows / cycle), windows[-1] // cycle) if cycle else 0 for rows in windows]
    return tuple(round(count * cycle) or rows for count, rows in zip(counts, windows, strict=True))
