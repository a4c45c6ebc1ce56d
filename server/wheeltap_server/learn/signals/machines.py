"""One model for like machines: each one's offsets, at first and in a later lesson."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.families.signals.baseline import WIDEST
from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.offsets import INDEPENDENT_ROWS, SAMPLE_ROWS, LikeMachines
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import counted, some_names
from wheeltap_edge.readings import Floats, Machine, Samples
from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.machine_bounds import baseline_of, bounds_of
from wheeltap_server.learn.signals.machine_mixture import fit_mixture, with_new_rows
from wheeltap_server.learn.signals.series import series_of

MAX_SIGNALS = 500  # an agent inverts matrices of this size

_FEWEST_ROWS = 10  # of a usual machine
_ODD_SHARE = 0.25  # of the signals. With more out of bounds, it is another way of running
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
    like = fit_mixture(column, [*samples.values()], _kinds(spec, [*histories.values()]))
    baseline = baseline_of([rows[:, like.measured] for rows in histories.values()])
    # From a baseline, as a new machine's are, so that the limits allow for the error in them.
    offsets = np.array([like.offsets_of(_sample(rows[:baseline])) for rows in histories.values()])
    for own, rows in zip(offsets, samples.values(), strict=True):
        if (is_late := np.isnan(own)).any():
            own[is_late] = np.nan_to_num(like.offsets_of(rows))[is_late]
    spread, bound, is_odd = bounds_of(offsets, like)
    like = replace(
        like,
        known=dict(zip(samples, map(tuple, offsets.tolist()), strict=True)),
        spread=tuple(spread.tolist()),
        bound=tuple(bound.tolist()),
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
    like = replace(like, known=like.known | added, components=with_new_rows(like, rows))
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


def _new_offsets(like: LikeMachines, sample: Floats, given: Floats) -> Floats:
    """Those that its agent has learned, unless a bound has held one of them back."""
    is_held = (given != 0) & (np.abs(given) >= np.array(like.bound, np.float32))
    if given.any() and not is_held.any():
        return given
    return np.nan_to_num(like.offsets_of(sample, min(len(sample), INDEPENDENT_ROWS)))


def _of_machines(like: LikeMachines, spec: SignalSpec) -> Iterator[str]:
    bounds = [
        f"{name!r} {plain(significant(bound, 2))}"
        for name, bound in zip(spec.names, like.bound, strict=True)
        if bound
    ]
    yield (
        f"One model for {len(like.known):,} machines, by {like.column!r}. A new one learns its "
        f"offsets in its first {like.baseline:,} rows, in which its limits narrow from "
        f"{WIDEST:g} times as wide."
    )
    if bounds:
        yield f"The most that it may be off by: {some_names(bounds, str, _SHOWN_SIGNALS)}."


def _of_odd_ones(odd: dict[str, Mask], spec: SignalSpec) -> Iterator[str]:
    for name, is_odd in [*odd.items()][:_SHOWN_SIGNALS]:
        signals = [spec.names[column] for column in np.flatnonzero(is_odd)]
        yield (
            f"The machine {name!r} reads {some_names(signals)} unlike the others. That is now "
            "normal for it alone: check that it is healthy."
        )
