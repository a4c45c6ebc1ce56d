"""Setting the thresholds of the classifier and of an expert, from held-out normal rows.

They are set on the rows of all lessons, as if those had come as one. The rows are gone, but each
lesson's memory has their scores, which are taken to have moved as its generated rows' have.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.records.alarm import safe_budget
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.memory import Memory

_LEVEL_ROWS, _LEVEL = 1000, 0.9  # a quantile in the tail, which so many rows still give steadily


def remember_odds(memory: Memory, classifier: Classifier, unseen: Tensor) -> None:
    memory.odds = classifier.odds(unseen) - _level(classifier.odds, memory)


def remember_scores(memory: Memory, expert: Expert, unseen: Tensor) -> None:
    memory.scores = expert.raw_scores(unseen) - _level(expert.raw_scores, memory)


def calibrate_classifier(classifier: Classifier, memories: Sequence[Memory]) -> None:
    odds = torch.cat([memory.odds + _level(classifier.odds, memory) for memory in memories])
    budget = safe_budget(len(odds), classifier.config)
    doubted = (odds > classifier.config.doubt).float().mean()
    classifier.budget_share.copy_((doubted / budget).clamp(*classifier.config.classifier_shares))
    classifier.alarm.calibrate(odds, float(classifier.budget_share) * budget)


def calibrate_expert(
    expert: Expert, memories: Sequence[Memory], classifier: Classifier | None
) -> None:
    """With the share of the budget that the classifier leaves."""
    scores = torch.cat([memory.scores + _level(expert.raw_scores, memory) for memory in memories])
    share = 1 - float(classifier.budget_share) if classifier else 1
    expert.calibrate(scores, share * safe_budget(len(scores), expert.config))


def _level(score: Callable[[Tensor], Tensor], memory: Memory) -> Tensor:
    """Always of the same rows, so that it moves only with the network."""
    with seeded(0):
        return score(memory.generate(_LEVEL_ROWS)).quantile(_LEVEL, 0)
