"""Datasets as the rows that a graph reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.clock.align import Aligner
from wheeltap_edge.families.signals.features import GAP_PERIODS, Features, Inputs, absent
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import BAD, Floats, Samples, Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.dataset import Dataset

_MAX_CELLS = 24_000_000  # of all the datasets together; a month of 9 signals at 1 Hz
_STRETCHES = 64  # spread evenly over data that is too long to take whole
_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Series:
    """Rows in time order, with a few empty ones at each break."""

    name: str
    inputs: Inputs
    given_rows: int

    @property
    def values(self) -> NDArray[np.float32]:
        return self.inputs[:, :-1]

    @property
    def rows(self) -> int:
        """How many hold a value."""
        return len(self.inputs) - int(np.isnan(self.values).all(1).sum())

    def thinned(self, most_cells: int) -> "Series":
        spans = stretches(len(self.inputs), most_cells / self.inputs.size)
        if len(spans) == 1:
            return self
        return Series(self.name, _with_breaks([self.inputs[s] for s in spans]), self.given_rows)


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
    for dataset, samples in zip(datasets, everything, strict=True):
        is_normal = dataset.is_normal(normal)
        parts = []
        for span in stretches(len(samples), _MAX_CELLS / max(cells, 1)):
            part = samples.take(span)
            if not is_normal[span].all():
                values = np.where(is_normal[span, None], part.values, BAD)
                part = Samples(part.names, part.times, values, part.dated, part.held)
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
    features, signals = Features(replace(spec, daily=True)), len(spec.names)
    pieces = [absent(0, signals)]
    for times, values in aligned(parts, spec):
        gaps = features.gaps(times)
        inputs = features.inputs(times, *features.advance(times, values))
        spans = pairwise([0, *gaps, len(inputs)])
        pieces.append(_with_breaks([inputs[start:stop] for start, stop in spans]))
    inputs = np.concatenate(pieces)
    inputs[np.isinf(inputs)] = np.nan
    return Series(name, _without_long_breaks(inputs), given_rows)


def joined(group: Sequence[Series]) -> Series:
    inputs = group[0].inputs if len(group) == 1 else _with_breaks([s.inputs for s in group])
    return Series(group[0].name, inputs, sum(series.given_rows for series in group))


def _with_breaks(pieces: Sequence[Inputs]) -> Inputs:
    pause = absent(GAP_PERIODS, pieces[0].shape[1] - 1)
    return np.concatenate([part for piece in pieces for part in (pause, piece)][1:])


def _without_long_breaks(inputs: Inputs) -> Inputs:
    """A night off would otherwise be a whole held-out block."""
    rows = np.arange(len(inputs))
    is_empty = np.isnan(inputs[:, :-1]).all(1)
    latest = np.maximum.accumulate(np.where(is_empty, -1 - GAP_PERIODS, rows))
    return inputs[rows - latest <= GAP_PERIODS]
