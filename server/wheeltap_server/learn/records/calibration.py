"""Setting the thresholds of a new expert, and of a new classifier, from held-out normal rows."""

from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor

from wheeltap_edge.clock.flows import EventClock
from wheeltap_edge.families.records.encoding import texts_of
from wheeltap_edge.families.records.grouping import Grouping
from wheeltap_edge.names import counted
from wheeltap_edge.readings import Records
from wheeltap_proto.traffic import UNKNOWN
from wheeltap_server.learn.records.alarm import safe_budget
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.records.rows import in_chunks

_HISTORY_ROWS = 100_000
_TIE = 1e-3


class Normal(NamedTuple):
    """The normal rows that the newest expert was made from, in their order."""

    records: Records
    values: Tensor
    held: Tensor


def calibrate(mixture: RecordMixture, normal: Normal) -> list[str]:
    """Calibrate what is new in the mixture, and return the findings.

    Where false alarms bunch on one host, the whole budget would raise incidents, so less is used.
    """
    unseen = normal.values[normal.held]
    set_thresholds = _share_budget if mixture.router is None else _overrule
    incidents: dict[float, int] = {}
    for divisor in mixture.config.tightenings:
        budget = safe_budget(len(unseen), mixture.config) / divisor
        set_thresholds(mixture, unseen, budget)
        incidents[budget] = _incidents(mixture, normal)
        if not incidents[budget]:
            break
    best = min(incidents, key=incidents.__getitem__)
    if best != budget:
        set_thresholds(mixture, unseen, best)
    flagged = mixture.flagged(unseen)
    findings = [f"Flagged {flagged:.1%} of {len(unseen):,} normal records that were held out."]
    if incidents[best]:
        findings.append(
            f"The normal records would have raised about {counted(incidents[best], 'incident')}: "
            "score them to see which, and label or allow those flows."
        )
    return findings


def _incidents(mixture: RecordMixture, normal: Normal) -> int:
    source, detection = mixture.spec.endpoints.source, mixture.spec.detection
    if source is None or normal.records.times is None:
        return 0  # the order of a mere table means nothing
    records = normal.records.take(slice(-_HISTORY_ROWS, None))
    scores = mixture.scores(normal.values[-_HISTORY_ROWS:])
    level = detection.opening_level / mixture.config.headroom
    events = Grouping(replace(detection, opening_level=level)).feed(
        EventClock().advance(records),
        texts_of(records, source),
        [UNKNOWN] * len(records),
        scores.tolist(),
    )
    return len({(group.source, group.start) for group, _ in events})


def _share_budget(mixture: RecordMixture, unseen: Tensor, budget: float) -> None:
    expert, classifier = mixture.experts[-1], mixture.classifier
    if classifier is not None:
        odds = classifier.odds(unseen)
        least, most = (share * budget for share in mixture.config.classifier_shares)
        taken = min(max(float((odds > mixture.config.doubt).float().mean()), least), most)
        classifier.alarm.calibrate(odds, taken)
        budget, unseen = budget - taken, unseen[classifier.alarm(odds) <= 1]
    expert.calibrate(unseen, budget)


def _overrule(mixture: RecordMixture, unseen: Tensor, budget: float) -> None:
    """The classifier keeps its threshold, and yields to the expert as far as it must or can."""
    expert, classifier, router = mixture.experts[-1], mixture.classifier, mixture.router
    for_classifier = 0 if classifier is None else mixture.config.update_share * budget
    expert.calibrate(unseen, budget - for_classifier)
    if classifier is None or router is None:
        return

    def leads(values: Tensor) -> Tensor:
        """Of the rows that the classifier flags and that go to the new expert, lowest first."""
        routes = in_chunks(router, values)
        named = classifier.alarm(classifier.odds(values)) > 1
        newest = routes[:, :-1].argmax(1) == len(mixture.experts) - 1
        return mixture.lead(routes)[named & newest].sort().values

    lead = 0.0
    for attacks in filter(torch.numel, mixture.generated_attacks()):
        ranked, lost = leads(attacks), int(mixture.config.safe_loss * len(attacks))
        if len(ranked) > lost:
            lead = max(lead, float(ranked[-lost - 1]))
    # Going lower than is safe for every class is the verdict's to object to.
    ranked, allowed = leads(unseen), int(for_classifier * len(unseen))
    if len(ranked) > allowed:
        lead = min(lead, float(ranked[allowed]) - _TIE)
    expert.lead.fill_(lead)
