"""How far each of a machine's signals lies from those of the like machines that a model knows.

A plain mean would take the load of the moment for an offset. So the offsets are the shift that
lays a machine's rows best on a Gaussian mixture of everyone's.
"""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from wheeltap_edge.readings import Floats, Machine

SAMPLE_ROWS = 256  # that offsets are fitted to, evenly spread over a baseline or a history
INDEPENDENT_ROWS = 30  # that those count for, since a load hardly moves from one to the next

_TAILS = 4  # degrees of freedom, so that a few odd rows, or one odd signal, sway little
_BLURS = (1, 1, 0.25, 0.06, 0.015, 0, 0, 0)  # of the mixture, step by step: annealing


class Mixture(NamedTuple):
    """Of the rows of like machines, each less its offsets."""

    weights: Floats
    means: Floats  # (components, signals)
    covariances: Floats

    def marginal(self, signals: list[int]) -> Self:
        covariances = self.covariances[:, signals][:, :, signals]
        return type(self)(self.weights, self.means[:, signals], covariances)

    def distances(self, rows: Floats) -> Floats:
        """(components, rows): the squared Mahalanobis distances."""
        gaps = rows - self.means[:, None]
        distances: Floats = (gaps @ np.linalg.inv(self.covariances) * gaps).sum(-1)
        return distances

    def shift_of(self, rows: Floats, spread: Floats, worth: float) -> Floats:
        """The likeliest, by EM. `spread` is its prior, and the rows are `worth` so many."""
        shift, prior = np.zeros_like(spread), spread**2
        for blur in _BLURS:
            covariances = self.covariances + blur * np.diag(prior)
            precisions = np.linalg.inv(covariances)
            gaps = rows - shift - self.means[:, None]
            pulls = gaps @ precisions
            nearness = 1 / (_TAILS + (gaps * pulls).sum(-1))
            heights = np.log(self.weights) - np.linalg.slogdet(covariances)[1] / 2
            fits = heights[:, None] + (_TAILS + len(spread)) / 2 * np.log(nearness)
            shares = np.exp(fits - fits.max(0))
            shares *= nearness / shares.sum(0)
            shares *= worth / (1 + blur * worth) / shares.sum()  # all rows share the blur
            firmness = np.tensordot(shares.sum(1), precisions, 1) + np.diag(1 / prior)
            shift += np.linalg.solve(firmness, np.tensordot(shares, pulls, 2) - shift / prior)
            prior = (_TAILS * spread**2 + shift**2) / (_TAILS + 1)
        return shift


class LikeMachines(Struct, frozen=True, kw_only=True):
    """The machines that share a model. Tuples of floats have an entry for each signal."""

    column: str  # that names them in a table
    known: dict[str, tuple[float, ...]]  # the offsets of those that it has learned from
    spread: tuple[float, ...]  # of the first ones' offsets; 0 where a signal has none
    bound: tuple[float, ...]  # on a new machine's
    baseline: int  # rows, from which a new machine's are learned
    set_points: tuple[int, ...]  # signals that differ between machines, and are constant in each
    measured: tuple[int, ...]  # those that the mixture describes
    components: bytes  # of the mixture, each as its weight, its mean and its covariance

    @property
    def mixture(self) -> Mixture:
        size = len(self.measured)
        table = np.frombuffer(self.components, "<f8").reshape(-1, 1 + size + size**2)
        weights, means, covariances = np.split(table, [1, 1 + size], axis=1)
        return Mixture(weights[:, 0], means, covariances.reshape(len(table), size, size))

    def of(self, machine: Machine | None, names: tuple[str, ...]) -> tuple[float, ...]:
        """The offsets that it is known by, or else those that come with its rows."""
        name, given = machine or Machine("")
        return self.known.get(name) or tuple(given.get(signal, 0.0) for signal in names)

    def offsets_of(self, rows: Floats, worth: float = INDEPENDENT_ROWS) -> Floats:
        """Not yet bounded. NaN for a signal that should have one, and is in none of the rows."""
        spread, is_seen = np.array(self.spread), np.isfinite(rows).sum(0) > 0
        offsets = np.where(is_seen | (spread == 0), 0.0, np.nan)
        if settings := [column for column in self.set_points if is_seen[column]]:
            offsets[settings] = np.nanmedian(rows[:, settings], 0)
        if present := [at for at, column in enumerate(self.measured) if is_seen[column]]:
            columns, mixture = np.take(self.measured, present), self.mixture.marginal(present)
            offsets[columns] = mixture.shift_of(complete(rows[:, columns]), spread[columns], worth)
        return offsets


def stored(mixture: Mixture) -> bytes:
    parts = [np.hstack([weight, mean, c.ravel()]) for weight, mean, c in zip(*mixture, strict=True)]
    return np.array(parts, "<f8").tobytes()


def complete(rows: Floats) -> Floats:
    """The rows that lack nothing or, if there is none, all of them filled in."""
    is_whole = np.isfinite(rows).all(1)
    return rows[is_whole] if is_whole.any() else np.where(rows == rows, rows, np.nanmedian(rows, 0))
