"""Fitting how cycles are cut and aligned, and turning datasets into their features."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace as with_fields
from itertools import compress, pairwise
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.blocks.cutting import Kind, Piece
from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.cycles import FEWEST_SAMPLES, Cycles
from wheeltap_edge.names import counted
from wheeltap_edge.readings import Floats, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.blocks.cycle_survey import first_spec
from wheeltap_server.learn.blocks.templates import quantile, stored
from wheeltap_server.learn.dataset import Dataset

FEWEST_CYCLES = 40

_POINTS = 100  # of a curve, at most
_MOST_VALUES = 2_000_000  # of one cycle; an agent stores those that wait
_STOP = 2  # times the longer cycles, a cycle was a stop
_STEADY = 0.03  # of their duration; cycles that differ by less all last as long
_ALIGNED_CYCLES = 60  # that an alignment is fitted to
_WORTH_WARPING = 0.6  # of the variance about the reference, at most, is left by a warp that is used
_BLOCK_ROWS = 1 << 16


def fit_cycles(datasets: Sequence[Dataset], options: TrainOptions) -> CycleSpec:
    """All but the templates, which belong to regimes."""
    parts = [cast(Samples, dataset.readings) for dataset in datasets]
    spec = first_spec(parts, options)
    if spec.cut != "row":
        spec = replace(spec, held=_has_gaps(parts, spec))
    if spec.marker:
        kinds = [piece.kind for part in parts for piece in pieces_of(part, spec)]
        spec = replace(
            spec, pauses=kinds.count(Kind.WHOLE) < (len(kinds) - kinds.count(Kind.REST)) / 2
        )
    # Where readings stop between cycles, a file's first and last are as likely to be whole.
    rough = replace(spec, whole_from=0 if spec.pauses else None)
    cycles = [
        cycle for dataset in datasets for cycle in Cut.of(dataset, rough, options.normal).normal
    ]
    require_enough(len(cycles))
    spec = _with_points(_with_timing(spec, cycles), cycles)
    return _with_alignment(spec, _first_cycles(max(parts, key=len), cycles))


def require_enough(cycles: int) -> None:
    if cycles < FEWEST_CYCLES:
        raise WheeltapError(
            f"the data has {counted(cycles, 'whole normal cycle')}, and learning needs "
            f"{FEWEST_CYCLES}: give a longer history, or check --cycle"
        )


def pieces_of(samples: Samples, spec: CycleSpec) -> Iterator[Piece]:
    cycles = Cycles(spec)
    for start in range(0, len(samples), _BLOCK_ROWS):
        yield from cycles.feed(samples.take(slice(start, start + _BLOCK_ROWS)))
    yield from cycles.finish()


class Cut(NamedTuple):
    """A dataset's whole cycles."""

    dataset: Dataset
    cycles: list[Piece]
    rows: list[int]  # of each, the first reading that is not normal; or else its first
    normal: list[Piece]

    @classmethod
    def of(cls, dataset: Dataset, spec: CycleSpec, normal: str | None) -> "Cut":
        samples, is_normal = cast(Samples, dataset.readings), dataset.is_normal(normal)
        cycles = _whole(samples, spec)
        spans = (np.searchsorted(samples.times, each.times[[0, -1]]).tolist() for each in cycles)
        rows = [
            first + int(is_normal[first : max(first, last) + 1].argmin()) for first, last in spans
        ]
        return cls(dataset, cycles, rows, [*compress(cycles, is_normal[rows])])

    def features(self, spec: CycleSpec) -> Dataset:
        labels = None if self.dataset.labels is None else self.dataset.labels[self.rows]
        return with_fields(self.dataset, readings=Cycles(spec).features(self.cycles), labels=labels)


def longest_of(cycles: Sequence[Piece]) -> int:
    """Of their durations, leaving out those that held a stop."""
    durations = np.array([cycle.duration for cycle in cycles])
    return int(durations[durations <= _STOP * np.quantile(durations, 0.9)].max())


def _has_gaps(parts: Sequence[Samples], spec: CycleSpec) -> bool:
    """Whether most cycles have one, as they do where only changes were recorded."""
    cycles = [
        cycle
        for part in parts
        for cycle in _whole(part.take(slice(_BLOCK_ROWS)), replace(spec, held=True))
    ]
    gaps = [np.diff(cycle.times).max(initial=0) for cycle in cycles]
    return bool(gaps) and bool(np.median(gaps) > min(spec.grid.stale_after))


