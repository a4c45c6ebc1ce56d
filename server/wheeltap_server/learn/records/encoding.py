"""A record as a classifier sees it: linear pieces between quantiles, and marks for values."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wheeltap_edge.families.records.encoding import MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.records.bins import cuts, sample_of
from wheeltap_server.learn.records.config import RecordConfig

_FEWEST_TELLING = 6  # rows that share a value, for it to be judged
_LEAST_TELLING = 10.0  # nats that knowing a value must add to its neighbours' classes
_SMOOTHING = 0.1  # rows
_ROWS_FOR_MEAN = 4000


class FieldEncoding(nn.Module):
    """Numbers are encoded piecewise linearly (Gorishniy et al., 2022) and categories one-hot.

    A number's telling values get marks too: tools send the same sizes again and again, which
    trees can single out and pieces cannot. Each field has a learned gain, to mute useless ones.
    """

    def __init__(self, fields: int, pieces: int, marks: int, config: RecordConfig) -> None:
        super().__init__()
        self.width, self._gain_pace = pieces + marks, config.gain_pace
        self.piece_of = nn.Buffer(torch.zeros(fields, pieces))  # 1 where it belongs to the field
        self.low: Tensor = nn.Buffer(torch.zeros(pieces))
        self.slope: Tensor = nn.Buffer(torch.zeros(pieces))
        self.mean: Tensor = nn.Buffer(torch.zeros(pieces))
        self.mark_of = nn.Buffer(torch.zeros(fields, marks))
        self.marked: Tensor = nn.Buffer(torch.zeros(marks))
        self.log_gain = nn.Parameter(torch.zeros(fields))

    @classmethod
    def shaped_like(cls, weights: dict[str, Tensor], config: RecordConfig) -> Self:
        """Of the weights of the network that it is part of."""
        fields, pieces = weights["encoding.piece_of"].shape
        return cls(fields, pieces, len(weights["encoding.marked"]), config)

    def forward(self, values: Tensor) -> Tensor:
        """Pieces are centred, so that a missing number reads as an average one."""
        pieces = self._pieces(values) - (values > MISSING).float() @ (self.piece_of * self.mean)
        marks = (values @ self.mark_of == self.marked).float()
        owners = torch.cat([self.piece_of, self.mark_of], 1)
        gains = (self._gain_pace * self.log_gain).exp() @ owners
        return torch.cat([pieces, marks], 1) * gains

    def ranks(self, values: Tensor) -> Tensor:
        """Roughly the quantile of each number, and 0 for each category: (rows, fields)."""
        return self._pieces(values) @ self.piece_of.T / self.piece_of.sum(1).clamp(min=1)

    def _pieces(self, values: Tensor) -> Tensor:
        return ((values @ self.piece_of - self.low) * self.slope).clamp(0, 1)

    @classmethod
    def fit(
        cls,
        values: Tensor,
        fields: Sequence[RecordField],
        config: RecordConfig,
        labels: Tensor | None,
    ) -> Self:
        """With `labels`, the values of numbers that tell them apart get marks too."""
        rows, classes = sample_of(values), None if labels is None else sample_of(labels)
        pieces = [(0, 0.0, 0.0)]  # it stays at zero, so that there is one even with no numbers
        marks: list[tuple[int, float]] = []
        candidates = []
        for index, (field, column) in enumerate(zip(fields, rows.T, strict=True)):
            present = column > MISSING
            marks.append((index, MISSING))
            if field.categories is not None:
                marks += [(index, category) for category in range(len(field.categories))]
            elif present.any():
                edges = cuts(column[present], config.pieces).tolist()
                pieces += [(index, low, 1 / (high - low)) for low, high in pairwise(edges)]
                if classes is not None:
                    found = _telling_values(column[present], classes[present], config.pieces)
                    candidates += [(nats, index, value) for nats, value in found]
        best = sorted(candidates, reverse=True)[: config.telling_values]
        marks += [(index, value) for _, index, value in best]

        encoding = cls(len(fields), len(pieces), len(marks), config)
        owner, encoding.low, encoding.slope = map(torch.tensor, zip(*pieces, strict=True))
        encoding.piece_of[owner, torch.arange(len(pieces))] = 1
        owner, encoding.marked = map(torch.tensor, zip(*marks, strict=True))
        encoding.mark_of[owner, torch.arange(len(marks))] = 1
        some = torch.from_numpy(rows[:: len(rows) // _ROWS_FOR_MEAN + 1])
        present_rows = (some > MISSING).float().sum(0) @ encoding.piece_of
        encoding.mean = encoding._pieces(some).sum(0) / present_rows.clamp(min=1)
        return encoding.to(values.device)


def _telling_values(
    column: NDArray[np.float32], labels: NDArray[np.int64], count: int
) -> list[tuple[float, float]]:
    """Values whose classes differ from those of the other values in their bin, with the nats."""
    distinct, which, rows = np.unique(column, return_inverse=True, return_counts=True)
    if len(distinct) <= count:
        return []
    bins = (rows.cumsum() - rows) * count // len(column)
    classes = int(labels.max()) + 1
    judged = (rows >= _FEWEST_TELLING) & (rows * count < len(column))
    in_bin, own = np.zeros((count, classes)), np.zeros((judged.sum() + 1, classes))
    np.add.at(in_bin, (bins[which], labels), 1)
    np.add.at(own, ((judged.cumsum() * judged)[which], labels), 1)
    own = own[1:]  # the first row gathered the values that are not judged
    others = in_bin[bins[judged]] - own + _SMOOTHING
    expected = rows[judged, None] * others / others.sum(1, keepdims=True)
    nats = (own * np.log(own.clip(1) / expected)).sum(1)
    telling = nats >= _LEAST_TELLING
    return list(zip(nats[telling].tolist(), distinct[judged][telling].tolist(), strict=True))
