"""What repeats with the day and the week, in the site's local time."""

import math
from collections.abc import Iterable
from itertools import combinations

import torch
from torch import Tensor, nn

from wheeltap_proto.times import DAY, MINUTE
from wheeltap_server.learn.signals.arithmetic import within
from wheeltap_server.learn.signals.config import SignalConfig

_DAY = DAY // MINUTE
_WEEK, _MOST_DAYS_OF_REST = 7, 3
_LEAST_SPREAD = 0.3  # of the mean spread, since smooth waves cannot follow a quiet night exactly
_RIDGE = 1e-3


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

    def forward(
        self, minute: Tensor, values: Tensor, shifts: Iterable[Tensor] = ()
    ) -> tuple[Tensor, Tensor]:
        """How far the values are from the usual ones, and the same over the relative spread.

        `minute` is that of the week: (rows, 1). The second counts only as far as it also holds
        with the clock off by each of the `shifts`.
        """
        waves = self._waves(minute)
        departure = values - waves @ self.usual
        size = departure / (waves @ self.spread).clamp_min(_LEAST_SPREAD)
        for shift in shifts:
            _, other = self((minute + shift) % (_WEEK * _DAY), values)
            size = within(size, other.clamp_max(0), other.relu())
        return departure, size

    def fit(self, minute: Tensor, values: Tensor, days: float, config: SignalConfig) -> None:
        """`values` are zero where missing."""
        if days >= 2 * _WEEK:
            self.rest.copy_(_days_of_rest(self._day(minute), _weekday(minute), values))
        waves = self._waves(minute)
        usual = _regression(waves, values)
        left = values - waves @ usual
        has_rhythm = left.square().mean(0) < (1 - config.rhythm_share) * values.square().mean(0)
        sizes = left.abs()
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
