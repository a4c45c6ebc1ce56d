"""What can be said of each signal alone: its range, its daily cycle, and how far it wanders."""

import torch
from torch import Tensor

from wheeltap_proto.times import DAY, HOUR
from wheeltap_server.learn.signals.expert import CALENDAR, Expert, calendar

_WILD_SHARE, _WILD_SPANS = 0.01, 20  # a value this many usual ranges outside is no reading
_CONSTANT_SHARE, _CONSTANT_ZERO = 0.002, 0.01  # the scale of a signal that never changed
_JITTER = 1e-9  # of a value; less than this is rounding, not change
_FEWEST_READINGS = 10  # of a signal, for it to be watched
_MOST_SPREADS = 6.0
_MARGIN = 0.1  # spreads that the VAE may be asked beyond what it saw

_FEWEST_DAYS, _FEWEST_DAYS_FOR_WEEKENDS = 5, 14
_LONGEST_PERIOD = 2 * HOUR
_CYCLE_SHARE = 0.6  # of a signal's variance that the time must explain

_BLOCKS = 12
_WANDER, _WANDER_POWER = 60.0, 4  # how far, and how steeply, the allowance grows


def wild_bounds(values: Tensor) -> tuple[Tensor, Tensor]:
    """Outside these lie values such as -9999, which would swamp a signal's scale."""
    low, high = values.nanquantile(torch.tensor([_WILD_SHARE, 1 - _WILD_SHARE]), dim=0)
    reach = torch.where(high > low, _WILD_SPANS * (high - low), torch.inf)
    return low - reach, high + reach


def mean_square(values: Tensor) -> Tensor:
    """Of each column, over the rows that have it."""
    return values.square().nanmean(0).nan_to_num()


def set_scale(expert: Expert, values: Tensor, origin: Tensor) -> Tensor:
    """Returns which signals are constant."""
    centre = values.double().nanmean(0).nan_to_num()
    spread, size = mean_square(values - centre).sqrt(), (centre + origin).abs()
    constant = spread <= _JITTER * size
    flat_scale = torch.where(size > 0, (_CONSTANT_SHARE * size).clamp_max(1e30), _CONSTANT_ZERO)
    expert.centre.copy_(centre)
    expert.scale.copy_(torch.where(constant, flat_scale, spread))
    is_known = values.isfinite().sum(0) >= _FEWEST_READINGS
    expert.inverse_scale.copy_(torch.where(is_known, 1 / expert.scale, torch.nan))
    scaled, _ = expert.standardise(values)
    expert.low.copy_((scaled.amin(0) - _MARGIN).clamp_min(-_MOST_SPREADS))
    expert.high.copy_((scaled.amax(0) + _MARGIN).clamp_max(_MOST_SPREADS))
    return constant


def set_cycle(expert: Expert, inputs: Tensor, days: float, period: int) -> None:
    if days < _FEWEST_DAYS or period > _LONGEST_PERIOD:
        return
    scaled, missing = expert.standardise(inputs[:, :-1])
    has_value = missing.amin(1) == 0
    waves, scaled = calendar(inputs[has_value, -1:]).double(), scaled[has_value].double()
    if days < _FEWEST_DAYS_FOR_WEEKENDS:
        waves[:, CALENDAR // 2 :] = 0
    ridge = 1e-3 * len(waves) * torch.eye(CALENDAR)
    cycle = torch.linalg.solve(waves.T @ waves + ridge, waves.T @ scaled)
    is_explained = mean_square(scaled - waves @ cycle) < (1 - _CYCLE_SHARE) * mean_square(scaled)
    expert.cycle.copy_(cycle * is_explained)


def days_of(rows: int, period: int) -> float:
    return rows * period / DAY


def wander_of(values: Tensor) -> Tensor:
    """The variance to allow for where each column may yet go.

    A signal that differs from one long block of time to the next, more than within them, has not
    shown its range. The allowance is next to nothing for one that keeps coming back.
    """
    values = values - values.nanmean(0)
    between = mean_square(torch.stack([part.nanmean(0) for part in values.tensor_split(_BLOCKS)]))
    share = (between / (mean_square(values) + 1e-12)).clamp_max(0.99)
    return _WANDER * between * share**_WANDER_POWER / (1 - share) ** 2
