"""Setting the thresholds of a new expert, and of a new classifier, from held-out normal rows."""

import torch
from torch import Tensor

from wheeltap_server.learn.records.alarm import safe_budget
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.records.rows import in_chunks

_TIE = 1e-3


def calibrate(mixture: RecordMixture, unseen: Tensor) -> str:
    """Calibrate what is new in the mixture, and return the finding."""
    set_thresholds = _share_budget if mixture.router is None else _overrule
    set_thresholds(mixture, unseen, safe_budget(len(unseen), mixture.config))
    flagged = mixture.flagged(unseen)
    return f"Flagged {flagged:.1%} of {len(unseen):,} normal records that were held out."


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
