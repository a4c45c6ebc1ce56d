"""What can be said of each signal alone: its range, its daily cycle, and how far it drifts."""

import torch
from torch import Tensor

from wheeltap_proto.times import DAY
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert, calendar

_JITTER = 1e-9  # of a value; less than this is rounding, not change
_FEWEST_READINGS = 10  # of a signal, for it to be watched
_BLOCKS = 12  # of time, between which drift is measured


def wild_bounds(values: Tensor, config: SignalConfig) -> tuple[Tensor, Tensor]:
    """Outside these lie values such as -9999, which would swamp a signal's scale."""
    low, high = values.nanquantile(torch.tensor([config.wild_share, 1 - config.wild_share]), dim=0)
    reach = torch.where(high > low, config.wild_spans * (high - low), torch.inf)
    return low - reach, high + reach


def mean_square(values: Tensor) -> Tensor:
    """Of each column, over the rows that have it."""
    return values.square().nanmean(0).nan_to_num()


def set_scale(expert: Expert, values: Tensor, origin: Tensor) -> Tensor:
    """Returns which signals are constant."""
    config, centre = expert.config, values.double().nanmean(0).nan_to_num()
    spread, size = mean_square(values - centre).sqrt(), (centre + origin).abs()
    constant = spread <= _JITTER * size
    flat_scale = (config.constant_share * size).clamp_max(1e30)
    flat_scale[size == 0] = config.constant_zero
    expert.centre.copy_(centre)
    expert.scale.copy_(torch.where(constant, flat_scale, spread))
    is_known = values.isfinite().sum(0) >= _FEWEST_READINGS
    expert.inverse_scale.copy_(torch.where(is_known, 1 / expert.scale, torch.nan))
    scaled, _ = expert.standardise(values)
    expert.low.copy_((scaled.amin(0) - config.range_margin).clamp_min(-config.most_spreads))
    expert.high.copy_((scaled.amax(0) + config.range_margin).clamp_max(config.most_spreads))
    return constant


def set_cycle(expert: Expert, inputs: Tensor, rows: int, period: int) -> None:
    config, days, count = expert.config, rows * period / DAY, len(expert.cycle)
    if days < config.fewest_days or period > config.longest_period:
        return
    scaled, missing = expert.standardise(inputs[:, :-1])
    has_value = missing.amin(1) == 0
    waves = calendar(inputs[has_value, -1:], config.harmonics).double()
    scaled = scaled[has_value].double()
    if days < config.fewest_days_for_weekends:
        waves[:, count // 2 :] = 0
    ridge = 1e-3 * len(waves) * torch.eye(count)
    cycle = torch.linalg.solve(waves.T @ waves + ridge, waves.T @ scaled)
    left = mean_square(scaled - waves @ cycle)
    expert.cycle.copy_(cycle * (left < (1 - config.cycle_share) * mean_square(scaled)))


def drift_of(values: Tensor, config: SignalConfig) -> Tensor:
    """The variance to allow for where each column may yet go.

    A signal that differs from one long block of time to the next, more than within them, has not
    shown its range. The allowance is next to nothing for one that keeps coming back.
    """
    values = values - values.nanmean(0)
    between = mean_square(torch.stack([part.nanmean(0) for part in values.tensor_split(_BLOCKS)]))
    share = (between / (mean_square(values) + 1e-12)).clamp_max(0.99)
    return config.drift * between * share**config.drift_power / (1 - share) ** 2
