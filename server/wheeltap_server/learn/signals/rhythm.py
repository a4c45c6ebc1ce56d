"""What repeats: the day and the week in the site's local time, and a machine's own cycle."""

import math
from itertools import combinations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wheeltap_proto.times import DAY, HOUR, MINUTE
from wheeltap_server.learn.signals.config import SignalConfig

_DAY, _CLOCK_CHANGE = DAY // MINUTE, HOUR // MINUTE
_WEEK, _MOST_DAYS_OF_REST = 7, 3
_LEAST_SPREAD = 0.3  # of the mean spread, since smooth waves cannot follow a quiet night exactly
_RIDGE = 1e-3

_CYCLE_ROWS, _CYCLE_SIGNALS = 8192, 256  # that a cycle is looked for in
_SHORTEST_CYCLE = 5
_CLEAR_CYCLE, _OUT_OF_STEP = 0.7, 0.1  # autocorrelations: a cycle later, and somewhere within one


class Rhythm(nn.Module):
    """Each signal's usual value and spread, as Fourier series in the time of day."""

    def __init__(self, signals: int, harmonics: int) -> None:
        super().__init__()
        self.harmonics, waves = harmonics, 2 * (2 * harmonics + 1)
        self.rest = nn.Buffer(torch.zeros(_WEEK, 1))  # 1 on days of rest, from Monday
        self.usual = nn.Buffer(torch.zeros(waves, signals))
        self.spread = nn.Buffer(torch.zeros(waves, signals))  # as a multiple of its mean

    @property
    def signals(self) -> Tensor:
        """Which have a rhythm."""
        return self.usual.any(0)

    def forward(self, minute: Tensor) -> tuple[Tensor, Tensor]:
        """`minute` is that of the week: (rows, 1)."""
        waves = self._waves(minute)
        return waves @ self.usual, torch.maximum(waves @ self.spread, torch.tensor(_LEAST_SPREAD))

    def fit(
        self, minute: Tensor, values: Tensor, days: float, config: SignalConfig, *, local: bool
    ) -> None:
        """`values` are zero where missing. Without a `local` time, clocks may yet change."""
        if days >= 2 * _WEEK:
            self.rest.copy_(_days_of_rest(self._day(minute), _weekday(minute), values))
        waves = self._waves(minute)
        usual = _regression(waves, values)
        left = values - waves @ usual
        has_rhythm = left.square().mean(0) < (1 - config.rhythm_share) * values.square().mean(0)
        sizes = left.abs()
        if (
            not local
        ):  # an hour's shift must stay within about six of these, which is where limits lie
            shift = (self._waves(minute + _CLOCK_CHANGE) - self._waves(minute - _CLOCK_CHANGE)) / 2
            sizes = torch.maximum(sizes, (shift @ usual).abs() / 6)
        self.usual.copy_(usual * has_rhythm)
        self.spread.copy_(_regression(waves, sizes) / sizes.mean(0).clamp_min(1e-9) * has_rhythm)

    def convert(self, factor: Tensor, offset: Tensor) -> None:
        """To other units of the signals."""
        self.usual.mul_(factor)
        self.usual[0] += offset * self.signals

    def _day(self, minute: Tensor) -> Tensor:
        paces = torch.arange(1, 2 * self.harmonics + 2, device=minute.device)
        phases = (1 - paces % 2) * (math.pi / 2)
        return torch.cos(minute * (paces // 2 * (math.tau / _DAY)) + phases)

    def _waves(self, minute: Tensor) -> Tensor:
        """Those of any day, and the same again for days of rest alone."""
        day = self._day(minute)
        return torch.cat([day, day * (_weekday(minute) @ self.rest)], 1)


def _weekday(minute: Tensor) -> Tensor:
    return ((minute / _DAY).floor() == torch.arange(float(_WEEK))).float()


def _regression(waves: Tensor, values: Tensor) -> Tensor:
    ridge = _RIDGE * len(waves) * torch.eye(waves.shape[1])
    solution: Tensor = torch.linalg.solve(waves.T @ waves + ridge, waves.T @ values)
    return solution


def _days_of_rest(day: Tensor, weekday: Tensor, values: Tensor) -> Tensor:
    """The few days of the week that differ most from the others."""
    profiles = torch.stack(
        [_regression(day[on], values[on]) for on in weekday.T.bool() if on.any()]
    )
    if len(profiles) < _WEEK:
        return torch.zeros(_WEEK, 1)
    profiles = (profiles - profiles.mean(0)).flatten(1)
    choices = torch.tensor(
        [
            [float(each in days) for each in range(_WEEK)]
            for count in range(1, _MOST_DAYS_OF_REST + 1)
            for days in combinations(range(_WEEK), count)
        ]
    )
    counts = choices.sum(1)
    explained = (choices @ profiles).square().sum(1) / (counts * (_WEEK - counts))
    return choices[explained.argmax(), :, None]


def whole_cycles(windows: tuple[int, ...], values: NDArray[np.float32]) -> tuple[int, ...]:
    """Where a machine repeats a cycle, a mean over whole cycles is far steadier than any other."""
    steps = np.nan_to_num(np.diff(values[:_CYCLE_ROWS, :_CYCLE_SIGNALS].astype(float), axis=0))
    if len(steps) <= 2 * windows[-1]:
        return windows
    power = np.abs(np.fft.rfft(steps, 2 * len(steps), axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: windows[-1] + 1]
    correlation = covariance / np.maximum(covariance[0], 1e-30)
    correlation[np.minimum.accumulate(correlation) > _OUT_OF_STEP] = 0
    clarity = correlation[_SHORTEST_CYCLE:].max(1)
    if clarity.max() < _CLEAR_CYCLE:
        return windows
    cycle = _SHORTEST_CYCLE + int(clarity.argmax())
    return tuple(
        rows
        if rows < _CLEAR_CYCLE * cycle
        else cycle * min(round(rows / cycle), windows[-1] // cycle)
        for rows in windows
    )
