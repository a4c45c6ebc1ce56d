"""Cutting each field's range into bins, so that no network sees a heavy tail.

A number's bins lie between its quantiles, and a category's hold one value each. The cuts are
part of each network and so of the graph: agents pass plain values.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wheeltap_edge.families.records.encoding import LARGEST, MISSING, UNSEEN
from wheeltap_edge.families.records.spec import RecordField

_BEYOND = 2 * LARGEST  # past every value, and above MISSING
_MAX_ROWS = 100_000
_LOG_BINS = 8
_MARGIN = 0.05  # of a field's range: how far its outermost bins reach past the training values
_OUTERMOST = 0.5  # how far those bins' places lie from the others'
_RESOLUTION = 1e-6  # a little coarser than float32's
_NARROWEST = 1e-18  # a narrower bin's slope would overflow

_Column = NDArray[np.float32]


class Bins(nn.Module):
    """Bin i holds the values of one field from low[i] up to, but not including, high[i]."""

    def __init__(self, bins: int, fields: int) -> None:
        super().__init__()
        self.member = nn.Buffer(torch.zeros(bins, fields))  # 1 where the bin belongs to the field
        self.low, self.high = nn.Buffer(torch.zeros(bins)), nn.Buffer(torch.zeros(bins))
        self.least = nn.Buffer(torch.zeros(bins))  # the range of the training values in the bin
        self.most = nn.Buffer(torch.zeros(bins))
        self.ordered = nn.Buffer(torch.zeros(bins))  # 1 for the bins of numbers

    def __len__(self) -> int:
        return len(self.low)

    @classmethod
    def fit(cls, values: Tensor, fields: Sequence[RecordField], count: int) -> Self:
        columns = np.sort(sample_of(values), axis=0).T
        table = [
            (index, *bin_)
            for index, (field, column) in enumerate(zip(fields, columns, strict=True))
            for bin_ in _bins(field, column, count)
        ]
        owner, *rest = map(torch.tensor, np.array(table, np.float32).T)
        bins = cls(len(table), len(fields))
        bins.member[torch.arange(len(table)), owner.long()] = 1
        for name, column in zip(("low", "high", "least", "most", "ordered"), rest, strict=True):
            bins.get_buffer(name).copy_(column)
        return bins.to(values.device)

    def spread(self, per_field: Tensor) -> Tensor:
        """(rows, fields) to (rows, bins). A product is far quicker than a gather in ONNX."""
        return per_field @ self.member.T

    def gather(self, per_bin: Tensor) -> Tensor:
        """(rows, bins) to each field's sum, (rows, fields)."""
        return per_bin @ self.member

    def locate(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The bin that each value lies in, and that bin with all those above it.

        A missing field lies in no bin, unless it is optional.
        """
        spread = self.spread(values)
        at_least = (spread < self.high).float()
        return at_least * (spread >= self.low).float(), at_least

    def places(self) -> Tensor:
        """Where each of a number's bins lies on a log scale: 0 to 1, but for the outermost."""
        middle = ((self.least.double() + self.most) / 2).asinh()
        below, above = self.low == -_BEYOND, self.high == _BEYOND
        inner = (self.member.T * self.ordered * ~below * ~above) > 0
        owner = self.member.argmax(1)
        least = middle.where(inner, torch.inf).amin(1)[owner]
        most = middle.where(inner, -torch.inf).amax(1)[owner]
        places = ((middle - least) / (most - least)).nan_to_num().float()
        places = places.masked_fill(below, -_OUTERMOST).masked_fill(above, 1 + _OUTERMOST)
        return places.where(self.ordered > 0, 0)

    def reach(self) -> tuple[Tensor, Tensor]:
        """Where each field's outermost bins begin. Categories are given no bounds."""
        below = self.gather((self.low == -_BEYOND) * self.ordered * self.high)
        above = self.gather((self.high == _BEYOND) * self.ordered * self.low)
        number = above > below
        return torch.where(number, below, -LARGEST), torch.where(number, above, LARGEST)

    def draw(self, one_hot: Tensor) -> Tensor:
        """Values from within the given bins."""
        within = self.least + (self.most - self.least) * torch.rand_like(one_hot)
        return self.gather(one_hot * within)


def sample_of(rows: Tensor) -> NDArray[Any]:
    """Enough rows to place cuts by."""
    return rows[:: len(rows) // _MAX_ROWS + 1].cpu().numpy()


def _bins(field: RecordField, column: _Column, count: int) -> list[tuple[float, ...]]:
    """Low, high, least, most and ordered, for each bin of one sorted column."""
    present = column[column > MISSING]
    bins: list[tuple[float, ...]] = []
    if field.optional or not len(present):
        bins.append((2 * MISSING, -_BEYOND, MISSING, MISSING, 0))
    if field.categories is not None:
        listed = len(field.categories)
        bins += [(index - 0.5, index + 0.5, index, index, 0) for index in range(listed)]
        return [*bins, (listed - 0.5, _BEYOND, UNSEEN, UNSEEN, 0)]
    if not len(present):
        return bins
    edges = np.concatenate([[-_BEYOND], cuts(present, count), [_BEYOND]], dtype=np.float32)
    starts = np.searchsorted(present, edges)
    for low, high, first, end in zip(edges, edges[1:], starts, starts[1:], strict=False):
        held = present[first:end] if end > first else [low if low > -_BEYOND else edges[1]]
        bins.append((low, high, held[0], held[-1], 1))
    return bins


def cuts(values: _Column, count: int) -> _Column:
    """Cuts at quantiles, around each very common value, and evenly on a log scale.

    The last kind gives the tails, and the gaps between modes, bins of their own.
    """
    distinct, counts = np.unique(values.astype(float), return_counts=True)
    between = (distinct[:-1] + distinct[1:]) / 2
    quantile = (counts.cumsum() - counts) * count // len(values)
    common = counts * count >= len(values)
    chosen = between[(np.diff(quantile) > 0) | common[1:]]

    least, most = distinct[0], distinct[-1]
    unit = np.abs(distinct[distinct != 0]).min(initial=LARGEST) if len(distinct) > 1 else 1.0
    scale = np.linspace(np.arcsinh(least / unit), np.arcsinh(most / unit), _LOG_BINS + 1)
    # Values that are few, such as flags, are parted already, and have no others between them.
    logarithmic = unit * np.sinh(scale[1:-1]) if len(distinct) > _LOG_BINS else between
    margin = max(
        _MARGIN * (most - least or abs(most) or 1.0), _RESOLUTION * abs(most), 2 * _NARROWEST
    )
    ends = [least - margin, most + margin]
    edges = np.unique(np.concatenate([chosen, logarithmic, ends]).astype(np.float32))
    return edges[np.diff(edges, prepend=-np.inf) > _NARROWEST]
