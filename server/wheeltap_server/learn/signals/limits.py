"""From a profile to the limits at which each residual of each signal alarms, at each time scale.

A limit is a margin over the highest peak in the history, with an allowance for drift. Each is
worked out by itself, upwards and downwards, so one bursty signal dulls no other.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from wheeltap_edge.families.signals.outputs import (
    CHANGE,
    LEVEL,
    RELATION,
    RESIDUALS,
    RHYTHM,
    SPREAD,
)
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.times import DAY
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.profile import CALM, Profile, reach_of, units

DULLER = 1.5  # times the smallest step that alarmed
NEEDS_ROOM = 0.7  # of its limit; new rows that take a signal so far may need a wider one

_WIDENING = 1.1  # at most, in one update, for any other signal
_BOUNDED = 2  # the scale at which levels are bounded: longer than most bursts
_CONSTANT = 3.5  # of a constant's spreads
_SPIKE = 0.83  # of its limit is the most that a lone spike may add to an average
_DOUBT = 4.0  # over the number of windows seen: how far their size may be understated
_TINY = 1e-6
_WEEK = 7 * DAY


def set_limits(
    expert: Expert, profile: Profile, spec: SignalSpec, most: Tensor | None = None
) -> None:
    """`most` caps them, in the signals' own units."""
    config, blocks = expert.config, profile.in_units_of(expert)
    whole = blocks.pooled()
    centre = torch.zeros_like(whole.mean[0])
    centre[SPREAD] = whole.mean[0, SPREAD]
    size = (whole.variance + (whole.mean - centre).square()).sqrt() + _TINY
    rows = float(whole.rows[0, LEVEL].max())
    history = rows * spec.grid.period
    highest = _highest(blocks, centre, size, history, config)
    growth, floor = _growth(history, blocks, config), _floor(expert)
    drift = growth * _drift(blocks, size, rows, config)

    by_window = torch.tensor(config.scales)[:, None, None] ** config.margin_by_window
    limit = config.margin * by_window * highest
    limit = torch.maximum(limit, _noise(size, rows, config, spec)).hypot(drift).hypot(floor)
    limit *= (spec.budget / _WEEK) ** config.margin_by_budget
    if most is not None:
        limit = torch.minimum(limit, most / units(expert)[0])

    reach = torch.maximum(reach_of(size[0], highest[:, 0].amax(0)), floor)
    spike = reach / _SPIKE / torch.tensor(config.windows)[:, None, None]
    spike[:, SPREAD] *= 2  # it makes two steps
    limit[:, 1:] = torch.maximum(limit[:, 1:], spike)
    bound = (config.bound * highest[:, 0, LEVEL] * growth[LEVEL]).hypot(floor[LEVEL])
    limit[:, _BOUNDED, LEVEL] = torch.minimum(limit[:, _BOUNDED, LEVEL], bound)
    up, down = limit[:, 0, LEVEL]
    reach[LEVEL] = torch.maximum(up, down)

    expert.usual_step.add_(centre[SPREAD])
    expert.sound.copy_(torch.stack([up - down, up + down]) / 2)
    expert.reach.copy_(reach.flatten())
    expert.inverse_size.copy_(1 / torch.maximum(size[0], floor / CALM).flatten())
    is_watched = _watched(expert, rows) & (whole.rows > 0)
    expert.inverse_limit.copy_((is_watched / limit).flatten(2))
    calm = torch.minimum((CALM * size[0]).hypot(drift).hypot(floor), limit[:, 0])
    expert.inverse_calm.copy_((is_watched[:, 0] / calm)[:, :CHANGE].flatten(1))


def raise_limits(expert: Expert, factor: float) -> None:
    """All but those that bound the levels, which no history can have passed."""
    bounds = expert.inverse_limit[:, _BOUNDED, : expert.signals]
    kept = bounds.clone()
    expert.widen(factor)
    bounds.copy_(kept)


def widest_limits(old: Expert, peaks: Tensor) -> Tensor:
    """How far an update may widen an expert's limits. `peaks` are the new rows', by signal."""
    return (old.limits * units(old)[0] * _WIDENING).masked_fill(peaks >= NEEDS_ROOM, torch.inf)


def keep_sharp(expert: Expert, widest: Tensor) -> None:
    """The check on held-out time raises every limit. Those with a cap stop short of DULLER."""
    most = widest / units(expert)[0] * (0.99 * DULLER / _WIDENING)
    is_watched = expert.inverse_limit > 0
    expert.inverse_limit.clamp_(min=is_watched / most.flatten(2))


def block_peaks(expert: Expert, profile: Profile) -> Tensor:
    """The highest normalised residual in each block."""
    blocks = profile.in_units_of(expert)
    sizes = torch.stack([blocks.high, -blocks.low], 1) / expert.limits
    return sizes.masked_fill(blocks.rows[:, None] == 0, 0).flatten(1).amax(1)


