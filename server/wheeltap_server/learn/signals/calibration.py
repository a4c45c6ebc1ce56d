"""Fitting one expert to a series, with every tolerance taken from rows that it did not see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_server.learn.progress import Advance, Progress
from wheeltap_server.learn.signals import levels
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.folds import fit_folds
from wheeltap_server.learn.signals.series import Series
from wheeltap_server.learn.signals.sweep import raw_scores
from wheeltap_server.learn.signals.threshold import Threshold, threshold_of
from wheeltap_server.learn.signals.tolerances import set_tolerances

_SAMPLE_CELLS = 1_500_000  # that everything but the threshold is fitted to
_SCREENED_ROWS = 6000  # that the bounds of wild values are taken from


class Fitted(NamedTuple):
    expert: Expert
    wild_values: int
    bad_stretches: int
    threshold: float  # in tolerances


@torch.no_grad()
def fit_expert(
    series: Series, spec: SignalSpec, config: SignalConfig, progress: Progress, device: torch.device
) -> Fitted:
    """Wild values and bad stretches are blanked in the series itself."""
    wild_values = _blank_wild_values(series, config)
    sample = torch.from_numpy(series.thinned(_SAMPLE_CELLS).inputs)
    blank = Expert(len(spec.names), config)
    constant = levels.set_scale(blank, sample[:, :-1], torch.tensor(spec.origin))
    levels.set_cycle(blank, sample, series.rows, spec.grid.period)
    with torch.enable_grad():
        experts = fit_folds(blank, sample[:, :-1], f"learning {series.name}", progress, device)
    progress(Advance("calibrating", 0, {}))
    threshold = _calibrate(experts, series, constant, spec)
    if outliers := threshold.outliers:  # they widened the tolerances too
        for row in outliers:
            series.values[max(0, row - config.windows[-1]) : row + config.windows[-1]] = np.nan
        threshold = _calibrate(experts, series, constant, spec)
    progress(Advance("calibrating", 1, {}))
    return Fitted(experts[-1], wild_values, len(outliers), threshold.value)


def _calibrate(
    experts: Sequence[Expert], series: Series, constant: Tensor, spec: SignalSpec
) -> Threshold:
    sample = torch.from_numpy(series.thinned(_SAMPLE_CELLS).inputs)
    set_tolerances(experts, sample, constant.float())
    return _set_threshold(experts, series, spec)


def _blank_wild_values(series: Series, config: SignalConfig) -> int:
    values = torch.from_numpy(series.values)
    low, high = levels.wild_bounds(values[:: 1 + len(values) // _SCREENED_ROWS], config)
    wild = (values < low) | (values > high)
    values[wild] = torch.nan
    return int(wild.sum())


def _set_threshold(experts: Sequence[Expert], series: Series, spec: SignalSpec) -> Threshold:
    """Averages limit spikes to the threshold, so a first estimate of it is refined once."""
    applied, final, config = 1.0, experts[-1], experts[-1].config
    for part in (series.thinned(_SAMPLE_CELLS), series):
        inputs = torch.from_numpy(part.inputs)
        unseen, unseen_peaks = raw_scores(experts[:-1], inputs)
        # The final VAE may have a weak spot that no fold has.
        own, own_peaks = raw_scores([final], inputs)
        raw_score = applied * torch.maximum(unseen, own)
        peaks = applied * torch.maximum(unseen_peaks, own_peaks)
        threshold = threshold_of(raw_score.numpy(), part.rows, spec, config)
        for expert in experts:
            expert.inverse_tolerance.mul_(applied / threshold.value)
            expert.notable.mul_(applied / threshold.value)
        applied = threshold.value
    # A few signals' bursts can raise the threshold far. That must not blind it to the calm ones.
    relief = (applied / (config.headroom * peaks.clamp_min(1))).clamp_min(1)
    final.inverse_tolerance.mul_(relief)
    final.weights.div_(relief)
    typical = max(config.typical / applied, 1 / config.headroom)
    final.typical.fill_(typical if applied > config.inflated else 0)
    return threshold
