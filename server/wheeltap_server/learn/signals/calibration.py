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
    BASELINES,
    CHANGE,
    LEVEL,
    LONG,
    MEMORY,
    RELATION,
    WINDOWS,
    Expert,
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
_SHARPER = 2.0  # than the other views is the change of a slow signal
_TRUST_IN_CHANGE = 0.75  # a signal that has not shown its range has not shown its pace either
_NOTABLE = 1.5  # tolerances; signals that stray further support each other
_SUPPORT = 3.0
_VOICES = (
    1.0,
    0.0,
    1.35,
)  # of each view. One large fault upsets every relation, so they have none.
_HEADROOM = 7.0  # times its own highest strength, at which a column alarms whatever the others did


class Fitted(NamedTuple):
    expert: Expert
    constant: Tensor  # for each signal
    wild_cells: int
    bad_stretches: int
    threshold: float  # in tolerances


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
    threshold = _calibrate(experts, series, constant, spec)
    if outliers := threshold.outliers:  # they widened the tolerances too
        for row in outliers:
            series.values[max(0, row - LONG) : row + LONG] = np.nan
        threshold = _calibrate(experts, series, constant, spec)
    progress(Advance("calibrating", 1, {}))
    return Fitted(experts[-1], constant, wild_cells, len(outliers), threshold.value)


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
    final = experts[-1]
    scaled, missing = final.standardise(sample[:, :-1])
    has_value = missing.amin(1) == 0
    wander = levels.wander_of(_deviations([final], sample)[:, LEVEL])
    free = torch.minimum(wander, relations.own_wander(scaled, missing)) + constant
    for fold, expert in enumerate(experts):
        seen = has_value & (fold_of(len(sample)) != fold)
        relations.set_relations(expert, scaled[seen], missing[seen], free)

    unseen = _deviations(experts[:FOLDS], sample)
    drift = levels.wander_of(unseen[:, RELATION])
    rounding = relations.NOISE_FLOOR * final.to_offsets.square().sum(0)
    allowance = constant + torch.stack(
        [_FLOOR + wander, rounding + torch.minimum(wander, drift), torch.full_like(wander, _FLOOR)]
    )
    # Where the VAE all but copies a signal, the final one's residual may be unlike the folds'.
    own = _deviations([final], sample)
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


def _set_threshold(experts: Sequence[Expert], series: Series, budget_rows: float) -> Threshold:
    """Averages limit spikes to the threshold, so a first estimate of it is refined once."""
    applied = 1.0
    for part in (series.thinned(_SAMPLE_CELLS), series):
        # The final VAE may have a weak spot that no fold has.
        unseen, unseen_peaks = _strengths(experts[:FOLDS], part)
        own, own_peaks = _strengths(experts[FOLDS:], part)
        strength = applied * torch.maximum(unseen, own)
        peaks = applied * torch.maximum(unseen_peaks, own_peaks)
        threshold = threshold_of(strength.numpy(), part.rows, budget_rows)
        for expert in experts:
            expert.sharpness.mul_(applied / threshold.value)
            expert.notable.mul_(applied / threshold.value)
        applied = threshold.value
    # A few signals' bursts can raise the threshold far. That must not blind it to the calm ones.
    relief = (applied / (_HEADROOM * peaks.clamp_min(1))).clamp_min(1)
    experts[-1].sharpness.mul_(relief)
    experts[-1].voices.div_(relief)
    return threshold


def _strengths(experts: Sequence[Expert], series: Series) -> tuple[Tensor, Tensor]:
    """Of each row, and the highest of each column."""
    rows, peaks = [], torch.zeros_like(experts[0].sharpness)
    for expert, window in _windows(experts, torch.from_numpy(series.inputs), MEMORY):
        judgement = expert(window, expert.is_daily)
        rows.append(judgement.strength)
        peaks = torch.maximum(peaks, judgement.by_column.amax(0))
    return torch.cat(rows), peaks


def _deviations(experts: Sequence[Expert], inputs: Tensor) -> Tensor:
    """(rows, views, signals), each expert judging its share of the rows. NaN where missing."""
    parts = []
    for expert, window in _windows(experts, inputs, BASELINES):
        deviation, _, missing = expert.views(window, expert.is_daily)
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
