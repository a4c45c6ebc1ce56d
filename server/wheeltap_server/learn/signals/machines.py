"""One model for like machines: each one's offsets, and how far a new one's may go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.families.signals.baseline import WIDEST
from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.offsets import (
    INDEPENDENT_ROWS,
    SAMPLE_ROWS,
    LikeMachines,
    Mixture,
    complete,
    stored,
)
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import counted, some_names
from wheeltap_edge.readings import Floats, Machine, Samples
from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.series import series_of

MAX_SIGNALS = 500  # an agent inverts matrices of this size

_FITTED_MACHINES = 32  # that the mixture is fitted to
_ROUNDS, _LLOYD_STEPS = 3, 10
_MOST_COMPONENTS, _MOST_CELLS = 12, 1 << 15  # of one lesson, and of their covariances together
_ROWS_A_SIGNAL = 10  # in each component
_RIDGE = 1e-4  # of a signal's variance, so that a component can be inverted
_LEAST_SPREAD = 0.25  # of a signal's noise; machines that seem the same may differ by so little
_SETTLED = 0.1  # of the signals' variance is left in their means over a baseline
_SHORTEST_BASELINE, _FEWEST_ROWS = 20, 10  # the second is of a usual machine
_ODD_SHARE = 0.25  # of the signals. With more out of bounds, it is another way of running
_FAR = 9.0  # times the usual squared distance from a component
_SHOWN_SIGNALS = 8


def first_machines(
    spec: SignalSpec, datasets: Sequence[Dataset], files: Iterable[list[Samples]]
) -> tuple[SignalSpec, list[str]]:
    """With the findings. `files` has the normal rows of each dataset."""
    if not (column := next(filter(None, (each.asset_column for each in datasets)), None)):
        return spec, []
    parts = [part for file in files for part in file]
    if len(spec.names) > MAX_SIGNALS:
        raise WheeltapError(
            f"{len(spec.names):,} signals are over the limit of {MAX_SIGNALS} for like machines: "
            "--ignore some, or train a model for each machine with --where"
        )
    histories = _histories(spec, parts)
    if len(histories) < 2:
        raise WheeltapError(
            f"{column!r} names {counted(len(histories), 'machine')} with normal rows, and it takes "
            "two to see how they differ: give more, or leave out --asset-column"
        )
    if (usual := int(np.median([len(rows) for rows in histories.values()]))) < _FEWEST_ROWS:
        raise WheeltapError(
            f"{column!r} names {len(histories):,} machines of about {counted(usual, 'row')} each, "
            f"and offsets need {_FEWEST_ROWS}: check --asset-column, or give a longer history"
        )
    samples = {name: _sample(rows) for name, rows in histories.items()}
    like = _fitted(column, [*samples.values()], _kinds(spec, [*histories.values()]))
    baseline = _baseline([rows[:, like.measured] for rows in histories.values()])
    # From a baseline, as a new machine's are, so that the limits allow for the error in them.
    offsets = np.array([like.offsets_of(_sample(rows[:baseline])) for rows in histories.values()])
    for own, rows in zip(offsets, samples.values(), strict=True):
        if (is_late := np.isnan(own)).any():
            own[is_late] = np.nan_to_num(like.offsets_of(rows))[is_late]
    is_odd = np.abs(offsets) > _bound(len(offsets) - 1) * _spread_of_the_others(offsets, like)
    spread = _spread(np.where(is_odd, np.nan, offsets), like)
    like = replace(
        like,
        known=dict(zip(samples, map(tuple, offsets.tolist()), strict=True)),
        spread=tuple(spread.tolist()),
        bound=tuple((_bound(len(offsets)) * spread).tolist()),
        baseline=baseline,
    )
    odd = {name: row for name, row in zip(samples, is_odd, strict=True) if row.any()}
    return replace(spec, machines=like), [*_of_machines(like, spec), *_of_odd_ones(odd, spec)]


def further_machines(
    spec: SignalSpec, parts: Sequence[Samples]
) -> tuple[SignalSpec, list[Samples], list[str]]:
    """For a lesson. Known machines keep their offsets, and the bounds stay as they were.

    The parts come back with their offsets, for rows that do not say whose they are.
    """
    if not (like := spec.machines):
        return spec, [*parts], []
    machines = {part.machine.name: part.machine for part in parts if part.machine}
    odd, added = dict[str, Mask](), dict[str, tuple[float, ...]]()
    used, rows = {}, []
    for name, history in _histories(spec, parts).items():
        sample = _sample(history)
        offsets = np.array(like.of(machines.get(name), spec.names))
        if name not in like.known:
            own = _new_offsets(like, sample, offsets)
            is_odd = np.abs(own) > like.bound
            if is_odd.sum() <= (max(1, _ODD_SHARE * len(own)) if name else 0):
                offsets = own
                added |= {name: tuple(own.tolist())} if name else {}
                odd |= {name: is_odd} if is_odd.any() else {}
        used[name] = Machine(name, dict(zip(spec.names, offsets.tolist(), strict=True)))
        rows.append((sample - offsets)[:, like.measured])
    like = replace(like, known=like.known | added, components=_with_new_rows(like, rows))
    found = [f"Learned the offsets of {some_names([*added])}."] if added else []
    if "" in used:
        found.append(f"With no {like.column!r}, the rows were taken for those of a new machine.")
    parts = [with_fields(part, machine=used.get(_name_of(part))) for part in parts]
    return replace(spec, machines=like), parts, [*found, *_of_odd_ones(odd, spec)]


def _name_of(part: Samples) -> str:
    return part.machine.name if part.machine else ""


def _histories(spec: SignalSpec, parts: Sequence[Samples]) -> dict[str, NDArray[np.float32]]:
    """Each machine's rows, from the model's origin."""
    owned = defaultdict(list)
    for part in parts:
        owned[_name_of(part)].append(part)
    unshifted = replace(spec, machines=None)
    values = {name: series_of(name, own, unshifted, 0).values for name, own in owned.items()}
    filled = {name: rows[np.isfinite(rows).any(1)] for name, rows in values.items()}
    return {name: rows for name, rows in filled.items() if len(rows)}


def _sample(rows: NDArray[np.float32]) -> Floats:
    """At random, so that it cannot keep step with a cycle."""
    chosen = np.random.default_rng(0).choice(len(rows), min(len(rows), SAMPLE_ROWS), replace=False)
    return rows[chosen].astype(float)


def _kinds(
    spec: SignalSpec, histories: Sequence[NDArray[np.float32]]
) -> tuple[list[int], list[int]]:
    """The set points, and the measured signals. States, constants and angles get no offset."""
    low = np.array([np.fmin.reduce(rows) for rows in histories])
    high = np.array([np.fmax.reduce(rows) for rows in histories])
    least, most = np.fmin.reduce(low), np.fmax.reduce(high)
    varies = (high > low).any(0)
    has_between = np.any([((least < rows) & (rows < most)).any(0) for rows in histories], 0)
    is_free = ~np.isin(np.arange(len(spec.names)), [angle.column for angle in spec.angles])
    return (
        np.flatnonzero(is_free & ~varies & (most > least)).tolist(),
        np.flatnonzero(is_free & varies & has_between).tolist(),
    )


def _fitted(column: str, samples: list[Floats], kinds: tuple[list[int], list[int]]) -> LikeMachines:
    """The mixture and the machines' offsets in turn, beginning with their plain means."""
    set_points, measured = kinds
    samples = samples[:: 1 + (len(samples) - 1) // _FITTED_MACHINES]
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


def _mixture(groups: Sequence[Floats], may_split: bool = True) -> Mixture:
    """By k-means. What is left of the machines' offsets stays out of the covariances."""
    rows, signals = np.vstack(groups), groups[0].shape[1]
    machine = np.repeat(np.arange(len(groups)), [len(each) for each in groups])
    scale = rows.std(0) + 1e-30
    most = min(_MOST_COMPONENTS, len(rows) // (_ROWS_A_SIGNAL * signals), _MOST_CELLS // signals**2)
    cluster = _clusters((rows - rows.mean(0)) / scale, max(1, most * may_split))
    _, cell, sizes = np.unique(cluster * len(groups) + machine, False, True, True)
    gaps = rows - _means(rows, cell)[cell]
    freedom = 1 - 1 / sizes[cell]
    noise = np.diag((gaps**2).sum(0) / max(1, freedom.sum()))  # as one more row, for a small one
    covariances = [
        (gaps[own].T @ gaps[own] + noise) / (freedom[own].sum() + 1) + _RIDGE * np.diag(scale**2)
        for own in cluster == np.arange(cluster.max() + 1)[:, None]
    ]
    return Mixture(np.bincount(cluster) / len(rows), _means(rows, cluster), np.array(covariances))


def _clusters(rows: Floats, count: int) -> NDArray[np.intp]:
    """They begin as slices across the way that the rows vary most."""
    along = rows @ np.linalg.eigh(rows.T @ rows)[1][:, -1]
    cluster: NDArray[np.intp] = along.argsort().argsort() * count // len(rows)
    for _ in range(_LLOYD_STEPS):
        centres = _means(rows, cluster)
        nearest = (rows @ centres.T - (centres**2).sum(1) / 2).argmax(1)
        cluster = np.unique(nearest, return_inverse=True)[1]
    return cluster


def _means(rows: Floats, group: NDArray[np.intp]) -> Floats:
    sums = np.column_stack([np.bincount(group, column) for column in rows.T])
    return sums / np.bincount(group)[:, None]


def _noise(mixture: Mixture) -> Floats:
    """Of each signal, given the others."""
    precisions = np.linalg.inv(mixture.covariances).diagonal(axis1=1, axis2=2)
    noise: Floats = np.sqrt(np.average(1 / precisions, 0, mixture.weights))
    return noise


def _bound(machines: int) -> float:
    """In spreads: near Student's t for one healthy signal in a thousand."""
    return 3.5 + 12 / max(1, machines - 1)


def _least_spread(like: LikeMachines) -> Floats:
    least = np.zeros(len(like.spread))
    if like.measured:
        least[list(like.measured)] = _LEAST_SPREAD * _noise(like.mixture)
    return least


def _spread(offsets: Floats, like: LikeMachines) -> Floats:
    squares = np.nansum(offsets**2, 0) / np.maximum(1, np.isfinite(offsets).sum(0) - 1)
    spread: Floats = np.maximum(np.sqrt(squares), _least_spread(like))
    return spread


def _spread_of_the_others(offsets: Floats, like: LikeMachines) -> Floats:
    """For each machine. Of two, either might be the odd one; and set points may be anything."""
    if len(offsets) < 4:
        return np.full_like(offsets, np.inf)
    squares = ((offsets**2).sum(0) - offsets**2).clip(0) / (len(offsets) - 2)
    spread: Floats = np.maximum(np.sqrt(squares), _least_spread(like))
    spread[:, like.set_points] = np.inf
    return spread


def _baseline(histories: Sequence[NDArray[np.float32]]) -> int:
    """Rows enough for the load to have moved about, and at most half of a usual history."""
    most = max(_SHORTEST_BASELINE, int(np.median([len(rows) for rows in histories])) // 2)
    masked = [np.ma.masked_invalid(rows, copy=False) for rows in histories[:_FITTED_MACHINES]]
    scaled = [((rows - rows.mean(0)) / rows.std(0)).filled(0) for rows in masked]
    rows = SAMPLE_ROWS
    while rows < most:
        blocks = [np.diff(np.cumsum(each, 0)[::rows], axis=0) / rows for each in scaled]
        if not np.square(np.vstack(blocks)).sum() > _SETTLED * np.vstack(blocks).size:
            break
        rows *= 2
    return min(rows, most)


def _new_offsets(like: LikeMachines, sample: Floats, given: Floats) -> Floats:
    """Those that its agent has learned, unless a bound has held one of them back."""
    is_held = (given != 0) & (np.abs(given) >= np.array(like.bound, np.float32))
    if given.any() and not is_held.any():
        return given
    return np.nan_to_num(like.offsets_of(sample, min(len(sample), INDEPENDENT_ROWS)))


def _with_new_rows(like: LikeMachines, groups: Sequence[Floats]) -> bytes:
    """The components, and more for a new way of running, in which a new machine may start."""
    if not like.measured:
        return like.components
    mixture, signals = like.mixture, len(like.measured)
    whole = [rows[np.isfinite(rows).all(1)] for rows in groups[:_FITTED_MACHINES]]
    new = [rows[mixture.distances(rows).min(0) > _FAR * (signals + 1)] for rows in whole]
    if sum(map(len, new)) < max(_SHORTEST_BASELINE, 2 * signals):
        return like.components
    added = _mixture([rows for rows in new if len(rows)])
    least = _RIDGE * np.diag(_noise(mixture) ** 2)  # a signal may lie flat in the new rows
    return like.components + stored(added._replace(covariances=added.covariances + least))


def _of_machines(like: LikeMachines, spec: SignalSpec) -> Iterator[str]:
    bounds = [
        f"{name!r} {plain(significant(bound, 2))}"
        for name, bound in zip(spec.names, like.bound, strict=True)
        if bound
    ]
    more = f", and {len(bounds) - _SHOWN_SIGNALS} more" * (len(bounds) > _SHOWN_SIGNALS)
    yield (
        f"One model for {len(like.known):,} machines, by {like.column!r}. A new one learns its "
        f"offsets in its first {like.baseline:,} rows, in which its limits narrow from "
        f"{WIDEST:g} times as wide."
    )
    if bounds:
        yield f"The most that it may be off by: {', '.join(bounds[:_SHOWN_SIGNALS])}{more}."


def _of_odd_ones(odd: dict[str, Mask], spec: SignalSpec) -> Iterator[str]:
    for name, is_odd in [*odd.items()][:_SHOWN_SIGNALS]:
        signals = [spec.names[column] for column in np.flatnonzero(is_odd)]
        yield (
            f"The machine {name!r} reads {some_names(signals)} unlike the others. That is now "
            "normal for it alone: check that it is healthy."
        )
