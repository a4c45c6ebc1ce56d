"""How far each residual of each signal strays in normal running, measured on held-out time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wheeltap_edge.families.signals.outputs import CHANGE, LEVEL, RELATION
from wheeltap_server.learn.signals import levels, relations
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert, window_sums
from wheeltap_server.learn.signals.folds import fold_of
from wheeltap_server.learn.signals.sweep import residuals

_QUANTILE_ROWS = 6000


def set_tolerances(experts: Sequence[Expert], sample: Tensor, constant: Tensor) -> None:
    final, config = experts[-1], experts[-1].config
    scaled, missing = final.standardise(sample[:, :-1])
    has_value = missing.amin(1) == 0
    drift = levels.drift_of(residuals([final], sample)[:, LEVEL], config)
    free = torch.minimum(drift, relations.own_drift(scaled, missing, config)) + constant
    for fold, expert in enumerate(experts):
        seen = has_value & (fold_of(len(sample), config.folds) != fold)
        relations.set_relations(expert, scaled[seen], missing[seen], free)

    unseen = residuals(experts[:-1], sample)
    relation_drift = levels.drift_of(unseen[:, RELATION], config)
    rounding = config.rounding * final.to_offsets.square().sum(0)
    relation = rounding + torch.minimum(drift, relation_drift)
    floor = torch.full_like(drift, config.floor)
    allowance = constant + torch.stack([floor + drift, relation, floor])
    # Where the VAE all but copies a signal, the final one's residual may be unlike the folds'.
    both = (_tolerances(each, allowance, config) for each in (unseen, residuals([final], sample)))
    instant, *averages = torch.maximum(*both)
    trust = _trust(unseen, averages[0], config) * (missing.amin(0) == 0)
    rows = torch.tensor(config.windows)[:, None, None]
    gains = (instant / torch.stack(averages) / rows).clamp_max(config.most_weight)
    weights = config.support * torch.tensor(config.weights).repeat_interleave(final.signals)
    for expert in experts:
        expert.drift.copy_(free.sqrt())
        expert.inverse_tolerance.copy_((trust / instant).flatten())
        expert.weights.copy_(weights)
        expert.notable.fill_(config.support * config.notable)
        expert.gains.copy_(gains.flatten(1))
        if expert is final or missing[has_value].any():
            spread = instant[RELATION] / config.spreads
            relations.set_widening(expert, scaled[has_value], missing[has_value], spread)


def _trust(unseen: Tensor, tolerance: Tensor, config: SignalConfig) -> Tensor:
    """How much each residual of each signal counts: (residuals, signals)."""
    trust = torch.ones_like(tolerance)
    is_slow = config.slow_ratio * tolerance[CHANGE] < tolerance[:CHANGE].amin(0)
    trust[CHANGE] = config.trust_in_change
    # Slow signals seem related by chance, and such a relation explains little of unseen rows.
    unexplained = levels.mean_square(unseen[:, RELATION]) / levels.mean_square(unseen[:, LEVEL])
    trust[RELATION] = ~(is_slow & (unexplained > config.chance))
    return trust


def _tolerances(residual: Tensor, allowance: Tensor, config: SignalConfig) -> Tensor:
    """For a row alone and for each window: (1 + windows, residuals, signals)."""
    residual, variance = residual.flatten(1), allowance.flatten()
    padded = functional.pad(residual.nan_to_num().double(), (0, 0, config.windows[-1], 0))
    sums = zip(window_sums(padded, config.windows), config.windows, strict=True)
    averages = [(total.float() / n).masked_fill(residual.isnan(), torch.nan) for total, n in sums]
    tolerances = [_tolerance(each, variance, config) for each in (residual, *averages)]
    return torch.stack(tolerances).reshape(-1, *allowance.shape)


def _tolerance(residual: Tensor, allowance: Tensor, config: SignalConfig) -> Tensor:
    """How far each column strays in normal running, with a variance allowed on top."""
    some = residual[:: 1 + len(residual) // _QUANTILE_ROWS].abs().numpy()
    counts = np.count_nonzero(some == some, axis=0)
    ranks = np.ceil(config.quantile * (counts - 1)).astype(int)
    tail = torch.from_numpy(np.sort(some, axis=0)[ranks, np.arange(len(ranks))]).nan_to_num()
    seen = torch.maximum(tail.square(), config.spreads**2 * levels.mean_square(residual))
    return (seen + config.spreads**2 * allowance).sqrt()
