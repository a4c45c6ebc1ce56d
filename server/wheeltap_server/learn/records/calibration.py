"""Setting the thresholds of a new profile, and of a new classifier, from held-out normal rows."""

from typing import NamedTuple

import torch
from torch import Tensor

from wheeltap_edge.families.records.connections import EventClock
from wheeltap_edge.families.records.encoding import texts_of
from wheeltap_edge.families.records.grouping import OPENING_LEVEL, Grouping
from wheeltap_edge.names import counted
from wheeltap_edge.readings import Records
from wheeltap_proto.traffic import UNKNOWN
from wheeltap_server.learn.records.alarm import safe_budget
from wheeltap_server.learn.records.judging import generated_attacks
from wheeltap_server.learn.records.rows import in_chunks
from wheeltap_server.learn.records.watcher import Watcher

# Of the false-alarm budget, the classifier gets the normal rows that it has doubts about, within
# these bounds. So where known attacks are plain to see, most of it is spent on unknown ones.
_CLASSIFIER_SHARES = (0.25, 0.95)
_DOUBT = -1.5  # log odds: about one chance in five of an attack
_UPDATE_SHARE = 0.75  # of a later profile's budget, which the classifier may take unchallenged
_TIGHTENINGS = (1, 3, 9)  # what the budget is divided by, in turn, until the history is quiet
_HEADROOM = 1.3  # the history was mostly trained on, so it is judged at a lower opening level
_HISTORY_ROWS = 100_000
_SAFE_LOSS = 0.005  # of a class's generated attacks, which overruling may cost unasked
_TIE = 1e-3


class Normal(NamedTuple):
    """The normal rows that the newest profile was made from, in their order."""

    records: Records
    values: Tensor
    held: Tensor
    source: str | None  # the field


def calibrate(watcher: Watcher, normal: Normal) -> list[str]:
    """Calibrate what is new in the watcher, and return the findings.

    Where false alarms bunch on one host, the whole budget would raise incidents, so less is used.
    """
    unseen = normal.values[normal.held]
    set_thresholds = _share_budget if watcher.router is None else _overrule
    incidents: dict[float, int] = {}
    for divisor in _TIGHTENINGS:
        budget = safe_budget(len(unseen)) / divisor
        set_thresholds(watcher, unseen, budget)
        incidents[budget] = _incidents(watcher, normal)
        if not incidents[budget]:
            break
    best = min(incidents, key=incidents.__getitem__)
    if best != budget:
        set_thresholds(watcher, unseen, best)
    flagged = float((watcher.scores(unseen) >= 1).float().mean())
    findings = [f"Flagged {flagged:.1%} of {len(unseen):,} normal records that were held out."]
    if incidents[best]:
        findings.append(
            f"The normal records would have raised about {counted(incidents[best], 'incident')}: "
            "score them to see which, and label or allow those flows."
        )
    return findings


def _incidents(watcher: Watcher, normal: Normal) -> int:
    if normal.source is None or normal.records.times is None:
        return 0  # the order of a mere table means nothing
    records = normal.records.take(slice(-_HISTORY_ROWS, None))
    scores = watcher.scores(normal.values[-_HISTORY_ROWS:])
    events = Grouping(OPENING_LEVEL / _HEADROOM).feed(
        EventClock().advance(records),
        texts_of(records, normal.source),
        [UNKNOWN] * len(records),
        scores.tolist(),
    )
    return len({(group.source, group.start) for group, _ in events})


def _share_budget(watcher: Watcher, unseen: Tensor, budget: float) -> None:
    profile, classifier = watcher.profiles[-1], watcher.classifier
    if classifier is not None:
        odds = classifier.odds(unseen)
        least, most = (share * budget for share in _CLASSIFIER_SHARES)
        taken = min(max(float((odds > _DOUBT).float().mean()), least), most)
        classifier.alarm.calibrate(odds, taken)
        budget, unseen = budget - taken, unseen[classifier.alarm(odds) < 1]
    profile.calibrate(unseen, budget)


def _overrule(watcher: Watcher, unseen: Tensor, budget: float) -> None:
    """The classifier keeps its threshold, and yields to the profile as far as it must or can."""
    profile, classifier, router = watcher.profiles[-1], watcher.classifier, watcher.router
    for_classifier = 0 if classifier is None else _UPDATE_SHARE * budget
    profile.calibrate(unseen, budget - for_classifier)
    if classifier is None or router is None:
        return

    def leads(values: Tensor) -> Tensor:
        """Of the rows that the classifier flags and that go to the new profile, lowest first."""
        routes = in_chunks(router, values)
        named = classifier.alarm(classifier.odds(values)) >= 1
        newest = routes[:, :-1].argmax(1) == len(watcher.profiles) - 1
        return watcher.lead(routes)[named & newest].sort().values

    lead = 0.0
    for attacks in filter(torch.numel, generated_attacks(watcher)):
        ranked, lost = leads(attacks), int(_SAFE_LOSS * len(attacks))
        if len(ranked) > lost:
            lead = max(lead, float(ranked[-lost - 1]))
    # Going lower than is safe for every class is the verdict's to object to.
    ranked, allowed = leads(unseen), int(for_classifier * len(unseen))
    if len(ranked) > allowed:
        lead = min(lead, float(ranked[allowed]) - _TIE)
    profile.lead.fill_(lead)
