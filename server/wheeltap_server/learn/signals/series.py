"""Datasets as the rows that a graph reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import cast

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from wheeltap_edge.clock.align import Aligner
from wheeltap_edge.families.signals.features import (
    GAP_PERIODS,
    Features,
    FeatureState,
    Gaps,
    Inputs,
    Mask,
    absent,
)
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import BAD, Floats, Samples, Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.dataset import Dataset

# Bounds on time and memory, in readings.
FITTED_CELLS = 1_500_000  # that everything but the threshold is fitted to
SAMPLE_CELLS = 400_000  # that a mean, a quantile or a covariance is taken from
CHUNK_CELLS = 1 << 20  # at a time, where each step takes memory for them again

_MAX_CELLS = 24_000_000  # of all the datasets together; a month of 9 signals at 1 Hz
_STRETCHES = 64  # spread evenly over data that is too long to take whole
_BLOCK_ROWS = 1 << 16
_BREAK_ROWS = 24  # over half of a baseline, so that no change is measured across a break


@dataclass(frozen=True)
class Series:
    """Rows in time order, with a few empty ones at each break."""

    name: str
    times: Times
    inputs: Inputs
    given_rows: int
    unshifted: NDArray[np.float32] | None = None  # the values, with like machines' offsets left in

    @property
    def values(self) -> NDArray[np.float32]:
        return self.inputs[:, :-1]

    @property
    def as_read(self) -> NDArray[np.float32]:
        """The values in which a stop or an error code is one number, whichever machine's it is."""
        return self.values if self.unshifted is None else self.unshifted

    @property
    def rows(self) -> int:
        """How many hold a value."""
        return len(self.inputs) - int(np.isnan(self.values).all(1).sum())

    def thinned(self, most_cells: int) -> "Series":
        spans = stretches(len(self.inputs), most_cells / self.inputs.size)
        if len(spans) == 1:
            return self
        return replace(joined([self.take(span) for span in spans]), given_rows=self.given_rows)

    def with_empty_rows(self, gaps: Gaps) -> "Series":
        at = [row for row, lost in gaps.items() for _ in range(min(lost, _BREAK_ROWS))]
        inputs = np.insert(self.inputs, at, absent(1, self.values.shape[1]), axis=0)
        unshifted = None if self.unshifted is None else np.insert(self.as_read, at, np.nan, axis=0)
        return replace(self, times=np.insert(self.times, at, 0), inputs=inputs, unshifted=unshifted)

    def take(self, rows: slice | Mask) -> "Series":
        times, unshifted = self.times[rows], None if self.unshifted is None else self.as_read[rows]
        return Series(self.name, times, self.inputs[rows], len(times), unshifted)


def stretches(rows: int, share: float) -> list[slice]:
    if share >= 1:
        return [slice(rows)]
    count = int(np.clip(rows * share // GAP_PERIODS**2, 1, _STRETCHES))
    length = max(1, int(rows * share / count))
    return [slice(at, at + length) for at in np.linspace(0, rows - length, count).astype(int)]


def normal_samples(datasets: Sequence[Dataset], normal: str | None) -> list[list[Samples]]:
    """Each dataset's normal rows, in stretches. Faulty rows become unusable, so nothing holds."""
    everything = [cast(Samples, dataset.readings) for dataset in datasets]
    cells = sum(np.count_nonzero(samples.values == samples.values) for samples in everything)
    chosen = []
    for dataset in datasets:
        parts = []
        for machine in dataset.by_machine().values():
            samples, is_normal = cast(Samples, machine.readings), machine.is_normal(normal)
            for span in stretches(len(samples), _MAX_CELLS / max(cells, 1)):
                part = samples.view(span)
                if not is_normal[span].all():
                    part = replace(part, values=np.where(is_normal[span, None], part.values, BAD))
                parts.append(part)
        chosen.append(parts)
    return chosen


def aligned(parts: Sequence[Samples], spec: SignalSpec) -> Iterator[tuple[Times, Floats]]:
    for part in parts:
        aligner, refused = Aligner(spec.names, spec.grid), 0
        for start in range(0, len(part) + _BLOCK_ROWS, _BLOCK_ROWS):
            block = part.take(slice(start, start + _BLOCK_ROWS))
            rows = aligner.feed(block) if len(block) else aligner.finish()
            usable = slice(None) if rows.slow is None else ~rows.slow
            times = rows.times[usable]
            refused += rows.skipped.total() + len(rows) - len(times)
            if len(times):
                yield times, rows.values[usable]
        if refused > len(part) / 2 and aligner.problems:
            raise WheeltapError(f"these rows cannot be learned, since {aligner.problems[0]}")


def series_of(name: str, parts: Sequence[Samples], spec: SignalSpec, given_rows: int) -> Series:
    features, signals = Features(structs.replace(spec, daily=True)), len(spec.names)
    pieces = [Series(name, np.zeros(0, np.int64), absent(0, signals), 0)]
    for machine, own in groupby(parts, lambda part: part.machine):
        features.state = FeatureState()  # one machine's rows are no past of another's
        for times, values in aligned([*own], spec):
            gaps = features.gaps(times)
            block = Series(name, times, features.inputs(times, *features.advance(times, values)), 0)
            if spec.machines:
                block = replace(block, unshifted=block.values.copy())
                block.values[:] -= np.array(spec.machines.of(machine, spec.names), np.float32)
            pieces.append(block.with_empty_rows(gaps))
    whole = _end_to_end(pieces)
    whole.inputs[np.isinf(whole.inputs)] = np.nan
    return without_long_breaks(replace(whole, given_rows=given_rows))


def joined(group: Sequence[Series]) -> Series:
    """With a break between each and the next."""
    if len(group) == 1:
        return group[0]
    nothing = absent(_BREAK_ROWS, group[0].values.shape[1])
    pause = Series("", np.zeros(_BREAK_ROWS, np.int64), nothing, 0)
    return _end_to_end([part for series in group for part in (pause, series)][1:])


def without_long_breaks(series: Series) -> Series:
    """A night off would otherwise be a whole held-out block."""
    rows = np.arange(len(series.inputs))
    is_empty = np.isnan(series.values).all(1)
    latest = np.maximum.accumulate(np.where(is_empty, -1 - _BREAK_ROWS, rows))
    return replace(series.take(rows - latest <= _BREAK_ROWS), given_rows=series.given_rows)


def _end_to_end(pieces: Sequence[Series]) -> Series:
    times = np.concatenate([piece.times for piece in pieces])
    inputs = np.concatenate([piece.inputs for piece in pieces])
    is_shifted = any(piece.unshifted is not None for piece in pieces)
    unshifted = np.concatenate([piece.as_read for piece in pieces]) if is_shifted else None
    return Series(pieces[0].name, times, inputs, sum(p.given_rows for p in pieces), unshifted)
