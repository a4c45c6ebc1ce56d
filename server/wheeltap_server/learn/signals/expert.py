"""An expert: one VAE, and the residuals by which it judges each signal.

Agents run this code as an ONNX graph, mostly on a few rows at a time, so each operation counts.
"""

import math

import torch
from torch import Tensor, nn

from wheeltap_edge.families.signals.outputs import CHANGE, RESIDUALS, Outputs
from wheeltap_proto.times import DAY, HOUR, MINUTE
from wheeltap_server.learn.networks.vae import Gaussian, Vae
from wheeltap_server.learn.signals.config import SignalConfig

_FAR = 1e5  # spreads; keeps the arithmetic finite
_DAY, _CLOCK_CHANGE = DAY // MINUTE, HOUR // MINUTE
_WEEKEND = 5 * _DAY


def calendar(minute: Tensor, harmonics: int) -> Tensor:
    """Waves of the day, and the same again for weekends alone: (rows, 1) to (rows, waves)."""
    paces = torch.arange(1, 2 * harmonics + 2, device=minute.device)
    waves = torch.cos(minute * (paces // 2 * (math.tau / _DAY)) + (1 - paces % 2) * (math.pi / 2))
    return torch.cat([waves, waves * (minute >= _WEEKEND)], 1)


class Expert(nn.Module):
    def __init__(self, signals: int, config: SignalConfig) -> None:
        super().__init__()
        self.signals, self.config = signals, config
        columns, latent = len(RESIDUALS) * signals, min(config.max_latent, 1 + signals // 3)
        noise = Gaussian(signals, config.noise_floor, config.noise_start)
        # It reads each value, and whether it is missing.
        self.vae = Vae([2 * signals, *config.hidden, latent], noise, nn.SiLU)
        self.centre = nn.Buffer(torch.zeros(signals))
        self.scale = nn.Buffer(torch.ones(signals))
        self.inverse_scale = nn.Buffer(torch.ones(signals))  # NaN hides a signal for good
        # In the units that those give:
        self.low = nn.Buffer(torch.zeros(signals))  # the VAE is asked nothing outside these
        self.high = nn.Buffer(torch.zeros(signals))
        self.drift = nn.Buffer(torch.zeros(signals))  # the spread to allow beyond what was seen
        self.cycle = nn.Buffer(torch.zeros(2 * (2 * config.harmonics + 1), signals))
        self.to_offsets = nn.Buffer(torch.eye(signals))  # from residuals to each sensor's error
        self.offset_bias = nn.Buffer(torch.zeros(signals))
        self.widening = nn.Buffer(torch.zeros(signals, signals))  # of relations, by a missing one
        self.inverse_tolerance = nn.Buffer(torch.zeros(columns))  # 1 / the residual that alarms
        self.gains = nn.Buffer(torch.zeros(len(config.windows), columns))  # of each window's sum
        self.weights = nn.Buffer(torch.zeros(columns))  # in support of other signals
        self.notable = nn.Buffer(torch.zeros(()))  # what a weighted residual must exceed for that
        self.typical = nn.Buffer(torch.zeros(()))  # see ExpertSpec; zero unless inflated

    @property
    def is_daily(self) -> bool:
        return bool(self.cycle.any())

    @property
    def constant(self) -> Tensor:
        """Which watched signals never changed. Any other has ranged over two spreads or more."""
        return (self.high - self.low < 1) & self.inverse_scale.isfinite()

    def generate(self, count: int) -> Tensor:
        """Rows like those that it learned, from each signal's origin."""
        return self.vae.generate(count) * self.scale + self.centre

    def standardise(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The values in this expert's units, zero where missing; and 1 where they are missing."""
        scaled, present = _known((values - self.centre) * self.inverse_scale)
        return scaled, 1 - present

    def rebuild(self, scaled: Tensor, missing: Tensor) -> Tensor:
        known = _within(scaled, self.low, self.high)
        rebuilt: Tensor = self.vae.decoder(self.vae.encode(torch.cat([known, missing], -1)).mean)
        return rebuilt

    def residuals(self, window: Tensor, daily: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The residuals (zero where missing), the reconstruction, and 1 where a value is missing.

        All are in the expert's units, for the rows after those that only set the baselines.
        """
        first, harmonics = self.config.baselines, self.config.harmonics
        values = (window[:, :-1] - self.centre) * self.inverse_scale
        scaled, present = _known(values[first:])
        if daily:
            usual = calendar(window[:, -1:], harmonics) @ self.cycle
            level = (scaled - usual[first:]) * present
            change = self._change(values - usual, level)
            # A plant keeps local time, which may be an hour from where it was in training.
            shifted = calendar(window[first:, -1:] + _CLOCK_CHANGE, harmonics) @ self.cycle
            slack = (shifted - usual[first:]).abs()
            level = _outside(level, -slack, slack)
        else:
            level, change = scaled, self._change(values, scaled)
        missing = 1 - present
        rebuilt = self.rebuild(scaled, missing)
        offset = torch.addmm(self.offset_bias, (scaled - rebuilt) * present, self.to_offsets)
        relation = offset * present / (missing @ self.widening + 1)
        return torch.cat([level, relation, change * present], 1), rebuilt, missing

    def forward(self, window: Tensor, daily: bool) -> Outputs[Tensor]:
        """Of the rows after the memory."""
        short_rows, long_rows = windows = self.config.windows
        residual, rebuilt, _ = self.residuals(window, daily)
        normalised = residual * self.inverse_tolerance
        # No row counts past the threshold in an average, so a lone spike leaves no trace.
        short, long = (total.abs() for total in window_sums(within_one(normalised), windows))
        # An average goes on for a while after a fault, so the latest rows must bear it out.
        borne_out = torch.minimum(long, self.config.recent_gain * long_rows / short_rows * short)
        lasting = torch.maximum(short * self.gains[0], borne_out * self.gains[1])
        by_column = torch.maximum(normalised[long_rows:].abs(), lasting)
        raw_score = by_column.amax(1) + self._support(by_column)
        return Outputs(raw_score, by_column.argmax(1), by_column, normalised, residual, rebuilt)

    def alone(self, normalised: Tensor) -> Tensor:
        """The raw score that each row would have with no past. Experts are compared by it."""
        needs_no_past = torch.arange(len(RESIDUALS) * self.signals) < CHANGE * self.signals
        by_column = normalised.abs() * needs_no_past.float()
        return by_column.amax(1) + self._support(by_column)

    def _support(self, by_column: Tensor) -> Tensor:
        """What the signals that are well astray add to the one that is furthest."""
        by_signal = (by_column * self.weights).reshape(-1, len(RESIDUALS), self.signals).amax(1)
        excess = (by_signal - self.notable).relu()
        everyone: Tensor = torch.linalg.vector_norm(excess, dim=1)
        return everyone - excess.amax(1)

    def _change(self, history: Tensor, level: Tensor) -> Tensor:
        """How far each level is outside both baselines, once the recent one has half of its rows.

        A fault's end must not be taken for another. A short one drags only one baseline at a time,
        and rows whose level would alarm if it lasted join neither.
        """
        rows, both, long_rows = self.config.baseline, self.config.baselines, self.config.windows[1]
        in_average = (self.inverse_tolerance * self.gains[1])[: self.signals]
        reach = torch.tensor(1 / long_rows) / in_average
        is_sound = history.abs() < reach
        total = torch.cat([torch.where(is_sound, history, 0.0), is_sound.float()], 1)
        total = total.cumsum(0)
        recent_total = total[both - 1 : -1] - total[2 * rows - 1 : -rows - 1]
        earlier_total = total[rows : -2 * rows] - total[:-both]
        recent_sum, recent_rows = torch.split(recent_total, [self.signals] * 2, 1)
        earlier_sum, earlier_rows = torch.split(earlier_total, [self.signals] * 2, 1)
        recent = recent_sum / torch.maximum(recent_rows, torch.tensor(1.0))
        earlier = (earlier_sum + recent) / (earlier_rows + 1)
        change = _outside(level, torch.minimum(recent, earlier), torch.maximum(recent, earlier))
        return torch.where(recent_rows >= rows / 2, change, 0.0)


def _known(values: Tensor) -> tuple[Tensor, Tensor]:
    """The values, made finite and zero where missing; and 1 where they are not missing."""
    is_present = values == values  # onnxruntime's IsNaN is ten times as slow
    far = torch.tensor(_FAR)
    return _within(torch.where(is_present, values, 0.0), -far, far), is_present.float()


def within_one(values: Tensor) -> Tensor:
    return _within(values, torch.tensor(-1.0), torch.tensor(1.0))


def window_sums(normalised: Tensor, windows: tuple[int, int]) -> list[Tensor]:
    """The sum over each window, for the rows after the longest."""
    total, longest = normalised.cumsum(0), windows[-1]
    latest = total[longest:]
    return [latest - total[longest - rows : -rows] for rows in windows]


def _within(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """As clamp, which onnxruntime runs several times slower."""
    return torch.minimum(torch.maximum(values, low), high)


def _outside(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return values - _within(values, low, high)
