"""Setting the thresholds of the classifier and of an expert, from held-out normal rows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.records.alarm import safe_budget
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.memory import Memory
from wheeltap_server.learn.records.mixture import RecordMixture

_TIE = 1e-3
_LEVEL_ROWS, _LEVEL = 1000, 0.9  # a quantile in the tail, which so many rows still give steadily


def share_budget(
    classifier: Classifier | None, unseen: Tensor, config: RecordConfig
) -> tuple[Tensor, float]:
    """Calibrate a new classifier. Gives the rows, and the share of the budget, that it leaves."""
    if classifier is None:
        return unseen, 1.0
    odds, budget = classifier.odds(unseen), safe_budget(len(unseen), config)
    least, most = config.classifier_shares
    taken = min(max(float((odds > config.doubt).float().mean()) / budget, least), most)
    classifier.alarm.calibrate(odds, taken * budget)
    return unseen[classifier.alarm(odds) <= 1], 1 - taken


def remember_scores(memory: Memory, expert: Expert, unseen: Tensor) -> None:
    memory.excess = expert.raw_scores(unseen) - _level(expert, memory)


def calibrate(expert: Expert, memories: Sequence[Memory]) -> None:
    """On the held-out rows of all its lessons, as if they had come as one.

    Those rows are gone. Their scores are taken to have moved as their generated rows' have.
    """
    scores = torch.cat([memory.excess + _level(expert, memory) for memory in memories])
    share = float(memories[0].budget_share) * safe_budget(len(scores), expert.config)
    expert.calibrate(scores, share)


def _level(expert: Expert, memory: Memory) -> Tensor:
    """Always of the same rows, so that it moves only with the expert."""
    with seeded(0):
        return expert.raw_scores(memory.generate(_LEVEL_ROWS)).quantile(_LEVEL, 0)


def overrule(mixture: RecordMixture, at: int, unseen: Tensor) -> None:
    """The classifier keeps its threshold, and yields to the expert as far as its last lesson needs.

    Going lower than is safe for every class is the verdict's to object to.
    """
    expert, memory, config = mixture.experts[at], mixture.memories[at][-1], mixture.config
    ranked = mixture.leads_of_flagged(unseen)[at]
    allowed = int(config.update_share * safe_budget(len(unseen), config) * len(unseen))
    if len(ranked) > allowed:
        memory.needed_lead.fill_(float(ranked[allowed]) - _TIE)
        expert.lead.clamp_(max=memory.needed_lead)


def report(mixture: RecordMixture, unseen: Tensor) -> str:
    flagged = mixture.flagged(unseen)
    return f"Flagged {flagged:.1%} of {len(unseen):,} normal records that were held out."
