"""From a network's raw output to a score that alarms at 1, within a false-alarm budget."""

import math

import torch
from torch import Tensor, nn

BUDGET = 0.02  # the share of normal records that may be flagged

_TAIL = 0.05  # the share of normal rows whose spread sets the score's unit
_MIN_UNIT = 1.0  # nats
_TIE = 1e-2  # raw outputs this close count as equal, so that rounding never decides an alarm


class Alarm(nn.Module):
    """Past the threshold, each further point of score makes a normal row about e times rarer."""

    threshold: Tensor
    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("threshold", torch.zeros(()))
        self.register_buffer("unit", torch.ones(()))

    def forward(self, raw: Tensor) -> Tensor:
        excess = (raw - self.threshold) / self.unit
        return excess.relu() + 1 / (1 + (-excess).relu())

    def calibrate(self, normal: Tensor, allowed: int) -> None:
        """Flag at most `allowed` of these held-out normal rows."""
        ranked = normal.sort(descending=True).values
        tail = ranked[: math.ceil(_TAIL * len(ranked)) + 1]
        # The median of an exponential tail is its mean times ln 2, and no outlier moves it.
        self.unit.fill_(max(float(tail.median() - tail[-1]) / math.log(2), _MIN_UNIT))
        # With too few rows to flag any, the tail is followed on to where the budget would be.
        unseen = max(-math.log(BUDGET * len(ranked)), 0.0) * float(self.unit)
        self.threshold.fill_(float(ranked[allowed]) + _TIE + unseen)


def allowance(rows: int) -> int:
    """How many held-out normal rows may be flagged: a standard error under the budget."""
    return max(int(BUDGET * rows - math.sqrt(BUDGET * rows)), 0)
