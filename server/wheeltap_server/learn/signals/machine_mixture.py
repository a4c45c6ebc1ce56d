"""The Gaussian mixture of like machines' rows, on which a machine's offsets are measured."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from wheeltap_edge.families.signals.offsets import LikeMachines, Mixture, complete, stored
from wheeltap_edge.readings import Floats
from wheeltap_server.learn.kmeans import assigned, k_means, means

FITTED_MACHINES = 32  # that the mixture is fitted to

_ROUNDS = 3
_MOST_COMPONENTS, _MOST_CELLS = 12, 1 << 15  # of one lesson, and of their covariances together
_ROWS_A_SIGNAL = 10  # in each component
_FEWEST_NEW_ROWS = 20  # for components of their own
_RIDGE = 1e-4  # of a signal's variance, so that a component can be inverted
_LEAST_SPREAD = 0.25  # of a signal's noise; machines that seem the same may differ by so little
_FAR = 9.0  # times the usual squared distance from a component


def fit_mixture(
    column: str, samples: list[Floats], kinds: tuple[list[int], list[int]]
) -> LikeMachines:
    """The mixture and the machines' offsets in turn, beginning with their plain means."""
    set_points, measured = kinds
    samples = samples[:: 1 + (len(samples) - 1) // FITTED_MACHINES]
    spread = np.zeros(samples[0].shape[1])
    spread[set_points] = 1
    components = b""
    if measured:
        everyone = np.ma.masked_invalid(np.vstack(samples)).mean(0).filled(0)
        groups = [complete(np.where((s == s).any(0), s, everyone)[:, measured]) for s in samples]
        shifts = np.array([rows.mean(0) for rows in groups])
        shifts -= np.median(shifts, 0)
        for turn in range(_ROUNDS + 1):
            mixture = _mixture(
                [rows - by for rows, by in zip(groups, shifts, strict=True)], turn > 0
            )
            own = np.maximum(shifts.std(0, ddof=1), _LEAST_SPREAD * _noise(mixture))
            if turn < _ROUNDS:  # at first, each machine may have a usual load of its own
                shifts = np.array([mixture.shift_of(g, own, len(g) if turn else 1) for g in groups])
                shifts -= np.median(shifts, 0)
        spread[measured], components = own, stored(mixture)
    return LikeMachines(
        column=column,
        known={},
        spread=tuple(spread.tolist()),
        bound=(),
        baseline=0,
        set_points=tuple(set_points),
        measured=tuple(measured),
        components=components,
    )


def with_new_rows(like: LikeMachines, groups: Sequence[Floats]) -> bytes:
    """The components, and more for a new way of running, in which a new machine may start."""
    if not like.measured:
        return like.components
    mixture, signals = like.mixture, len(like.measured)
    whole = [rows[np.isfinite(rows).all(1)] for rows in groups[:FITTED_MACHINES]]
    new = [rows[mixture.distances(rows).min(0) > _FAR * (signals + 1)] for rows in whole]
    if sum(map(len, new)) < max(_FEWEST_NEW_ROWS, 2 * signals):
        return like.components
    added = _mixture([rows for rows in new if len(rows)])
    least = _RIDGE * np.diag(_noise(mixture) ** 2)  # a signal may lie flat in the new rows
    return like.components + stored(added._replace(covariances=added.covariances + least))


def least_spread(like: LikeMachines) -> Floats:
    least = np.zeros(len(like.spread))
    if like.measured:
        least[list(like.measured)] = _LEAST_SPREAD * _noise(like.mixture)
    return least


def _mixture(groups: Sequence[Floats], may_split: bool = True) -> Mixture:
    """By k-means. What is left of the machines' offsets stays out of the covariances."""
    rows, signals = np.vstack(groups), groups[0].shape[1]
    machine = np.repeat(np.arange(len(groups)), [len(each) for each in groups])
    scale = rows.std(0) + 1e-30
    most = min(_MOST_COMPONENTS, len(rows) // (_ROWS_A_SIGNAL * signals), _MOST_CELLS // signals**2)
    points = torch.from_numpy((rows - rows.mean(0)) / scale)
    cluster = assigned(points, k_means(points, most * may_split, signals), signals).numpy()
    _, cell, sizes = np.unique(cluster * len(groups) + machine, False, True, True)
    gaps = rows - _means(rows, cell)[cell]
    freedom = 1 - 1 / sizes[cell]
    noise = np.diag((gaps**2).sum(0) / max(1, freedom.sum()))  # as one more row, for a small one
    covariances = [
        (gaps[own].T @ gaps[own] + noise) / (freedom[own].sum() + 1) + _RIDGE * np.diag(scale**2)
        for own in cluster == np.arange(cluster.max() + 1)[:, None]
    ]
    return Mixture(np.bincount(cluster) / len(rows), _means(rows, cluster), np.array(covariances))


def _noise(mixture: Mixture) -> Floats:
    """Of each signal, given the others."""
    precisions = np.linalg.inv(mixture.covariances).diagonal(axis1=1, axis2=2)
    noise: Floats = np.sqrt(np.average(1 / precisions, 0, mixture.weights))
    return noise


def _means(rows: Floats, group: NDArray[np.intp]) -> Floats:
    return means(torch.from_numpy(rows), torch.from_numpy(group)).numpy()