def _whole(samples: Samples, spec: CycleSpec) -> list[Piece]:
    return [piece for piece in pieces_of(samples, spec) if piece.kind is Kind.WHOLE]


def _with_timing(spec: CycleSpec, cycles: Sequence[Piece]) -> CycleSpec:
    if spec.cut in ("row", "length"):
        return replace(spec, usual=spec.length or spec.grid.period, longest=spec.length)
    durations = np.array([cycle.duration for cycle in cycles])
    shorter, usual, longer = np.quantile(durations, [0.1, 0.5, 0.9])
    is_steady = longer - shorter <= _STEADY * usual
    pauses = [b.start - a.start - a.duration for a, b in pairwise(cycles)]
    return replace(
        spec,
        usual=int(usual),
        longest=longest_of(cycles),
        whole_from=int(shorter * (1 if is_steady else 0.9)) if is_steady or spec.pauses else None,
        silence=max(spec.silence, int(2 * np.quantile(pauses, 0.95)) * spec.pauses),
    )


def _with_points(spec: CycleSpec, cycles: Sequence[Piece]) -> CycleSpec:
    samples = int(np.median([c.duration if spec.cut == "row" else len(c.times) for c in cycles]))
    readings = spec.usual // spec.grid.period if spec.held else 0  # had each been recorded
    if max(samples, readings) < FEWEST_SAMPLES:
        raise WheeltapError(
            f"a cycle has only {counted(samples, 'reading')}, and needs {FEWEST_SAMPLES}: "
            "check --cycle, or train without it"
        )
    if samples * len(spec.signals) > _MOST_VALUES:
        raise WheeltapError(
            f"a cycle of {samples:,} readings of {counted(len(spec.signals), 'signal')} is over "
            f"the limit of {_MOST_VALUES:,} values: thin the readings, or --ignore some signals"
        )
    return replace(spec, points=min(max(samples, readings), _POINTS), moving=spec.signals)


def _first_cycles(samples: Samples, cycles: Sequence[Piece]) -> Samples:
    """Enough readings to fit an alignment to, if this file has them."""
    rows = int(_ALIGNED_CYCLES * np.mean([len(cycle.times) for cycle in cycles]))
    start = int(np.searchsorted(samples.times, cycles[0].times[0])) % len(samples)
    span = math.ceil(rows * len(samples) / max(len(np.unique(samples.times)), 1))
    return samples.take(slice(max(0, min(start - 1, len(samples) - span)), start + span))


def _with_alignment(spec: CycleSpec, samples: Samples) -> CycleSpec:
    def curves_by(spec: CycleSpec) -> Floats:
        return curves_of(_whole(samples, spec), spec)

    plain = curves_by(spec)
    if len(plain) < 2:
        return spec
    if spec.cut == "length":  # unaligned windows slip, so only the first few agree
        return _with_reference(spec, curves_by(_with_reference(spec, plain[:5])))
    spec = _with_reference(spec, plain)
    if not any(spec.weights):
        return spec
    # A mean of unaligned cycles is blurred, so the warp begins from the most typical cycle.
    typical = np.nan_to_num(plain[_misfits(spec, plain).argmin()])
    warping = replace(spec, warps=True, reference=stored(typical))
    warping = _with_reference(warping, warped := curves_by(warping))
    warping = replace(warping, weights=spec.weights)
    is_worth_it = np.median(_misfits(warping, warped)) < _WORTH_WARPING * np.median(
        _misfits(spec, plain)
    )
    return warping if is_worth_it else spec


def _with_reference(spec: CycleSpec, curves: Floats) -> CycleSpec:
    """A signal counts by how much of its variance is its shape, and not noise or drift."""
    reference = quantile(curves, 0.5)
    shape = reference.var(1)
    total = shape + np.nan_to_num(np.square(curves - reference)).mean((0, 2))
    weights = shape / np.where(total > 0, total, 1) ** 1.5
    return replace(spec, reference=stored(reference), weights=stored(weights[None])[0])


def _misfits(spec: CycleSpec, curves: Floats) -> Floats:
    errors = np.nan_to_num(curves - spec.reference) * np.array(spec.weights)[:, None]
    misfits: Floats = np.square(errors).mean((1, 2))
    return misfits


def curves_of(cycles: Sequence[Piece], spec: CycleSpec) -> Floats:
    """(cycles, signals, points)"""
    curves = np.array([cycle.curves for cycle in cycles], float)
    return curves.reshape(len(cycles), len(spec.signals), spec.points)
