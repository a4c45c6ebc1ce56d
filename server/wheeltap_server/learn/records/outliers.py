"""Synthetic outliers: made-up records that are normal in part.

Shown only real rows, a classifier calls normal whatever is not quite one of their attacks. These
teach it to object to each trait of an attack by itself, and to traits that do not fit together.
"""

import torch
from torch import Tensor
from torch.nn import functional

_CANDIDATES = 8  # normal rows, of which the nearest to the attack is blended with it
_RANKED_ROWS = 10_000


class SyntheticOutliers:
    def __init__(self, values: Tensor, attack: Tensor) -> None:
        self._values = values
        self._normal = (~attack).nonzero()[:, 0]
        # A replay has none if there were too few to remember.
        self._attacks = attack.nonzero()[:, 0] if attack.any() else self._normal
        self._ranks = _standard_ranks(values)
        correlation = self._ranks.T @ self._ranks / len(values)
        alike = correlation.square().fill_diagonal_(1)
        self._ties = functional.normalize(alike, dim=0)

    def rough(self, count: int) -> Tensor:
        """Normal rows with some fields from any other row."""
        donors = self._values[torch.randint(len(self._values), (count,), device=self._ties.device)]
        return _mixed(donors, self._values[_some(self._normal, count)], torch.rand_like(donors))

    def close(self, count: int) -> Tensor:
        """Outliers that nothing gives away but the attack's traits.

        The normal row is much like the attack, and fields that go together, such as bytes and
        packets, are taken together.
        """
        attacks = _some(self._attacks, count, 1)
        candidates = _some(self._normal, count, _CANDIDATES)
        distances = (self._ranks[candidates] - self._ranks[attacks]).abs().sum(2)
        normal = candidates.gather(1, distances.argmin(1, keepdim=True))
        attack, host = self._values[attacks[:, 0]], self._values[normal[:, 0]]
        # Each field's lot is uniform, and close to the lots of the fields that it goes with.
        lots = torch.special.ndtr(torch.randn_like(attack) @ self._ties)
        return _mixed(attack, host, lots)


def _mixed(donors: Tensor, hosts: Tensor, lots: Tensor) -> Tensor:
    """In each row, a random share of the fields is the donor's: those with the lowest lots."""
    return torch.where(lots < torch.rand_like(lots[:, :1]), donors, hosts)


def _some(rows: Tensor, *shape: int) -> Tensor:
    return rows[torch.randint(len(rows), shape, device=rows.device)]


def _standard_ranks(values: Tensor) -> Tensor:
    """Each value's rank in its field, with mean 0 and spread 1, or 0 if the field is constant."""
    columns = values.T.contiguous()
    ordered = columns[:, :: len(values) // _RANKED_ROWS + 1].sort().values.contiguous()
    ranks = torch.searchsorted(ordered, columns, out_int32=True).T.contiguous().float()
    return (ranks - ranks.mean(0)) / ranks.std(0).clamp(min=1e-6)
