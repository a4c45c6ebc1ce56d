"""From a profile to the limits at which each residual of each signal alarms, at each time scale.

A limit is a margin over the highest peak in the history, with an allowance for drift. Each is
worked out by itself, so one bursty signal dulls no other.
"""

import math

import torch
from torch import Tensor

from wheeltap_edge.families.signals.outputs import CHANGE, LEVEL, RELATION, RHYTHM, SPREAD
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.times import DAY
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.profile import Profile, units

DULLER = 1.5  # times the smallest step that alarmed
NEEDS_ROOM = 0.7  # of its limit; new rows that take a signal so far may need a wider one

_WIDENING = 1.1  # at most, in one update, for any other signal
_BOUNDED = 2  # the scale at which levels are bounded: longer than most bursts
_LEAST_PEAK = 2.0  # typical residuals, as a short history has shown no tail
_CONSTANT = 3.5  # of a constant's spreads
_SPIKE = 0.83  # of its limit is the most that a lone spike may add to an average
_CALM = 6.0  # typical residuals, that usual rows stay under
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
    peaks = torch.maximum(blocks.high - centre, centre - blocks.low)
    peaks = peaks.masked_fill(blocks.rows == 0, torch.nan)
    peak = torch.maximum(peaks.nan_to_num().amax(0), _LEAST_PEAK * size)
    usual_peak = torch.maximum(peaks.nanmedian(0).values.nan_to_num(), size)

    rows = float(whole.rows[0, LEVEL].max())
    growth = math.sqrt(1 + config.horizon / (rows * spec.grid.period))
    growths = torch.tensor(config.most_growth).clamp_max(growth)[:, None]
    drift = _drift(blocks, size[0], rows, config) * growths
    floor = _floor(expert)
    limit = _margin(peak / usual_peak, config) * peak
    limit = torch.maximum(limit, _noise(size, rows, config, spec)).hypot(drift).hypot(floor)
    limit *= (spec.budget / _WEEK) ** config.margin_by_budget
    if most is not None:
        limit = torch.minimum(limit, most / units(expert)[0])

    reach = torch.maximum(torch.maximum(2 * peak[0], _CALM * size[0]), floor)
    spike = reach / _SPIKE / torch.tensor(config.windows)[:, None, None]
    spike[:, SPREAD] *= 2  # it makes two steps
    limit[1:] = torch.maximum(limit[1:], spike)
    bound = (config.bound * peak[0, LEVEL] * growths[LEVEL]).hypot(floor[LEVEL])
    limit[_BOUNDED, LEVEL] = torch.minimum(limit[_BOUNDED, LEVEL], bound)
    reach[LEVEL] = limit[0, LEVEL]

    expert.usual_step.add_(centre[SPREAD])
    expert.reach.copy_(reach.flatten())
    expert.inverse_size.copy_(1 / torch.maximum(size[0], floor / _CALM).flatten())
    is_watched = _watched(expert, rows) & (whole.rows > 0)
    expert.inverse_limit.copy_((is_watched / limit).flatten(1))
    calm = torch.minimum((_CALM * size[0]).hypot(drift).hypot(floor), limit[0])
    expert.inverse_calm.copy_((is_watched[0] / calm)[:CHANGE].flatten())


def widest_limits(old: Expert, peaks: Tensor) -> Tensor:
    """How far an update may widen an expert's limits. `peaks` are the new rows', by signal."""
    return (old.limits * units(old)[0] * _WIDENING).masked_fill(peaks >= NEEDS_ROOM, torch.inf)


def _margin(burstiness: Tensor, config: SignalConfig) -> Tensor:
    """`burstiness` is the highest peak over that of a usual block."""
    signals = burstiness.shape[-1]
    by_window = torch.tensor(config.scales)[:, None, None] ** config.margin_by_window
    plain = torch.tensor(config.margin)[:, None] * by_window * signals**config.margin_by_signals
    margin: Tensor = plain * burstiness ** (config.burstiness * math.log(signals))
    return margin


def _noise(size: Tensor, rows: float, config: SignalConfig, spec: SignalSpec) -> Tensor:
    """About the largest of a week's draws of normal noise, which a short history has not shown."""
    spreads = math.sqrt(2 * math.log(size.numel() * (1 + _WEEK / spec.grid.period)))
    doubt = 1 + _DOUBT * torch.tensor(config.scales)[:, None, None] / rows
    return spreads * doubt * torch.tensor(config.noise)[:, None] * size


def _drift(blocks: Profile, size: Tensor, rows: float, config: SignalConfig) -> Tensor:
    """A residual whose mean differs from one block of time to the next has not shown its range."""
    # A block seldom holds whole cycles, but the means of windows that are short beside it do.
    scale = sum(config.fewest_windows * window * config.blocks <= rows for window in config.windows)
    between = blocks._replace(variance=0 * blocks.variance).pooled().variance[scale]
    share = between / size.square()
    drift: Tensor = torch.tensor(config.drift)[:, None] * between.sqrt() * share**config.drift_power
    return drift


def _floor(expert: Expert) -> Tensor:
    config = expert.config
    floor = torch.full_like(expert.limits[0], config.floor)
    floor[RELATION] = config.rounding * expert.to_offsets.square().sum(0).sqrt() + _TINY
    return torch.where(expert.constant, _CONSTANT, floor)


def _watched(expert: Expert, rows: float) -> Tensor:
    config = expert.config
    is_watched = torch.ones_like(expert.limits, dtype=torch.bool)
    is_watched[-1, LEVEL + 1 :] = False
    is_watched[-2, CHANGE] = False  # its baseline has caught up by then
    is_watched[:2, SPREAD] = False  # a few steps say nothing of it
    is_watched[:, RELATION] &= expert.signals > 1
    is_watched[:, RHYTHM] &= expert.rhythm.signals
    is_watched[1:][config.fewest_windows * torch.tensor(config.windows) > rows] = False
    is_watched[_BOUNDED, LEVEL] = True
    return is_watched


def smallest_alarms(expert: Expert) -> tuple[Tensor, Tensor]:
    """In each signal's own units: the step that alarms within a few rows, and the slow shift."""
    limits = expert.limits * expert.scale
    step = limits[:2, [LEVEL, RELATION, CHANGE, RHYTHM]].amin((0, 1))
    return step, limits[:, [LEVEL, RELATION, RHYTHM]].amin((0, 1))
