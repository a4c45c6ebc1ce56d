"""k-means, seeded as in k-means++ (Arthur and Vassilvitskii, 2007).

Give it points on the CPU: a GPU adds them up in another order each time.
"""

import torch
from torch import Tensor

_ROUNDS = 4
_GROWTH = 8  # seeds are drawn one for every so many that there are already
_CHUNK = 1024  # points, so that their distances stay in the processor's cache
_TINY = 1e-9


def k_means(points: Tensor, count: int, fewest: int = 1) -> Tensor:
    """The centres of up to `count` clusters. One with under `fewest` members is given up."""
    centres = _seeds(points, count)
    for _ in range(_ROUNDS):
        cluster = assigned(points, centres)
        centres = means(points, cluster)[_has_enough(cluster, fewest)]
    return centres


def assigned(points: Tensor, centres: Tensor, fewest: int = 1) -> Tensor:
    """Each point's cluster, numbered without gaps: the nearest that has `fewest` members."""
    cluster = _nearest(points, centres)[1]
    is_kept = _has_enough(cluster, fewest)
    strays, cluster = ~is_kept[cluster], (is_kept.cumsum(0) - 1)[cluster]
    cluster[strays] = _nearest(points[strays], centres[: len(is_kept)][is_kept])[1]
    return cluster


def means(points: Tensor, cluster: Tensor) -> Tensor:
    members = cluster.bincount()
    sums = points.new_zeros(len(members), points.shape[1]).index_add_(0, cluster, points)
    return sums / members[:, None]


def _has_enough(cluster: Tensor, fewest: int) -> Tensor:
    """Of each cluster. The largest always has."""
    members = cluster.bincount()
    return members >= members.max().clamp(max=fewest)


def _seeds(points: Tensor, count: int) -> Tensor:
    """Far points are the likeliest, so rare kinds get clusters of their own."""
    seeds = newest = points[:1]
    far = points.new_full((len(points),), torch.inf)
    while len(seeds) < count:
        far = far.minimum(_nearest(points, newest)[0])
        drawn = (far + _TINY).multinomial(min(len(seeds) // _GROWTH + 1, count - len(seeds)))
        newest = points[drawn]
        seeds = torch.cat([seeds, newest])
    return seeds


def _nearest(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's squared distance from the nearest centre, and which that is."""
    squares = centres.square().sum(1)
    found = [
        squares.addmm(part, centres.T, alpha=-2).min(1) for part in torch.split(points, _CHUNK)
    ]
    least, nearest = map(torch.cat, zip(*found, strict=True))
    return (least + points.square().sum(1)).relu(), nearest
