"""An expert: one VAE, and the residuals by which it judges each signal at several time scales.

Agents run this code as an ONNX graph, mostly on a few rows at a time, so each operation counts.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wheeltap_edge.families.signals.outputs import CHANGE, RESIDUALS, RHYTHM, Outputs
from wheeltap_proto.times import DAY, MINUTE
from wheeltap_server.learn.networks.vae import Gaussian, Vae
from wheeltap_server.learn.signals.arithmetic import by_side, within
from wheeltap_server.learn.signals.averages import Totals, change, lasting
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.cycle import Cycle
from wheeltap_server.learn.signals.rhythm import Rhythm

_FAR = 1e5  # spreads; keeps the arithmetic finite


class Residuals(NamedTuple):
    """Of the lead-in and the rows after it, in the expert's units."""

    values: Tensor  # (rows, columns): zero where missing
    present: Tensor  # (rows, signals)
    rebuilt: Tensor  # (rows, signals)
    totals: Totals
    departure: Tensor | None  # (rows, signals): from the rhythm, before it is divided by its spread


class Expert(nn.Module):
    def __init__(self, signals: int, config: SignalConfig, inputs: Sequence[int] = ()) -> None:
        super().__init__()
        self.signals, self.config, self.inputs = signals, config, list(inputs)
        columns, latent = len(RESIDUALS) * signals, min(config.max_latent, 1 + signals // 3)
        noise = Gaussian(signals, config.noise_floor, config.noise_start)
        # It reads each value, and whether it is missing.
        self.vae = Vae([2 * signals, *config.hidden, latent], noise, nn.SiLU)
        self.rhythm = Rhythm(signals, config.harmonics)
        self.cycle = Cycle(signals, config.cycle) if config.cycle else None
        self.centre = nn.Buffer(torch.zeros(signals))
        self.scale = nn.Buffer(torch.ones(signals))
        self.inverse_scale = nn.Buffer(torch.ones(signals))  # NaN hides a signal for good
        # In the units that those give:
        self.low = nn.Buffer(torch.zeros(signals))  # the VAE is asked nothing outside these
        self.high = nn.Buffer(torch.zeros(signals))
        self.drift = nn.Buffer(torch.zeros(signals))  # the spread to allow beyond what was seen
        # 1 where a rise, and where a fall, is a fault. An input has neither.
        self.sides = nn.Buffer(torch.ones(2, signals))
        self.to_doubt = nn.Buffer(torch.zeros(len(inputs), signals))  # from each input's excess
        self.explained = nn.Buffer(torch.zeros(signals))  # the share of variance, by the inputs
        self.to_offsets = nn.Buffer(torch.eye(signals))  # from residuals to each sensor's error
        self.offset_bias = nn.Buffer(torch.zeros(signals))
        self.inverse_noise = nn.Buffer(torch.ones(signals))  # of those offsets
        self.linear = nn.Buffer(torch.eye(signals))  # takes over from the VAE beyond its range
        self.widening = nn.Buffer(torch.zeros(signals, signals))  # of relations, by a missing one
        self.edge_widening = nn.Buffer(torch.zeros(signals))  # and by those beyond their range
        self.usual_step = nn.Buffer(torch.zeros(signals))  # the mean root of one, from row to row
        self.reach = nn.Buffer(torch.full((columns,), _FAR))  # the most that one row may count for
        # The middle and the radius of the levels that do not alarm by themselves.
        self.sound = nn.Buffer(torch.tensor([[0], [_FAR]]).repeat(1, signals))
        self.inverse_size = nn.Buffer(torch.ones(columns))  # 1 / a typical residual
        # Upwards and downwards, and 0 where that is not watched:
        self.inverse_limit = nn.Buffer(torch.zeros(2, len(config.scales), columns))
        self.inverse_calm = nn.Buffer(torch.zeros(2, CHANGE * signals))  # had it seen no bursts

    @property
    def constant(self) -> Tensor:
        """Which watched signals never changed. Any other has ranged over two spreads or more."""
        return (self.high - self.low < 1) & self.inverse_scale.isfinite()

    @property
    def follows_cycle(self) -> bool:
        """Whether its rhythm is that of the machine, and not that of the day."""
        return bool(self.cycle and self.cycle.is_fitted)

    @property
    def is_inflated(self) -> bool:
        """Whether bursts have more than doubled a limit."""
        of_rows = self.inverse_limit[:, 0, : CHANGE * self.signals]
        return bool((self.inverse_calm > 2 * of_rows).any())

    @property
    def limits(self) -> Tensor:
        """(sides, scales, residuals, signals), infinite where a residual is not watched."""
        return torch.unflatten(self.inverse_limit.reciprocal(), 2, (-1, self.signals))

    def widen(self, factor: float) -> None:
        """All the limits. A level that does not alarm by itself must still join its averages."""
        self.inverse_limit.div_(factor)
        self.reach[: self.signals].mul_(factor)
        self.sound.mul_(factor)

    def generate(self, count: int) -> Tensor:
        """Rows like those that it learned, from each signal's origin."""
        return self.vae.generate(count) * self.scale + self.centre

    def standardise(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The values in this expert's units, zero where missing; and 1 where they are missing."""
        scaled, present = _known((values - self.centre) * self.inverse_scale)
        return scaled, 1 - present

    def rebuild(self, scaled: Tensor, missing: Tensor) -> Tensor:
        return self._rebuild(within(scaled, self.low, self.high), missing)

    def relate(self, scaled: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """How far each sensor is off, going by the others; and the VAE's reconstruction."""
        known, missing = within(scaled, self.low, self.high), 1 - present
        rebuilt, excess = self._rebuild(known, missing), scaled - known
        offset = torch.addmm(self.offset_bias, (known - rebuilt) * present, self.to_offsets)
        offset = torch.addmm(offset, excess, self.linear)
        edge = excess.abs().clamp_max(self.config.edge)
        of_others = (self.linear.abs() - torch.eye(self.signals)) * self.edge_widening
        widening = torch.addmm(torch.ones(self.signals), missing, self.widening)
        return offset * present / torch.addmm(widening, edge, of_others), rebuilt

    def clock(self, window: Tensor, first: int) -> tuple[Tensor, Tensor]:
        """The rhythm's minute in each row from `first` on, and 1 where it is known.

        For an expert that follows the machine's cycle, each cycle is a day.
        """
        minute = window[first:, -1:]
        if self.cycle is None:
            return minute, torch.ones(())
        scaled, missing = self.standardise(window[first - self.cycle.rows :, :-1])
        turn, is_known = self.cycle(within(scaled, self.low, self.high), 1 - missing)
        return torch.where(self.cycle.is_fitted, turn * (DAY / MINUTE), minute), is_known

    def residuals(self, window: Tensor, rhythmic: bool, shifts: Sequence[Tensor] = ()) -> Residuals:
        """Unless `rhythmic`, there are no columns for the rhythm. `shifts` are of its clock."""
        first = self.config.memory - self.config.lead_in
        values = (window[:, :-1] - self.centre) * self.inverse_scale
        is_sound = (values - self.sound[0]).abs() < self.sound[1]
        totals = Totals(torch.where(is_sound, values, 0.0).cumsum(0), (~is_sound).float().cumsum(0))
        known, is_known = _known(values[first - 1 :])
        level, present = known[1:], is_known[1:]
        relation, rebuilt = self._relation(level, present)
        # The root keeps a few spikes from passing for more noise (Cressie and Hawkins, 1980).
        spread = ((level - known[:-1]).abs().sqrt() - self.usual_step) * (present * is_known[:-1])
        parts = [level, relation, change(level, totals, self.config) * present, spread]
        departure = None
        if rhythmic:
            minute, is_timed = self.clock(window, first)
            departure, size = self.rhythm(minute, level, shifts)
            parts.append(size * present * is_timed)
        columns = self._beyond_doubt(torch.cat(parts, 1), level)
        return Residuals(columns, present, rebuilt, totals, departure)

    def forward(self, window: Tensor, rhythmic: bool) -> Outputs[Tensor]:
        """Of the rows after the memory."""
        config, signals, columns = self.config, self.signals, _columns(self.signals, rhythmic)
        found = self.residuals(window, rhythmic, self._clock_changes())
        inverse_limit = self.inverse_limit[..., :columns]
        latest = found.values[config.lead_in :]
        normalised = latest * by_side((latest > 0).float(), inverse_limit[:, 0])
        averages = lasting(
            found.values,
            found.totals,
            config,
            reach=self.reach[:columns],
            inverse_size=self.inverse_size[:columns],
            inverse_limit=inverse_limit[:, 1:],
            widening=self.widening,
        )
        by_column = torch.maximum(normalised.abs(), averages)
        by_signal = _by_signal(by_column.reshape(-1, _columns(1, rhythmic), signals))
        if found.departure is not None:  # an explanation needs the signal's own units
            departure = (found.departure * found.present)[config.lead_in :]
            latest = torch.cat([latest[:, : RHYTHM * signals], departure], 1)
        score, rebuilt = self._combined(by_signal), found.rebuilt[config.lead_in :]
        return Outputs(score, by_signal.argmax(1), by_column, normalised, latest, rebuilt)

    def alone(self, residuals: Tensor) -> Tensor:
        """How strange each row is, with no past. Experts are compared by it.

        Limits that bursts have widened would let one claim the faults of another.
        """
        residuals = residuals[:, : CHANGE * self.signals]
        sizes = residuals.abs() * by_side((residuals > 0).float(), self.inverse_calm)
        return self._combined(_by_signal(sizes.reshape(-1, CHANGE, self.signals)))

    def apart(self, values: Tensor) -> Tensor:
        """The same, of rows that stand alone."""
        scaled, missing = self.standardise(values)
        relation, _ = self._relation(scaled, 1 - missing)
        return self.alone(self._beyond_doubt(torch.cat([scaled, relation], 1), scaled))

    def _clock_changes(self) -> list[Tensor]:
        """In minutes. The limits are set without them, so that they hold on either clock."""
        if not self.config.clock_change:
            return []
        shift = torch.tensor(self.config.clock_change / MINUTE)
        if self.cycle:
            shift = shift * ~self.cycle.is_fitted
        return [-shift, shift]

    def _rebuild(self, known: Tensor, missing: Tensor) -> Tensor:
        rebuilt: Tensor = self.vae.decoder(self.vae.encode(torch.cat([known, missing], -1)).mean)
        return rebuilt

    def _beyond_doubt(self, columns: Tensor, level: Tensor) -> Tensor:
        """Less what could be due to inputs that are outside their known range."""
        if not self.inputs:
            return columns
        doubt = (level - within(level, self.low, self.high))[:, self.inputs].abs() @ self.to_doubt
        doubt = doubt.repeat(1, int(columns.shape[1]) // self.signals)
        return columns - within(columns, -doubt, doubt)

    def _relation(self, level: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """As `relate`, but a signal that strays in its harmless direction makes no other wrong."""
        relation, rebuilt = self.relate(level, present)
        direction = self.sides[0] - self.sides[1]
        if not direction.any() or self.signals - len(self.inputs) < 2:
            return relation, rebuilt
        size = relation * self.inverse_noise
        is_harmless = -direction * size >= size.abs().amax(1, keepdim=True)
        rest = present * (1 - is_harmless.float())
        return torch.where(is_harmless, relation, self.relate(level * rest, rest)[0]), rebuilt

    def _combined(self, by_signal: Tensor) -> Tensor:
        """The signal that is furthest astray, with what the others that are well astray add."""
        notable, worst = self.config.notable, by_signal.amax(1)
        excess: Tensor = torch.linalg.vector_norm((by_signal - notable).relu(), dim=1)
        return torch.minimum(worst, torch.tensor(notable)) + excess


def _by_signal(sizes: Tensor) -> Tensor:
    """The largest of each signal's residuals, from (rows, residuals, signals).

    One wrong sensor breaks every relation that leans on it, so only the worst relation counts.
    """
    level, relation, *others = sizes.unbind(1)
    is_worst = relation >= relation.amax(1, keepdim=True)
    return reduce(torch.maximum, [level, relation * is_worst.float(), *others])


def _columns(signals: int, rhythmic: bool) -> int:
    return (len(RESIDUALS) if rhythmic else RHYTHM) * signals


def _known(values: Tensor) -> tuple[Tensor, Tensor]:
    """The values, made finite and zero where missing; and 1 where they are not missing."""
    is_present = values == values  # onnxruntime's IsNaN is ten times as slow
    return torch.where(is_present, values, 0.0).clamp(-_FAR, _FAR), is_present.float()
