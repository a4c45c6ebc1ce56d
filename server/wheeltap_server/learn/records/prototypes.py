"""Prototypes: the clusters of normal records, and how far a record lies from the nearest.

A VAE spends itself on the bulk of the traffic. It finds all rare kinds about equally odd, whether
or not it was shown them, and an attack can hide among those. A few rows are enough for a cluster.
"""

from typing import Self

import torch
from torch import Tensor, nn

from wheeltap_server.learn.kmeans import assigned, k_means
from wheeltap_server.learn.records.bins import Bins
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.rows import chunks, in_chunks

MAX_ROWS = 60_000  # to cluster
FEWEST_MEMBERS = 3  # so that no cluster is a training row

_MOST_CELLS = 1 << 26  # of the points to cluster, which are wide where categories are many
_LEAST_SHARE = 1e-3
_STEP = 1 / 8  # sums of its multiples are exact, so every runtime picks the same prototype
_TINY = 1e-9


class Prototypes(nn.Module):
    def __init__(self, cost: Tensor) -> None:
        super().__init__()
        self.cost = nn.Buffer(cost)  # (prototypes, bins): each bin's distance, in squared spreads

    def forward(self, one_hot: Tensor) -> Tensor:
        """What each row's bins cost with its nearest prototype: (rows, bins)."""
        return self.cost[(one_hot @ self.cost.T).argmin(1)] * one_hot

    @classmethod
    def fit(cls, values: Tensor, bins: Bins, judged: Tensor, config: RecordConfig) -> Self:
        """`judged` is 1 for each field that counts. In a cluster, each number is a Gaussian."""

        def total(per_bin: Tensor) -> Tensor:
            return bins.spread(bins.gather(per_bin * bins.ordered))

        count = min(config.prototypes, len(values) // config.rows_a_prototype)
        counts, members = histograms(values, bins, judged, count)
        shares = (counts / members[:, None])[members >= FEWEST_MEMBERS]  # a stray would widen one
        places = bins.places()
        present = total(shares)
        weights = shares / (present + _TINY)
        gaps = (places - total(weights * places)).square() * (present > 0) / config.least_spread**2
        widening = 1 + total(weights * gaps)
        numbers = (gaps / widening + widening.log()) * bins.ordered
        kin = torch.where(bins.ordered > 0, present, shares)  # have this category, or any number
        categories = -config.category_weight * kin.clamp(min=_LEAST_SHARE).log()
        return cls(((numbers + categories) * bins.spread(judged) / _STEP).round() * _STEP)


def histograms(
    values: Tensor, bins: Bins, judged: Tensor, count: int, fewest: int = 1
) -> tuple[Tensor, Tensor]:
    """Of up to `count` clusters: how many members lie in each bin, and how many there are."""
    # As a point, a record has an axis for the place of each number, and one for each category.
    own = torch.arange(len(bins), device=values.device)
    axis = torch.where(bins.ordered > 0, bins.member.argmax(1), len(judged) + own)
    axis = torch.unique(axis, return_inverse=True)[1]
    place, width = (
        bins.places().where(bins.ordered > 0, 1) * bins.spread(judged),
        int(axis.max()) + 1,
    )

    def as_points(rows: Tensor) -> Tensor:
        return rows.new_zeros(len(rows), width).index_add_(1, axis, bins.locate(rows)[0] * place)

    values = values[torch.randperm(len(values))[: min(MAX_ROWS, _MOST_CELLS // width)]]
    points = in_chunks(as_points, values).cpu()
    cluster = assigned(points, k_means(points, count, FEWEST_MEMBERS), fewest).to(values.device)
    members = cluster.bincount()
    counts = values.new_zeros(len(members), len(bins))
    for rows, theirs in zip(chunks(values), chunks(cluster), strict=True):
        counts.index_add_(0, theirs, bins.locate(rows)[0])
    return counts, members
