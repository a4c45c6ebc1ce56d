"""The verdict on an update of a model of signals: what it keeps, accepts and still catches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.scorer import RUNNERS_UP, WELCOME
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Samples, Times
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.manifest import Verdict
from wheeltap_proto.model import Model
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.expert import BASELINES, CHANGE, VIEWS, Expert
from wheeltap_server.learn.signals.panel import Panel
from wheeltap_server.learn.signals.router import replayed
from wheeltap_server.learn.verdict import CAUGHT, FALSE_ALARMS, Trial, verdict_of

_GENERATED_ROWS = 1000  # of each expert
_SMALLEST_FAULT, _LARGEST_FAULT = 2.0, 30.0  # times the offset that just alarms
_MOST_ROWS = 200_000  # of a dataset, to judge by

_MORE_ALARMS = 0.05
_STILL_ALARMING = 0.1  # of the rows just learned
_BLINDER = 0.25
_LOST_FAULT = 0.5  # of what was flagged in an excerpt


class RealRows(NamedTuple):
    regime: str
    learned: Sequence[Dataset]
    checks: Sequence[Dataset]
    faults: Sequence[Dataset]
    normal: str | None


def judge(old: Model, new: Model, real: RealRows) -> Verdict:
    return verdict_of([*_real_trials(old, new, real), *_generated_trials(old, new)])


def _real_trials(old: Model, new: Model, real: RealRows) -> Iterator[Trial]:
    for group in (real.learned, real.checks, real.faults):
        for dataset in group:
            samples = cast(Samples, dataset.readings).take(slice(_MOST_ROWS))
            alarms = np.array([_alarms(model, samples) for model in (old, new)])
            normal = dataset.is_normal(real.normal)[:_MOST_ROWS]
            if group is real.faults and dataset.labels is None:
                normal = ~alarms[0] if alarms[0].any() else ~normal
            if normal.any() and group is not real.faults:
                before, after = alarms[:, normal].mean(1)
                is_new = group is real.learned
                limit = _STILL_ALARMING if is_new else before + _MORE_ALARMS
                name = real.regime if is_new else dataset.name
                yield Trial(name, FALSE_ALARMS, "real", before, after, limit)
            if not normal.all():
                before, after = alarms[:, ~normal].mean(1)
                yield Trial(dataset.name, CAUGHT, "real", before, after, _LOST_FAULT * before)


def _alarms(model: Model, samples: Samples) -> Mask:
    """For each sample, whether an agent would be in a process incident by then."""
    detector = open_detector(model, AssetConfig(name="trial"))
    parts = [part.scores for part in (detector.feed(samples), detector.finish()) if part.scores]
    times = np.concatenate([samples.times[:0], *(cast(Times, part.times) for part in parts)])
    anomaly = np.concatenate([[False], *(part.anomaly for part in parts)])
    return anomaly[np.searchsorted(times, samples.times, "right")]


@torch.no_grad()
def _generated_trials(old: Model, new: Model) -> Iterator[Trial]:
    """Replayed rows of each old regime, as they are and with one sensor off."""
    panels = Panel.of(old), Panel.of(new)
    regimes = [known.regime for known in SignalSpec.of(old.manifest).experts]
    for regime in dict.fromkeys(regimes):
        experts = [e for e, name in zip(panels[0].experts, regimes, strict=True) if name == regime]
        healthy = [replayed(expert, _GENERATED_ROWS) for expert in experts]
        faulty = [rows + _offsets(expert) for rows, expert in zip(healthy, experts, strict=True)]
        before, after = (_flagged(panel, torch.cat(healthy)) for panel in panels)
        yield Trial(regime, FALSE_ALARMS, "generated", before, after, before + _MORE_ALARMS)
        before, after = (_flagged(panel, torch.cat(faulty)) for panel in panels)
        # A new regime may rightly claim one direction of one signal.
        room = _BLINDER + 1 / (2 * experts[0].signals)
        yield Trial(regime, CAUGHT, "generated", before, after, before - room)


def _offsets(expert: Expert) -> Tensor:
    sharpness = expert.sharpness.reshape(len(VIEWS), -1)[:CHANGE].amax(0)
    chosen = torch.randint(expert.signals, (_GENERATED_ROWS, 1)) == torch.arange(expert.signals)
    signs = torch.randn(_GENERATED_ROWS, 1).sign()
    sizes = torch.from_numpy(
        np.geomspace(_SMALLEST_FAULT, _LARGEST_FAULT, _GENERATED_ROWS, dtype=np.float32)
    )
    return chosen * signs * sizes[:, None] * expert.scale / sharpness.clamp_min(1e-6)


def _flagged(panel: Panel, values: Tensor) -> float:
    """The share of rows that alarm, each alone. As on an agent, the runners-up are offered them."""
    logits = panel.router(values) if panel.router else torch.zeros(len(values), 1)
    choices = logits.argsort(1, descending=True)[:, :RUNNERS_UP]
    strengths = torch.empty(choices.shape)
    for index in choices.unique().tolist():
        is_asked = choices == index
        strengths[is_asked] = _strength_apart(panel.experts[index], values[is_asked.any(1)])
    return float(((strengths[:, 0] > 1) & (strengths.amin(1) >= WELCOME)).float().mean())


def _strength_apart(expert: Expert, values: Tensor) -> Tensor:
    """Of rows that have no past and no time of day."""
    deviation = expert.views(functional.pad(values, (0, 1, BASELINES, 0)), daily=False).deviation
    deviation[:, : expert.signals] *= ~expert.cycle.any(0)
    return expert.alone(deviation * expert.sharpness)
