"""Prototypes: the clusters of normal records, and how far a record lies from the nearest.

A VAE spends itself on the bulk of the traffic. It finds all rare kinds about equally odd, whether
or not it was shown them, and an attack can hide among those. A few rows are enough for a cluster.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from wheeltap_server.learn.records.bins import Bins
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.rows import chunks

MAX_ROWS = 60_000  # to cluster

_FEWEST_MEMBERS = 3  # so that no prototype is a training row
_GROWTH = 8  # seeds are drawn one for every so many that there are already
_ITERATIONS = 5
_CATEGORY_GAP = 2.0  # the squared distance between two one-hot vectors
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
        values, judged = values[torch.randperm(len(values))[:MAX_ROWS]], bins.spread(judged)
        count = min(config.prototypes, len(values) // config.rows_a_prototype)
        clusters = _Clusters.of(_KMeans(values, bins, judged).shares(count), bins)
        widening = 1 + clusters.variance / config.least_spread**2
        numbers = clusters.gaps / config.least_spread**2 / widening + widening.log()
        categories = -config.category_weight * clusters.kin.clamp(min=_LEAST_SHARE).log()
        return cls(((numbers * bins.ordered + categories) * judged / _STEP).round() * _STEP)


def histograms(values: Tensor, bins: Bins, judged: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Of about `count` clusters: how many members lie in each bin, and how many there are."""
    means = _KMeans(values, bins, bins.spread(judged))
    shares = means.shares(count)
    # Dropping a cluster takes no member from another, so all that are left have enough.
    return means.histograms(shares[means.histograms(shares)[1] >= _FEWEST_MEMBERS])


class _Clusters(NamedTuple):
    """How each bin compares with the members of each cluster: (clusters, bins)."""

    gaps: Tensor  # for a number, the squared distance from their mean place
    variance: Tensor  # of their places in that field
    kin: Tensor  # the share of them that have this category, or any number

    @classmethod
    def of(cls, shares: Tensor, bins: Bins) -> "_Clusters":
        """`shares` says how often each cluster's members lie in each bin."""

        def total(per_bin: Tensor) -> Tensor:
            return bins.spread(bins.gather(per_bin * bins.ordered))

        present, places = total(shares), bins.places()
        weights = shares / (present + _TINY)
        gaps = (places - total(weights * places)).square() * bins.ordered * (present > 0)
        return cls(gaps, total(weights * gaps), torch.where(bins.ordered > 0, present, shares))


class _KMeans(NamedTuple):
    values: Tensor
    bins: Bins
    judged: Tensor  # (bins,)

    def shares(self, count: int) -> Tensor:
        """How often each cluster's members lie in each bin."""
        shares = self._seeds(count)
        for _ in range(_ITERATIONS):
            sums, members = self.histograms(shares)
            shares = (sums / members[:, None])[members >= _FEWEST_MEMBERS]
        return shares

    def histograms(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Of the rows that are nearest to each cluster: how many lie in each bin, and in all."""
        chosen, sums = self._nearest(shares)[1], torch.zeros_like(shares)
        for rows, own in zip(chunks(self.values), chunks(chosen), strict=True):
            sums.index_add_(0, own, self.bins.locate(rows)[0])
        return sums, chosen.bincount(minlength=len(shares))

    def _seeds(self, count: int) -> Tensor:
        """As in k-means++, far rows are the likeliest, so rare kinds get clusters of their own."""
        seeds = newest = self.bins.locate(self.values[:1])[0]
        far = torch.full_like(self.values[:, 0], torch.inf)
        while len(seeds) < count:
            far = far.minimum(self._nearest(newest)[0])
            drawn = (far + _TINY).multinomial(min(len(seeds) // _GROWTH + 1, count - len(seeds)))
            newest = self.bins.locate(self.values[drawn])[0]
            seeds = torch.cat([seeds, newest])
        return seeds

    def _nearest(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's squared distance from the nearest cluster, and which that is."""
        clusters = _Clusters.of(shares, self.bins)
        apart = (clusters.gaps + _CATEGORY_GAP * (1 - clusters.kin)) * self.judged
        found = [(self.bins.locate(rows)[0] @ apart.T).min(1) for rows in chunks(self.values)]
        return torch.cat([f.values for f in found]), torch.cat([f.indices for f in found])