def smallest_alarms(expert: Expert) -> tuple[Tensor, Tensor]:
    """In each signal's own units: the step that alarms within a few rows, and the slow shift.

    Each holds for a rise and a fall alike, where both are faults.
    """
    limits = expert.limits * expert.scale
    step = limits[:, :2, [LEVEL, RELATION, CHANGE, RHYTHM]].amin((1, 2))
    shift = limits[:, :, [LEVEL, RELATION, RHYTHM]].amin((1, 2))
    sizes = torch.stack([step, shift]).nan_to_num(posinf=0).amax(1)
    step, shift = sizes.masked_fill(sizes == 0, torch.inf)
    return step, shift


def sensitivity_of(
    experts: Iterable[Expert], names: Sequence[str]
) -> dict[str, tuple[float, float]]:
    """Each signal's smallest alarms, by the least sensitive of the experts that watch it."""
    sizes = torch.stack([torch.stack(smallest_alarms(expert)) for expert in experts])
    largest = sizes.nan_to_num(0, 0).amax(0).T.tolist()
    return {name: (step, shift) for name, (step, shift) in zip(names, largest, strict=True) if step}


def _highest(
    blocks: Profile, centre: Tensor, size: Tensor, history: float, config: SignalConfig
) -> Tensor:
    """The peaks upwards and downwards."""
    peaks = torch.stack([blocks.high - centre, centre - blocks.low], 1)
    ranked = peaks.masked_fill(blocks.rows[:, None] == 0, 0).sort(0, descending=True).values
    highest, passed_over = ranked[0], min(int(history / config.lapse), len(ranked) // 2)
    highest[:, :, RELATION] = ranked[passed_over, :, :, RELATION]
    return highest.amax(0).lerp(torch.maximum(highest, size), config.own_side)


def _noise(size: Tensor, rows: float, config: SignalConfig, spec: SignalSpec) -> Tensor:
    """About the largest of a week's draws of normal noise, which a short history has not shown."""
    spreads = math.sqrt(2 * math.log(size.numel() * (1 + _WEEK / spec.grid.period)))
    doubt = 1 + _DOUBT * torch.tensor(config.scales)[:, None, None] / rows
    return spreads * doubt * config.noise * size


def _growth(history: float, blocks: Profile, config: SignalConfig) -> Tensor:
    """Of each residual's drift. A VAE is retrained on every lesson, so its own was seen for one."""
    seen = torch.full((len(RESIDUALS), 1), history)
    seen[RELATION] *= config.blocks / len(blocks.rows)
    return (1 + config.horizon / seen).sqrt().clamp_max(config.most_growth)


def _drift(blocks: Profile, size: Tensor, rows: float, config: SignalConfig) -> Tensor:
    """A residual whose mean differs from one block of time to the next has not shown its range.

    As in an analysis of variance, only what its noise within the blocks cannot explain counts.
    """
    # A block seldom holds whole cycles, but the means of windows that are short beside it do.
    block = rows / len(blocks.rows)
    scale = sum(config.fewest_windows * window <= block for window in config.windows)
    between = blocks._replace(variance=0 * blocks.variance).pooled().variance[scale]
    scale = min(max(scale, 1), len(config.windows) - 1)
    by_chance = (size[scale].square() - between).relu() * config.scales[scale] / block
    between = (between - config.chance * by_chance).relu()
    multiple = torch.full((len(RESIDUALS), 1), config.drift)
    multiple[RELATION] = config.relation_drift
    return multiple * between.sqrt() * between / size[0].square()


def _floor(expert: Expert) -> Tensor:
    config = expert.config
    floor = torch.full((len(RESIDUALS), expert.signals), config.floor)
    floor[RELATION] = config.rounding * expert.to_offsets.square().sum(0).sqrt() + _TINY
    return torch.where(expert.constant, _CONSTANT, floor)


def _watched(expert: Expert, rows: float) -> Tensor:
    config = expert.config
    is_watched = torch.ones_like(expert.limits[0], dtype=torch.bool)
    is_watched[-1, LEVEL + 1 :] = False
    is_watched[-2, CHANGE] = False  # its baseline has caught up by then
    is_watched[:2, SPREAD] = False  # a few steps say nothing of it
    is_watched[:, SPREAD] &= expert.sides.all(0)  # noise has no direction
    is_watched[:, RELATION] &= expert.signals > 1
    is_watched[:, RHYTHM] &= expert.rhythm.signals
    is_watched[:, CHANGE:] &= expert.explained < config.explained
    is_watched[1:][config.fewest_windows * torch.tensor(config.windows) > rows] = False
    is_watched[_BOUNDED, LEVEL] = True
    return is_watched & expert.sides.bool()[:, None, None]
