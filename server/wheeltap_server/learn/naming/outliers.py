"""Made-up faults, from which the VLSTM learns to say `unknown`: known ones, changed in some way."""

import torch
from torch import Tensor

_MEANS = 0  # of a block's two statistics; the other is its spread
_SWAY = 0.9  # features are logarithms, so a short block of loud noise has nearly as large a mean
_LEFT = 0.2  # of a signal's part in a fault, when that is taken out


def outliers_from(known: Tensor, count: int) -> Tensor:
    """Both are features of incidents: (incidents, windows, steps, 2, residuals, signals)."""
    changes = _elsewhere, _reversed, _with_another, _with_less, _of_another_shape, _chattering

    def draw() -> Tensor:
        return known[torch.randint(len(known), (count // len(changes),))]

    return torch.cat([change(draw(), draw()) for change in changes])


def _by_signal(faults: Tensor) -> Tensor:
    """A random number for each signal of each incident."""
    return torch.rand(len(faults), 1, 1, 1, 1, faults.shape[-1])


def _elsewhere(faults: Tensor, _: Tensor) -> Tensor:
    return faults.gather(-1, _by_signal(faults).argsort(-1).expand_as(faults))


def _reversed(faults: Tensor, _: Tensor) -> Tensor:
    """In some of the signals, or all."""
    share = 0.4 + 0.6 * _by_signal(faults)[..., :1]
    is_mean = torch.arange(2)[:, None, None] == _MEANS
    return torch.where(is_mean & (_by_signal(faults) < share), -faults, faults)


def _with_another(faults: Tensor, others: Tensor) -> Tensor:
    others = _elsewhere(others, faults)
    own, theirs = (each.abs().amax((1, 2, 3, 4), keepdim=True) for each in (faults, others))
    return torch.where(theirs > own, others, faults)


def _with_less(faults: Tensor, _: Tensor) -> Tensor:
    return torch.where(_by_signal(faults) < 0.5, faults, _LEFT * faults)


def _of_another_shape(faults: Tensor, _: Tensor) -> Tensor:
    """Noise for an offset, and an offset for noise."""
    return _reversed(faults.flip(3).abs(), faults)


def _chattering(faults: Tensor, _: Tensor) -> Tensor:
    """As large, but up and down at random, so that its means have either sign."""
    means, spreads = faults.unbind(3)
    sways = _SWAY * (2 * torch.rand_like(means[..., :1, :1]) - 1)
    return torch.stack([means * sways, torch.maximum(means.abs(), spreads)], 3)
