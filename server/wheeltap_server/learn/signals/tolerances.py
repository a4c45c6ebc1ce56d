"""How far each view of each signal strays in normal running, measured on held-out time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wheeltap_server.learn.signals import levels, relations
from wheeltap_server.learn.signals.expert import (
    CHANGE,
    LEVEL,
    LONG,
    RELATION,
    WINDOWS,
    Expert,
    window_sums,
)
from wheeltap_server.learn.signals.folds import FOLDS, fold_of
from wheeltap_server.learn.signals.sweep import deviations

_QUANTILE, _QUANTILE_ROWS = 0.995, 6000
_SPREADS = 3.5  # a tolerance is at least this many, as a short history has no quantile
_MOST_WEIGHT = 0.6  # of one row in a sum; more would let a lone spike alarm
_CHANCE = 0.3  # of a signal's variance, left unexplained
_FLOOR = 2e-3  # of a signal's variance
_SHARPER = 2.0  # a signal is slow if its change view is this much sharper than the others
_TRUST_IN_CHANGE = 0.75  # a signal that has not shown its range has not shown its pace either
_NOTABLE = 1.5  # tolerances; signals that stray further support each other
_SUPPORT = 3.0  # how much they then add
_VOICES = 1.0, 0.0, 1.35  # of each view; none for relations, since one large fault upsets them all


def set_tolerances(experts: Sequence[Expert], sample: Tensor, constant: Tensor) -> None:
    final = experts[-1]
    scaled, missing = final.standardise(sample[:, :-1])
    has_value = missing.amin(1) == 0
    wander = levels.wander_of(deviations([final], sample)[:, LEVEL])
    free = torch.minimum(wander, relations.own_wander(scaled, missing)) + constant
    for fold, expert in enumerate(experts):
        seen = has_value & (fold_of(len(sample)) != fold)
        relations.set_relations(expert, scaled[seen], missing[seen], free)

    unseen = deviations(experts[:FOLDS], sample)
    drift = levels.wander_of(unseen[:, RELATION])
    rounding = relations.NOISE_FLOOR * final.to_offsets.square().sum(0)
    allowance = constant + torch.stack(
        [_FLOOR + wander, rounding + torch.minimum(wander, drift), torch.full_like(wander, _FLOOR)]
    )
    # Where the VAE all but copies a signal, the final one's residual may be unlike the folds'.
    own = deviations([final], sample)
    instant, *averages = torch.maximum(_tolerances(unseen, allowance), _tolerances(own, allowance))
    trust = _trust(unseen, averages[0]) * (missing.amin(0) == 0)
    rows = torch.tensor(WINDOWS)[:, None, None]
    gains = (instant / torch.stack(averages) / rows).clamp_max(_MOST_WEIGHT)
    for expert in experts:
        expert.wander.copy_(free.sqrt())
        expert.sharpness.copy_((trust / instant).flatten())
        expert.voices.copy_(_SUPPORT * torch.tensor(_VOICES).repeat_interleave(expert.signals))
        expert.notable.fill_(_SUPPORT * _NOTABLE)
        expert.gains.copy_(gains.flatten(1))
        if expert is final or missing[has_value].any():
            spread = instant[RELATION] / _SPREADS
            relations.set_widening(expert, scaled[has_value], missing[has_value], spread)


def _trust(unseen: Tensor, tolerance: Tensor) -> Tensor:
    """How much each view of each signal counts: (views, signals)."""
    trust = torch.ones_like(tolerance)
    is_slow = _SHARPER * tolerance[CHANGE] < tolerance[:CHANGE].amin(0)
    trust[CHANGE] = _TRUST_IN_CHANGE
    # Slow signals seem related by chance, and such a relation explains little of unseen rows.
    unexplained = levels.mean_square(unseen[:, RELATION]) / levels.mean_square(unseen[:, LEVEL])
    trust[RELATION] = ~(is_slow & (unexplained > _CHANCE))
    return trust


def _tolerances(deviation: Tensor, allowance: Tensor) -> Tensor:
    """For a row alone and for each window: (1 + windows, views, signals)."""
    deviation, variance = deviation.flatten(1), allowance.flatten()
    instant = _tolerance(deviation, variance)
    sums = window_sums(functional.pad(deviation.nan_to_num().double(), (0, 0, LONG, 0)))
    averages = [
        _tolerance(torch.where(deviation.isnan(), torch.nan, total.float() / rows), variance)
        for total, rows in zip(sums, WINDOWS, strict=True)
    ]
    return torch.stack([instant, *averages]).reshape(-1, *allowance.shape)


def _tolerance(deviation: Tensor, allowance: Tensor) -> Tensor:
    """How far each column strays in normal running, with a variance allowed on top."""
    some = deviation[:: 1 + len(deviation) // _QUANTILE_ROWS].abs().numpy()
    counts = np.count_nonzero(some == some, axis=0)
    ranks = np.ceil(_QUANTILE * (counts - 1)).astype(int)
    tail = torch.from_numpy(np.sort(some, axis=0)[ranks, np.arange(len(ranks))]).nan_to_num()
    seen = torch.maximum(tail.square(), _SPREADS**2 * levels.mean_square(deviation))
    return (seen + _SPREADS**2 * allowance).sqrt()
