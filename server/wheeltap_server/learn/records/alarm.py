"""From a network's raw output to a score that alarms at 1, within a false-alarm budget."""

import math

import torch
from torch import Tensor, nn

from wheeltap_server.learn.records.config import RecordConfig

_TAIL = 0.05  # the share of normal rows whose spread sets the score's unit
_MIN_UNIT = 1.5  # nats
_STANDARD_ERRORS = 2
_TIE = 1e-2  # raw outputs this close count as equal, so that rounding never decides an alarm


class Alarm(nn.Module):
    """Past the threshold, each further point of score makes a normal row about e times rarer."""

    def __init__(self) -> None:
        super().__init__()
        self.threshold = nn.Buffer(torch.zeros(()))
        self.unit = nn.Buffer(torch.ones(()))

    def forward(self, raw: Tensor) -> Tensor:
        excess = (raw - self.threshold) / self.unit
        return excess.relu() + 1 / (1 + (-excess).relu())

    def calibrate(self, normal: Tensor, share: float) -> None:
        """Flag about this share of further rows like these held-out ones."""
        ranked = normal.sort(descending=True).values
        tail = ranked[: math.ceil(_TAIL * len(ranked)) + 1]
        # The median of an exponential tail is its mean times ln 2, and no outlier moves it.
        self.unit.fill_(max(float(tail.median() - tail[-1]) / math.log(2), _MIN_UNIT))
        # A further row exceeds the k-th highest of n with the chance k / (n + 1). Where even the
        # highest is too low, the tail is followed on beyond it.
        rank = share * (len(ranked) + 1)
        beyond = max(-math.log(rank), 0.0) * float(self.unit)
        self.threshold.fill_(float(ranked[max(round(rank), 1) - 1]) + beyond + _TIE)


def safe_budget(rows: int, config: RecordConfig) -> float:
    """The share to aim at with this many held-out rows: low enough to stay within the budget."""
    return max(config.budget - config.caution * math.sqrt(config.budget / rows), config.budget / 2)


def is_within_budget(flags: Tensor, config: RecordConfig) -> bool:
    """Whether chance may well have flagged so many of these normal rows."""
    expected = config.budget * len(flags)
    return int(flags.sum()) <= expected + _STANDARD_ERRORS * math.sqrt(expected)
