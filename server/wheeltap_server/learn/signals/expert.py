"""An expert: one VAE, and the three views in which it judges each signal.

level     the signal against its usual range, or its usual value at this time of day
relation  the signal against what the VAE makes of all the others
change    the signal against its own recent past

Agents run this code as an ONNX graph, mostly on a few rows at a time, so each operation counts.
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
BASELINES = _EARLIER + BASELINE  # rows that hold both
MEMORY = BASELINES + LONG  # rows that are read before the first that is judged

_HIDDEN = (48, 48)
_MAX_LATENT = 8
_NOISE_FLOOR = 0.03
_FAR = 1e5  # spreads; keeps the arithmetic finite
_RECENT_GAIN = 2.0  # times its last rows that a long average may be

_HARMONICS = 6
_DAY, _CLOCK_CHANGE = DAY // MINUTE, HOUR // MINUTE
_WEEKEND = 5 * _DAY
CALENDAR = 2 * (2 * _HARMONICS + 1)


class Views(NamedTuple):
    """In the expert's units."""

    deviation: Tensor  # (rows, views * signals): observed less expected; zero where missing
    rebuilt: Tensor  # (rows, signals): what the VAE makes of the row
    missing: Tensor  # (rows, signals): 1 or 0


class Judgement(NamedTuple):
    """The graph's outputs, as the agent's own Judgement describes them."""

    strength: Tensor
    top_column: Tensor
    by_column: Tensor
    evidence: Tensor
    deviation: Tensor
    rebuilt: Tensor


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
        self.voices = nn.Buffer(torch.zeros(len(VIEWS) * signals))  # in support of other signals
        self.notable = nn.Buffer(torch.zeros(()))  # what a voice must exceed
        self.typical = nn.Buffer(torch.zeros(()))  # see ExpertSpec; zero if it is not dull

    @property
    def is_daily(self) -> bool:
        return bool(self.cycle.any())

    @property
    def constant(self) -> Tensor:
        """Which watched signals never changed. Any other has ranged over two spreads or more."""
        return (self.high - self.low < 1) & self.inverse_scale.isfinite()

    def standardise(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The values in this expert's units, zero where missing; and 1 where they are missing."""
        scaled, present = _known((values - self.centre) * self.inverse_scale)
        return scaled, 1 - present

    def rebuild(self, scaled: Tensor, missing: Tensor) -> Tensor:
        known = _within(scaled, self.low, self.high)
        return self.vae.decode(self.vae.encode(torch.cat([known, missing], -1)).mean)

    def views(self, window: Tensor, daily: bool) -> Views:
        """Of a window's rows, but for the first BASELINES, which only set those."""
        values = (window[:, :-1] - self.centre) * self.inverse_scale
        scaled, present = _known(values[BASELINES:])
        if daily:
            usual = calendar(window[:, -1:]) @ self.cycle
            level = (scaled - usual[BASELINES:]) * present
            change = self._change(values - usual, level)
            # A plant keeps local time, which may be an hour from where it was in training.
            shifted = calendar(window[BASELINES:, -1:] + _CLOCK_CHANGE) @ self.cycle
            slack = (shifted - usual[BASELINES:]).abs()
            level = _outside(level, -slack, slack)
        else:
            level, change = scaled, self._change(values, scaled)
        missing = 1 - present
        rebuilt = self.rebuild(scaled, missing)
        offset = torch.addmm(self.offset_bias, (scaled - rebuilt) * present, self.to_offsets)
        relation = offset * present / (missing @ self.widening + 1)
        return Views(torch.cat([level, relation, change * present], 1), rebuilt, missing)

    def forward(self, window: Tensor, daily: bool) -> Judgement:
        """Of the rows after the first MEMORY."""
        deviation, rebuilt, _ = self.views(window, daily)
        evidence = deviation * self.sharpness
        # No row counts past the threshold in an average, so a lone spike leaves no trace.
        short, long = (total.abs() for total in window_sums(within_one(evidence)))
        # An average goes on for a while after a fault, so the latest rows must bear it out.
        borne_out = torch.minimum(long, _RECENT_GAIN * LONG / SHORT * short)
        lasting = torch.maximum(short * self.gains[0], borne_out * self.gains[1])
        by_column = torch.maximum(evidence[LONG:].abs(), lasting)
        strength = by_column.amax(1) + self._support(by_column)
        return Judgement(strength, by_column.argmax(1), by_column, evidence, deviation, rebuilt)

    def alone(self, evidence: Tensor) -> Tensor:
        """The strength that each row would have with no past. Experts are compared by it."""
        needs_no_past = torch.arange(len(VIEWS) * self.signals) < CHANGE * self.signals
        by_column = evidence.abs() * needs_no_past.float()
        return by_column.amax(1) + self._support(by_column)

    def _support(self, by_column: Tensor) -> Tensor:
        """What the signals that are well astray add to the one that is furthest."""
        by_signal = (by_column * self.voices).reshape(-1, len(VIEWS), self.signals).amax(1)
        excess = (by_signal - self.notable).relu()
        everyone: Tensor = torch.linalg.vector_norm(excess, dim=1)
        return everyone - excess.amax(1)

    def _change(self, history: Tensor, level: Tensor) -> Tensor:
        """How far each level is outside both baselines, once the recent one has half of its rows.

        A fault's end must not be taken for another. A short one drags only one baseline at a time,
        and rows whose level would alarm if it lasted join neither.
        """
        reach = torch.tensor(1 / LONG) / (self.sharpness * self.gains[1])[: self.signals]
        is_sound = history.abs() < reach
        total = torch.cat([torch.where(is_sound, history, 0.0), is_sound.float()], 1)
        total = total.cumsum(0)
        recent_total = total[BASELINES - 1 : -1] - total[_EARLIER - 1 : -BASELINE - 1]
        earlier_total = total[BASELINE:-_EARLIER] - total[:-BASELINES]
        recent_sum, recent_rows = torch.split(recent_total, [self.signals] * 2, 1)
        earlier_sum, earlier_rows = torch.split(earlier_total, [self.signals] * 2, 1)
        recent = recent_sum / torch.maximum(recent_rows, torch.tensor(1.0))
        earlier = (earlier_sum + recent) / (earlier_rows + 1)
        change = _outside(level, torch.minimum(recent, earlier), torch.maximum(recent, earlier))
        return torch.where(recent_rows >= BASELINE / 2, change, 0.0)


def _known(values: Tensor) -> tuple[Tensor, Tensor]:
    """The values, made finite and zero where missing; and 1 where they are not missing."""
    is_present = values == values  # onnxruntime's IsNaN is ten times as slow
    far = torch.tensor(_FAR)
    return _within(torch.where(is_present, values, 0.0), -far, far), is_present.float()


def within_one(values: Tensor) -> Tensor:
    return _within(values, torch.tensor(-1.0), torch.tensor(1.0))


def window_sums(evidence: Tensor) -> list[Tensor]:
    """The sum over each window, for the rows after the first LONG."""
    total = evidence.cumsum(0)
    latest = total[LONG:]
    return [latest - total[LONG - rows : -rows] for rows in WINDOWS]


def _within(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """As clamp, which onnxruntime runs several times slower."""
    return torch.minimum(torch.maximum(values, low), high)


def _outside(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return values - _within(values, low, high)
