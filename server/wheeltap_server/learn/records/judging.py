"""The verdict on an update of a record model: what it keeps, accepts and still catches."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_proto.manifest import Verdict
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.records.alarm import BUDGET
from wheeltap_server.learn.records.rows import encoded, in_chunks
from wheeltap_server.learn.records.watcher import Watcher
from wheeltap_server.learn.verdict import CAUGHT, FALSE_ALARMS, Trial, verdict_of

_NORMAL_ROWS = 2000  # generated for each regime
_ATTACK_ROWS = 20_000
_FEWEST_ROWS = 50  # generated of a class, for it to be judged
_MIXED_SHARE = 0.3  # of the fields of a generated fault, taken from another record
_MORE_ALARMS = 0.02
_LESS_RECALL = 0.02
_BLINDER = 0.1  # mixed records are only roughly faults, so they are given more room
_LOST_FAULT = 0.5  # of what was flagged in an excerpt, which holds harmless records too


class Probe(NamedTuple):
    """Rows whose share of flags an update may move only so far the wrong way."""

    subject: str
    measure: str
    evidence: Literal["generated", "real"]
    values: Tensor
    room: float
    relative: bool = False


def generated_attacks(watcher: Watcher) -> list[Tensor]:
    """Replayed rows of each class, as the classifier names them. There may be few or none."""
    if watcher.attacks is None or watcher.classifier is None:
        return []
    values = watcher.attacks.generate(_ATTACK_ROWS)
    logits = in_chunks(watcher.classifier, values)[:, :-1]
    named = logits.argmax(1)
    by_class = [values[named == number] for number in range(1, logits.shape[1])]
    return [rows if len(rows) >= _FEWEST_ROWS else rows[:0] for rows in by_class]


def generated_probes(old: Watcher, spec: RecordSpec, regimes: Sequence[str]) -> Iterator[Probe]:
    faults = []
    for index, name in enumerate(regimes):
        profiles = [profile for profile in old.profiles if profile.regime == index]
        values = torch.cat([p.generate(_NORMAL_ROWS // len(profiles) + 1) for p in profiles])
        yield Probe(name, FALSE_ALARMS, "generated", values, _MORE_ALARMS)
        others = values[torch.randperm(len(values))]
        faults.append(torch.where(torch.rand_like(values) < _MIXED_SHARE, others, values))
    yield Probe("records with mixed-up fields", CAUGHT, "generated", torch.cat(faults), _BLINDER)
    for name, values in zip(spec.classes, generated_attacks(old), strict=True):
        yield Probe(name, CAUGHT, "generated", values, _LESS_RECALL)


def real_probes(
    checks: Sequence[Dataset],
    faults: Sequence[Dataset],
    spec: RecordSpec,
    normal: str | None,
    device: torch.device,
) -> Iterator[Probe]:
    for dataset in checks:
        values, quiet = encoded([dataset], spec, device), dataset.is_normal(normal)
        yield Probe(dataset.name, FALSE_ALARMS, "real", values[torch.tensor(quiet)], _MORE_ALARMS)
        yield from labelled_probes(dataset, values, normal)
    for dataset in faults:
        values = encoded([dataset], spec, device)
        faulty = (
            values if dataset.labels is None else values[~torch.tensor(dataset.is_normal(normal))]
        )
        yield Probe(dataset.name, CAUGHT, "real", faulty, _LOST_FAULT, relative=True)


def labelled_probes(dataset: Dataset, values: Tensor, normal: str | None) -> Iterator[Probe]:
    if dataset.labels is not None:
        for name in np.unique(dataset.labels[~dataset.is_normal(normal)]):
            rows = values[torch.tensor(dataset.labels == name)]
            yield Probe(f"{name} in {dataset.name}", CAUGHT, "real", rows, _LESS_RECALL)


def judge(
    old: Watcher, new: Watcher, regime: str, unseen: Tensor, probes: Sequence[Probe]
) -> Verdict:
    """`unseen` are rows of the new regime that were held out."""
    limit = BUDGET + _MORE_ALARMS + 1 / len(unseen)
    accepted = Trial(
        regime, FALSE_ALARMS, "real", _flagged(old, unseen), _flagged(new, unseen), limit
    )
    return verdict_of([accepted, *(_try(old, new, p) for p in probes if len(p.values))])


def _try(old: Watcher, new: Watcher, probe: Probe) -> Trial:
    before, after = _flagged(old, probe.values), _flagged(new, probe.values)
    # An excerpt flagged no more than normal traffic is was never caught, so it cannot be lost.
    room = max(probe.room * before, BUDGET) if probe.relative else probe.room
    limit = before + room if probe.measure == FALSE_ALARMS else before - room
    return Trial(probe.subject, probe.measure, probe.evidence, before, after, limit)


def _flagged(watcher: Watcher, values: Tensor) -> float:
    return float((watcher.scores(values) >= 1).float().mean())
