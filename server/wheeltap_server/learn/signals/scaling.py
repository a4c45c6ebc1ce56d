"""What can be said of each signal alone: its centre, its spread and its range."""

import torch
from torch import Tensor

from wheeltap_server.learn.signals.expert import Expert

_JITTER = 1e-13  # of a value; less than this is the rounding of 64 bits, not change
_FEWEST_READINGS = 10  # of a signal, for it to be watched


def mean_square(values: Tensor) -> Tensor:
    """Of each column, over the rows that have it."""
    return values.square().nanmean(0).nan_to_num()


def set_scale(expert: Expert, values: Tensor, origin: Tensor) -> None:
    config, centre = expert.config, values.double().nanmean(0).nan_to_num()
    spread, size = mean_square(values - centre).sqrt(), (centre + origin).abs()
    flat_scale = (config.constant_share * size).clamp_max(1e30)
    flat_scale[size == 0] = config.constant_zero
    expert.centre.copy_(centre)
    expert.scale.copy_(torch.where(spread <= _JITTER * size, flat_scale, spread))
    is_known = values.isfinite().sum(0) >= _FEWEST_READINGS
    expert.inverse_scale.copy_(torch.where(is_known, 1 / expert.scale, torch.nan))
    scaled, _ = expert.standardise(values)
    expert.low.copy_((scaled.amin(0) - config.range_margin).clamp_min(-config.most_spreads))
    expert.high.copy_((scaled.amax(0) + config.range_margin).clamp_max(config.most_spreads))
