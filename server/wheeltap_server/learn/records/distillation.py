"""Retraining the classifier by replay, for lessons that it disputes: that it takes for attacks.

The original classifier learned from real rows, and is kept. Each retraining starts from a copy of
it, so errors never add up, and a lesson that is forgotten leaves no trace. The copy learns that
disputed rows are normal. On all others, it learns to answer as the original does (Hinton et al.,
2015), which loses less than their labels would: some generated rows look like another class.
"""

import math

import torch
from torch import Tensor

from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import is_within_budget
from wheeltap_server.learn.records.calibration import (
    calibrate_classifier,
    calibrate_expert,
    remember_odds,
)
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.memory import Memory
from wheeltap_server.learn.records.mixture import RecordMixture

_FEWEST_ROWS = 50  # generated of a class


def teach_classifier(
    mixture: RecordMixture, memory: Memory, values: Tensor, held: Tensor, progress: Progress
) -> None:
    """A lesson that no expert has yet. The classifier stays if it finds the rows normal."""
    if not (classifier := mixture.classifier):
        return
    original, config = mixture.original or classifier, mixture.config
    memory.is_disputed.fill_(not is_within_budget(original.flags(values), config))
    if not is_within_budget(classifier.flags(values), config):
        classifier = _retrained(mixture, [*mixture.lessons, memory], progress)
    remember_odds(memory, classifier, values[held])
    if classifier is not mixture.classifier:
        _put(mixture, classifier, [*mixture.lessons, memory])


def recall_classifier(mixture: RecordMixture, progress: Progress) -> None:
    """After a lesson was forgotten: the original, or a copy that knows those that are left."""
    mixture.classifier, mixture.original = mixture.original or mixture.classifier, None
    _calibrate_experts(mixture)
    settle_disputes(mixture, progress)


def settle_disputes(mixture: RecordMixture, progress: Progress) -> None:
    """Retrain an original classifier that disputes what the experts know, as in format 1."""
    is_disputed = any(each.is_disputed for each in (*mixture.lessons, *mixture.experts))
    if is_disputed and mixture.classifier and not mixture.original:
        _put(mixture, _retrained(mixture, mixture.lessons, progress), mixture.lessons)


def _retrained(mixture: RecordMixture, lessons: list[Memory], progress: Progress) -> Classifier:
    """On generated rows alone. Given a lesson's real ones, it would call all real rows normal."""
    original, config = mixture.original or mixture.classifier, mixture.config
    assert original
    bare = [(expert, mixture.sizes[regime]) for expert, regime in mixture.without_memories()]
    sources: list[tuple[Expert | Memory, int]] = [
        *bare,
        *((memory, memory.rows) for memory in lessons),
    ]
    repeats = dict(zip(mixture.spec.classes, (-original.prior[1:-1]).exp().tolist(), strict=True))
    attacks = [(memory, memory.rows * repeats[memory.regime]) for memory in mixture.attacks]
    taught = sum(rows for _, rows in (*sources, *attacks))
    scale = config.distilled_rows / taught
    disputes = [bool(source.is_disputed) for source, _ in sources]
    least = config.disputed_share * config.distilled_rows / max(sum(disputes), 1)

    normal = [
        source.generate(math.ceil(max(rows * scale, least * is_disputed)))
        for (source, rows), is_disputed in zip(sources, disputes, strict=True)
    ]
    attack = [memory.generate(max(round(rows * scale), _FEWEST_ROWS)) for memory, rows in attacks]
    values = torch.cat([*normal, *attack])
    source = torch.repeat_interleave(torch.tensor([len(rows) for rows in (*normal, *attack)]))
    is_disputed = torch.tensor(disputes + [False] * len(attack))[source].to(values.device)
    is_attack = (source >= len(normal)).to(values.device)
    fields = mixture.spec.fields
    return original.distilled(values, is_attack, is_disputed, round(taught), fields, progress)


def _put(mixture: RecordMixture, classifier: Classifier, lessons: list[Memory]) -> None:
    mixture.original, mixture.classifier = mixture.original or mixture.classifier, classifier
    assert mixture.original
    if lessons:
        calibrate_classifier(classifier, lessons)
    if mixture.without_memories():  # their held-out odds are unknown, so only real doubt is flagged
        least = max(float(mixture.original.alarm.threshold), mixture.config.doubt)
        classifier.alarm.threshold.clamp_(min=least)
    _calibrate_experts(mixture)


def _calibrate_experts(mixture: RecordMixture) -> None:
    for expert, memories in zip(mixture.experts, mixture.memories, strict=True):
        if memories:
            calibrate_expert(expert, memories, mixture.classifier)
