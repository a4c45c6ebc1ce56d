"""Fitting one expert to a series, with every tolerance taken from rows that it did not see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_server.learn.progress import Advance, Progress
from wheeltap_server.learn.signals import levels
from wheeltap_server.learn.signals.expert import LONG, Expert
from wheeltap_server.learn.signals.folds import FOLDS, fit_folds
from wheeltap_server.learn.signals.series import Series
from wheeltap_server.learn.signals.sweep import strengths
from wheeltap_server.learn.signals.threshold import Threshold, threshold_of
from wheeltap_server.learn.signals.tolerances import set_tolerances

_SAMPLE_CELLS = 1_500_000  # that everything but the threshold is fitted to
_SCREENED_ROWS = 6000  # that the bounds of wild values are taken from
_TYPICAL, _DULL = 3.0, 5.0  # tolerances: that usual rows stay under, and of a high threshold
_HEADROOM = 7.0  # times its own highest strength, at which a column alarms whatever the others did


class Fitted(NamedTuple):
    expert: Expert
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
    return Fitted(experts[-1], wild_cells, len(outliers), threshold.value)


def _calibrate(
    experts: Sequence[Expert], series: Series, constant: Tensor, spec: SignalSpec
) -> Threshold:
    sample = torch.from_numpy(series.thinned(_SAMPLE_CELLS).inputs)
    set_tolerances(experts, sample, constant.float())
    return _set_threshold(experts, series, spec.budget / spec.grid.period)


def _blank_wild_values(series: Series) -> int:
    values = torch.from_numpy(series.values)
    low, high = levels.wild_bounds(values[:: 1 + len(values) // _SCREENED_ROWS])
    wild = (values < low) | (values > high)
    values[wild] = torch.nan
    return int(wild.sum())


def _set_threshold(experts: Sequence[Expert], series: Series, budget_rows: float) -> Threshold:
    """Averages limit spikes to the threshold, so a first estimate of it is refined once."""
    applied = 1.0
    for part in (series.thinned(_SAMPLE_CELLS), series):
        inputs = torch.from_numpy(part.inputs)
        unseen, unseen_peaks = strengths(experts[:FOLDS], inputs)
        # The final VAE may have a weak spot that no fold has.
        own, own_peaks = strengths(experts[FOLDS:], inputs)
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
    experts[-1].typical.fill_(max(_TYPICAL / applied, 1 / _HEADROOM) if applied > _DULL else 0)
    return threshold
