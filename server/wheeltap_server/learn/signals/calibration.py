"""Fitting one expert to a series, with every limit taken from rows that it did not see."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wheeltap_edge.families.signals.outputs import LEVEL
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.times import DAY
from wheeltap_server.learn.progress import Advance, Progress
from wheeltap_server.learn.signals import relations
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.folds import fit_folds, fold_of
from wheeltap_server.learn.signals.limits import set_limits
from wheeltap_server.learn.signals.profile import Profile
from wheeltap_server.learn.signals.scaling import set_scale
from wheeltap_server.learn.signals.series import Series
from wheeltap_server.learn.signals.sweep import raw_scores, residuals
from wheeltap_server.learn.signals.threshold import threshold_of

_SAMPLE_CELLS = 1_500_000  # that everything but the threshold is fitted to


@torch.no_grad()
def fit_expert(
    series: Series, spec: SignalSpec, config: SignalConfig, progress: Progress, device: torch.device
) -> Expert:
    sample = torch.from_numpy(series.thinned(_SAMPLE_CELLS).inputs)
    blank = Expert(len(spec.names), config)
    set_scale(blank, sample[:, :-1], torch.tensor(spec.origin, dtype=torch.float64))
    _set_rhythm(blank, sample, series.rows, spec)
    with torch.enable_grad():
        experts = fit_folds(blank, sample[:, :-1], f"learning {series.name}", progress, device)
    progress(Advance("calibrating", 0, {}))
    *unseen, final = experts
    _set_relations(experts, sample)
    # The final VAE may have a weak spot that no fold has.
    held_out, own = (Profile.of(residuals(each, sample), config) for each in (unseen, [final]))
    profile = held_out.widened(own).from_units_of(final)
    profile = profile._replace(rows=profile.rows * series.rows / _rows_of(profile))
    for expert in experts:
        set_limits(expert, profile, spec)
    score = raw_scores(unseen, torch.from_numpy(series.inputs)).numpy()
    final.inverse_limit.div_(threshold_of(score, series.rows, spec, config))
    progress(Advance("calibrating", 1, {}))
    return final


def _rows_of(profile: Profile) -> Tensor:
    return profile.rows[:, 0, LEVEL].sum(0).max().clamp_min(1)


def _set_rhythm(expert: Expert, inputs: Tensor, rows: int, spec: SignalSpec) -> None:
    config, days = expert.config, rows * spec.grid.period / DAY
    if days >= config.fewest_days and spec.grid.period <= config.longest_period:
        scaled, missing = expert.standardise(inputs[:, :-1])
        has_value = missing.amin(1) == 0
        minute, is_local = inputs[has_value, -1:], spec.timezone is not None
        expert.rhythm.fit(minute, scaled[has_value], days, config, local=is_local)


def _set_relations(experts: Sequence[Expert], sample: Tensor) -> None:
    final, config = experts[-1], experts[-1].config
    scaled, missing = final.standardise(sample[:, :-1])
    has_value, folds = missing.amin(1) == 0, fold_of(len(sample), config.folds)
    free = relations.own_drift(scaled, missing, config) + final.constant
    for fold, expert in enumerate(experts):
        seen = has_value & (folds != fold)
        expert.drift.copy_(free.sqrt())
        relations.set_relations(expert, scaled[seen], missing[seen], free)
        if expert is final or missing[has_value].any():
            relations.set_widening(expert, scaled[has_value], missing[has_value])
