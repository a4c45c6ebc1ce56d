"""Fitting one expert to a series, with every tolerance taken from rows that it did not see."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wheeltap_edge.detect.signal_features import absent
from wheeltap_proto.signal_spec import SignalSpec
from wheeltap_server.learn.progress import Advance, Progress
from wheeltap_server.learn.signals import levels, relations
from wheeltap_server.learn.signals.expert import (
    CHANGE,
    LEVEL,
    LONG,
    MEMORY,
    RELATION,
    WINDOWS,
    Expert,
    Uses,
    window_sums,
)
from wheeltap_server.learn.signals.folds import FOLDS, fit_folds, fold_of
from wheeltap_server.learn.signals.series import Series
from wheeltap_server.learn.signals.threshold import Threshold, threshold_of

_SAMPLE_CELLS = 1_500_000  # that everything but the threshold is fitted to
_CHUNK_CELLS = 1 << 16
_QUANTILE, _QUANTILE_ROWS = 0.995, 6000
_SPREADS = 3.5  # a tolerance is at least this many, as a short history has no quantile
_MOST_WEIGHT = 0.6  # of one row in a sum; more would let a lone spike alarm
_CHANCE = 0.3  # of a signal's variance, left unexplained
_FLOOR = 2e-3  # of a signal's variance
_SHARPER = 2.0  # than the other views, for a signal's change to be watched
_TRUST_IN_CHANGE = 0.65  # a signal that has not shown its range has not shown its pace either


class Fitted(NamedTuple):
    expert: Expert
    constant: Tensor  # for each signal
    wild_cells: int
    bad_stretches: int


@torch.no_grad()
def fit_expert(
    series: Series, spec: SignalSpec, progress: Progress, device: torch.device
) -> Fitted:
    """Wild values and bad stretches are blanked in the series itself."""
    wild_cells = _blank_wild_values(series)
    sample = torch.from_numpy(series.thinned(_SAMPLE_CELLS).inputs)
    blank = Expert(len(spec.names))
    constant = levels.set_scale(blank, sample[:, :-1], torch.tensor(spec.origin))
    days = levels.days_of(series.rows, spec.grid.period)
    levels.set_cycle(blank, sample, days, spec.grid.period)
    with torch.enable_grad():
        experts = fit_folds(blank, sample[:, :-1], f"learning {series.name}", progress, device)
    progress(Advance("calibrating", 0, {}))
    outliers = _calibrate(experts, series, constant, spec).outliers
    if outliers:  # they widened the tolerances too
        for row in outliers:
            series.values[max(0, row - LONG) : row + LONG] = np.nan
        _calibrate(experts, series, constant, spec)
    progress(Advance("calibrating", 1, {}))
    return Fitted(experts[-1], constant, wild_cells, len(outliers))


def _calibrate(
    experts: Sequence[Expert], series: Series, constant: Tensor, spec: SignalSpec
) -> Threshold:
    sample = torch.from_numpy(series.thinned(_SAMPLE_CELLS).inputs)
    _set_tolerances(experts, sample, constant.float())
    return _set_threshold(experts, series, spec.budget / spec.grid.period)


def _blank_wild_values(series: Series) -> int:
    values = torch.from_numpy(series.values)
    low, high = levels.wild_bounds(values[:: 1 + len(values) // _QUANTILE_ROWS])
    wild = (values < low) | (values > high)
    values[wild] = torch.nan
    return int(wild.sum())


def _set_tolerances(experts: Sequence[Expert], sample: Tensor, constant: Tensor) -> None:
    final, uses = experts[-1], Uses(daily=experts[-1].uses.daily)
    scaled, missing = final.standardise(sample[:, :-1])
    has_value = missing.amin(1) == 0
    level = _deviations([final], sample, uses._replace(change=False))[:, LEVEL]
    wander = levels.wander_of(level)
    free = torch.minimum(wander, relations.own_wander(scaled, missing)) + constant
    for fold, expert in enumerate(experts):
        seen = has_value & (fold_of(len(sample)) != fold)
        relations.set_relations(expert, scaled[seen], missing[seen], free)

    unseen = _deviations(experts[:FOLDS], sample, uses)
    drift = levels.wander_of(unseen[:, RELATION])
    rounding = relations.NOISE_FLOOR * final.to_offsets.square().sum(0)
    allowance = constant + torch.stack(
        [_FLOOR + wander, rounding + torch.minimum(wander, drift), torch.full_like(wander, _FLOOR)]
    )
    # Where the VAE all but copies a signal, the final one's residual may be unlike the folds'.
    own = _deviations([final], sample, uses)
    instant, *averages = torch.maximum(_tolerances(unseen, allowance), _tolerances(own, allowance))
    trust = _trust(unseen, averages[0]) * (missing.amin(0) == 0)
    rows = torch.tensor(WINDOWS)[:, None, None]
    gains = (instant / torch.stack(averages) / rows).clamp_max(_MOST_WEIGHT)
    for expert in experts:
        expert.wander.copy_(free.sqrt())
        expert.sharpness.copy_((trust / instant).flatten())
        expert.gains.copy_(gains.flatten(1))
        if expert is final or missing[has_value].any():
            spread = instant[RELATION] / _SPREADS
            relations.set_widening(expert, scaled[has_value], missing[has_value], spread)


def _trust(unseen: Tensor, tolerance: Tensor) -> Tensor:
    """How much each view of each signal counts: (views, signals)."""
    trust = torch.ones_like(tolerance)
    is_slow = _SHARPER * tolerance[CHANGE] < tolerance[:CHANGE].amin(0)
    trust[CHANGE] = is_slow * _TRUST_IN_CHANGE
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


def _set_threshold(experts: Sequence[Expert], series: Series, budget_rows: float) -> Threshold:
    """Averages limit spikes to the threshold, so a first estimate of it is refined once."""
    uses, applied = experts[-1].uses, 1.0
    for part in (series.thinned(_SAMPLE_CELLS), series):
        # The final VAE may have a weak spot that no fold has.
        unseen, own = (_scores(judges, part, uses) for judges in (experts[:FOLDS], experts[FOLDS:]))
        score = applied * torch.maximum(unseen, own)
        threshold = threshold_of(score.numpy(), part.rows, budget_rows)
        for expert in experts:
            expert.sharpness.mul_(applied / threshold.value)
        applied = threshold.value
    return threshold


def _scores(experts: Sequence[Expert], series: Series, uses: Uses) -> Tensor:
    windows = _windows(experts, torch.from_numpy(series.inputs), uses.memory)
    return torch.cat([expert(window, uses)[0].amax(1) for expert, window in windows])


def _deviations(experts: Sequence[Expert], inputs: Tensor, uses: Uses) -> Tensor:
    """(rows, views, signals), each expert judging its share of the rows. NaN where missing."""
    parts = []
    for expert, window in _windows(experts, inputs, uses.memory - LONG):
        deviation, _, missing = expert.views(window, uses)
        by_view = deviation.reshape(len(deviation), -1, expert.signals)
        parts.append(torch.where(missing[:, None] > 0, torch.nan, by_view))
    return torch.cat(parts)


def _windows(
    experts: Sequence[Expert], inputs: Tensor, memory: int
) -> Iterator[tuple[Expert, Tensor]]:
    """Each expert with its share of the rows, in chunks that start `memory` rows early."""
    nothing = torch.from_numpy(absent(memory, inputs.shape[1] - 1))
    chunk = max(4 * MEMORY, _CHUNK_CELLS // inputs.shape[1])
    for number, expert in enumerate(experts):
        start, stop = (-(-len(inputs) * edge // len(experts)) for edge in (number, number + 1))
        for at in range(start, stop, chunk):
            rows = inputs[max(0, at - memory) : min(stop, at + chunk)]
            yield expert, torch.cat([nothing[at:], rows])
