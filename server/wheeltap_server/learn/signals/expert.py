"""An expert: one VAE, and the three views in which it judges each signal.

level     the signal against its usual range, or its usual value at this time of day
relation  the signal against what the VAE makes of all the others
change    the signal against its own recent past, where it wanders
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wheeltap_proto.times import DAY, HOUR, MINUTE
from wheeltap_server.learn.vae import Gaussian, Vae

VIEWS = LEVEL, RELATION, CHANGE = range(3)
WINDOWS = SHORT, LONG = 3, 12  # rows over which evidence is averaged, besides the row alone
BASELINE = 40  # rows that a change is measured from
_EARLIER = 2 * BASELINE  # how far before that a second baseline lies
MEMORY = LONG + _EARLIER + BASELINE + 3  # each baseline row is the median of three

_HIDDEN = (48, 48)
_MAX_LATENT = 8
_NOISE_FLOOR = 0.03
_FAR = 1e5  # spreads; keeps the arithmetic finite
_RECENT_GAIN = 3.0

_HARMONICS = 6
_DAY, _CLOCK_CHANGE = DAY // MINUTE, HOUR // MINUTE
_WEEKEND = 5 * _DAY
CALENDAR = 2 * (2 * _HARMONICS + 1)


class Uses(NamedTuple):
    """Views that no signal needs are left out of the graph."""

    daily: bool = True
    change: bool = True

    @property
    def memory(self) -> int:
        return MEMORY if self.change else LONG


class Views(NamedTuple):
    """In the expert's units."""

    deviation: Tensor  # (rows, views * signals): observed less expected; zero where missing
    rebuilt: Tensor  # (rows, signals): what the VAE makes of the row
    missing: Tensor  # (rows, signals): 1 or 0


