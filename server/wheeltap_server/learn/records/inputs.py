"""A record as a classifier sees it: ramps between quantiles, and marks for single values."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wheeltap_edge.families.records.encoding import MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.records.cells import cuts, sample_of

_BINS = 16
_FEWEST_TELLING = 6  # rows that share a value, for it to be judged
_LEAST_TELLING = 10.0  # nats that knowing a value must add to its neighbours' classes
_SMOOTHING = 0.1  # rows
_ROWS_FOR_MEAN = 4000
_GAIN_PACE = 5.0  # lets the gains move faster than the weights, at one learning rate


class Inputs(nn.Module):
    """Numbers are encoded piecewise linearly (Gorishniy et al., 2022) and categories one-hot.

    A number's telling values get marks too: tools send the same sizes again and again, which
    trees can single out and ramps cannot. Each field has a learned gain, to mute useless ones.
    """

    ramp_of: Tensor  # (fields, ramps): 1 where the ramp belongs to the field
    low: Tensor
    slope: Tensor
    mean: Tensor
    mark_of: Tensor  # (fields, marks)
    marked: Tensor

    def __init__(self, fields: int, ramps: int, marks: int) -> None:
        super().__init__()
        self.width = ramps + marks
        self.register_buffer("ramp_of", torch.zeros(fields, ramps))
        for name in ("low", "slope", "mean"):
            self.register_buffer(name, torch.zeros(ramps))
        self.register_buffer("mark_of", torch.zeros(fields, marks))
        self.register_buffer("marked", torch.zeros(marks))
        self.log_gain = nn.Parameter(torch.zeros(fields))

    def forward(self, values: Tensor) -> Tensor:
        """Ramps are centred, so that a missing number reads as an average one."""
        ramps = self._ramps(values) - (values > MISSING).float() @ (self.ramp_of * self.mean)
        marks = (values @ self.mark_of == self.marked).float()
        gains = (_GAIN_PACE * self.log_gain).exp() @ torch.cat([self.ramp_of, self.mark_of], 1)
        return torch.cat([ramps, marks], 1) * gains

    def ranks(self, values: Tensor) -> Tensor:
        """Roughly the quantile of each number, and 0 for each category: (rows, fields)."""
        return self._ramps(values) @ self.ramp_of.T / self.ramp_of.sum(1).clamp(min=1)

    def _ramps(self, values: Tensor) -> Tensor:
        return ((values @ self.ramp_of - self.low) * self.slope).clamp(0, 1)

    @classmethod
    def fit(
        cls, values: Tensor, labels: Tensor, fields: Sequence[RecordField], telling: int
    ) -> Self:
        """`telling` is how many of the numbers' values may get marks."""
        rows, classes = sample_of(values), sample_of(labels)
        ramps = [(0, 0.0, 0.0)]  # it stays at zero, so that there is one even with no numbers
        marks: list[tuple[int, float]] = []
        candidates = []
        for index, (field, column) in enumerate(zip(fields, rows.T, strict=True)):
            present = column > MISSING
            marks.append((index, MISSING))
            if field.categories is not None:
                marks += [(index, category) for category in range(len(field.categories))]
            elif present.any():
                edges = cuts(column[present], _BINS).tolist()
                ramps += [(index, low, 1 / (high - low)) for low, high in pairwise(edges)]
                found = _telling_values(column[present], classes[present])
                candidates += [(nats, index, value) for nats, value in found]
        marks += [(index, value) for _, index, value in sorted(candidates, reverse=True)[:telling]]

        inputs = cls(len(fields), len(ramps), len(marks))
        owner, inputs.low, inputs.slope = map(torch.tensor, zip(*ramps, strict=True))
        inputs.ramp_of[owner, torch.arange(len(ramps))] = 1
        owner, inputs.marked = map(torch.tensor, zip(*marks, strict=True))
        inputs.mark_of[owner, torch.arange(len(marks))] = 1
        some = torch.from_numpy(rows[:: len(rows) // _ROWS_FOR_MEAN + 1])
        present_rows = (some > MISSING).float().sum(0) @ inputs.ramp_of
        inputs.mean = inputs._ramps(some).sum(0) / present_rows.clamp(min=1)
        return inputs.to(values.device)


def _telling_values(
    column: NDArray[np.float32], labels: NDArray[np.int64]
) -> list[tuple[float, float]]:
    """Values whose classes differ from those of the other values in their bin, with the nats."""
    distinct, which, rows = np.unique(column, return_inverse=True, return_counts=True)
    if len(distinct) <= _BINS:
        return []
    bins = (rows.cumsum() - rows) * _BINS // len(column)
    classes = int(labels.max()) + 1
    judged = (rows >= _FEWEST_TELLING) & (rows * _BINS < len(column))
    in_bin, own = np.zeros((_BINS, classes)), np.zeros((judged.sum() + 1, classes))
    np.add.at(in_bin, (bins[which], labels), 1)
    np.add.at(own, ((judged.cumsum() * judged)[which], labels), 1)
    own = own[1:]  # the first row gathered the values that are not judged
    others = in_bin[bins[judged]] - own + _SMOOTHING
    expected = rows[judged, None] * others / others.sum(1, keepdims=True)
    nats = (own * np.log(own.clip(1) / expected)).sum(1)
    telling = nats >= _LEAST_TELLING
    return list(zip(nats[telling].tolist(), distinct[judged][telling].tolist(), strict=True))