def new_vae(signals: int) -> Vae:
    """It reads each value, and whether it is missing."""
    latent = min(_MAX_LATENT, 1 + signals // 3)
    noise = Gaussian(signals, _NOISE_FLOOR, start=0.35)
    return Vae(2 * signals, _HIDDEN, latent, noise, activation=nn.SiLU)


def calendar(minute: Tensor) -> Tensor:
    """Waves of the day, and the same again for weekends alone: (rows, 1) to (rows, CALENDAR)."""
    paces = torch.arange(1, 2 * _HARMONICS + 2, device=minute.device)
    waves = torch.cos(minute * (paces // 2 * (math.tau / _DAY)) + (1 - paces % 2) * (math.pi / 2))
    return torch.cat([waves, waves * (minute >= _WEEKEND)], 1)


class Expert(nn.Module):
    def __init__(self, signals: int) -> None:
        super().__init__()
        self.signals = signals
        self.vae = new_vae(signals)
        self.centre = nn.Buffer(torch.zeros(signals))
        self.scale = nn.Buffer(torch.ones(signals))
        self.inverse_scale = nn.Buffer(torch.ones(signals))  # NaN hides a signal for good
        # In the units that those give:
        self.low = nn.Buffer(torch.zeros(signals))  # the VAE is asked nothing outside these
        self.high = nn.Buffer(torch.zeros(signals))
        self.wander = nn.Buffer(torch.zeros(signals))  # the spread to allow beyond what was seen
        self.cycle = nn.Buffer(torch.zeros(CALENDAR, signals))
        self.to_offsets = nn.Buffer(torch.eye(signals))  # from residuals to each sensor's error
        self.offset_bias = nn.Buffer(torch.zeros(signals))
        self.widening = nn.Buffer(torch.zeros(signals, signals))  # of relations, by a missing one
        self.sharpness = nn.Buffer(torch.zeros(len(VIEWS) * signals))  # 1 / the alarming deviation
        self.gains = nn.Buffer(torch.zeros(len(WINDOWS), len(VIEWS) * signals))  # of their sums

    @property
    def uses(self) -> Uses:
        return Uses(bool(self.cycle.any()), bool(self.sharpness[CHANGE * self.signals :].any()))

    def standardise(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The values in this expert's units, zero where missing; and 1 where they are missing."""
        scaled = (values - self.centre) * self.inverse_scale
        missing = scaled.isnan()
        return torch.where(missing, 0.0, scaled).clamp(-_FAR, _FAR), missing.float()

    def rebuild(self, scaled: Tensor, missing: Tensor) -> Tensor:
        known = torch.minimum(torch.maximum(scaled, self.low), self.high)
        return self.vae.decode(self.vae.encode(torch.cat([known, missing], -1)).mean)

    def views(self, window: Tensor, uses: Uses) -> Views:
        """Of a window's rows, but for the first `uses.memory - LONG`, which only set baselines."""
        scaled, missing = self.standardise(window[:, :-1])
        present, level, change = 1 - missing, scaled, []
        if uses.daily:
            usual = calendar(window[:, -1:]) @ self.cycle
            level = (scaled - usual) * present
        if uses.change:
            change = [_change(level, present)]
        if uses.daily:
            # A plant keeps local time, which may be an hour from where it was in training.
            slack = (calendar(window[:, -1:] + _CLOCK_CHANGE) @ self.cycle - usual).abs()
            level = _outside(level, -slack, slack)
        if start := uses.memory - LONG:
            scaled, missing, present, level = (t[start:] for t in (scaled, missing, present, level))
        rebuilt = self.rebuild(scaled, missing)
        offset = torch.addmm(self.offset_bias, (scaled - rebuilt) * present, self.to_offsets)
        relation = offset * present / (missing @ self.widening + 1)
        return Views(torch.cat([level, relation, *change], 1), rebuilt, missing)

    def forward(self, window: Tensor, uses: Uses) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The graph's outputs, for the rows after the first `uses.memory`."""
        deviation, rebuilt, _ = self.views(window, uses)
        columns = (CHANGE + uses.change) * self.signals
        evidence = deviation * self.sharpness[:columns]
        # No row counts past the threshold in an average, so a lone spike leaves no trace.
        short, long = window_sums(evidence.clamp(-1, 1))
        # An average goes on for a while after a fault, so the latest rows must bear it out.
        borne_out = torch.minimum(long.abs(), _RECENT_GAIN * LONG / SHORT * short * long.sign())
        lasting = torch.maximum(
            short.abs() * self.gains[0, :columns], borne_out * self.gains[1, :columns]
        )
        evidence = evidence[LONG:]
        return torch.maximum(evidence.abs(), lasting), evidence, deviation[LONG:], rebuilt[LONG:]


def window_sums(evidence: Tensor) -> list[Tensor]:
    """The sum over each window, for the rows after the first LONG."""
    total = evidence.cumsum(0)
    latest = total[LONG:]
    return [latest - total[LONG - rows : -rows] for rows in WINDOWS]


def _change(level: Tensor, present: Tensor) -> Tensor:
    """How far each row is outside both baselines, once half of the recent one's rows are there.

    A short fault drags only one of them at a time, so its end is not taken for another.
    """
    first, second, third = level[:-3], level[1:-2], level[2:-1]
    median = torch.maximum(
        torch.minimum(first, second), torch.minimum(torch.maximum(first, second), third)
    )
    is_there = present[1:-2]
    totals = (part.double().cumsum(0) for part in (median * is_there, is_there))
    level_sum, rows = ((total[BASELINE:] - total[:-BASELINE]).float() for total in totals)
    recent = level_sum[_EARLIER:] / rows[_EARLIER:].clamp_min(1)
    earlier = (level_sum[:-_EARLIER] + recent) / (rows[:-_EARLIER] + 1)
    start = MEMORY - LONG
    change = _outside(level[start:], torch.minimum(recent, earlier), torch.maximum(recent, earlier))
    return change * present[start:] * (rows[_EARLIER:] >= BASELINE / 2)


def _outside(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return values - torch.minimum(torch.maximum(values, low), high)
