"""From readings to cycles and their features. Training and scoring both come this way."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.blocks.cutting import Cutter, Kind, Piece
from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.phases import Phases
from wheeltap_edge.blocks.shapes import Shapes
from wheeltap_edge.clock.align import Aligner, Rows
from wheeltap_edge.names import match_names
from wheeltap_edge.readings import BAD, Floats, Samples
from wheeltap_proto.times import SECOND

FEWEST_SAMPLES = 8  # of a cycle

_NUMBERED = re.compile(r"(.*?)[ ._\[]?(\d{1,6})\]?")


class Cycles:
    def __init__(self, spec: CycleSpec) -> None:
        self._spec, self._phases = spec, Phases(spec)
        self.aligner = Aligner(spec.names, spec.grid)
        self.cutter = None if spec.cut == "row" else Cutter(spec)
        self.shapes = Shapes(spec.templates, spec.sides)
        self._moves = np.isin(spec.signals, spec.moving)

    def feed(self, samples: Samples) -> Iterator[Piece]:
        if not self.cutter:
            return self._one_to_a_row(samples)
        rows = self.align(samples)
        return self.cutter.feed(rows.times, rows.values)

    def finish(self) -> Iterator[Piece]:
        if self.cutter:
            rows = self.aligner.finish()
            yield from self.cutter.feed(rows.times, rows.values)
            yield from self.cutter.finish()

    def align(self, samples: Samples) -> Rows:
        assert self.cutter
        self.cutter.state.is_held = held = samples.held or self._spec.held
        return self.aligner.feed(replace(samples, held=held))

    def singles(self, piece: Piece) -> Floats:
        """A cycle's duration is in seconds, or in samples where a row holds it."""
        if self._spec.cut == "row":
            return np.append(piece.values[0], piece.duration)
        return np.array([piece.duration / SECOND] * len(self._spec.singles))

    def stuck(self, piece: Piece) -> NDArray[np.bool_]:
        is_stuck: NDArray[np.bool_] = self._moves & (np.ptp(piece.curves, axis=1) == 0)
        return is_stuck

    def features(self, pieces: Sequence[Piece]) -> Samples:
        """A row for each of these whole cycles, at its first reading's time."""
        spec, rows = self._spec, []
        for piece in pieces:
            curves = np.where(self.stuck(piece)[:, None], np.nan, piece.curves)
            match = self.shapes.match(curves)
            pairs = np.column_stack([match.levels, match.strays])
            rows.append(np.append(pairs, self.singles(piece)))
        times = np.array([piece.times[0] for piece in pieces], np.int64)
        values = np.array(rows).reshape(len(pieces), len(spec.features))
        values[np.isnan(values)] = BAD  # or the last cycle's would hold
        # Cycles come at their own pace: none is too early, and none too late.
        return Samples(spec.features, times, values, dated=False, held=True)

    def _one_to_a_row(self, samples: Samples) -> Iterator[Piece]:
        spec, series = self._spec, numbered_series(samples.names)
        found = match_names(spec.signals, series) | match_names(spec.levels, samples.names)
        levels = np.full((len(samples), len(spec.levels)), np.nan)
        for column, name in enumerate(spec.levels):
            if name in found:
                levels[:, column] = samples.values[:, samples.names.index(found[name])]
        columns = [series.get(found.get(name, ""), []) for name in spec.signals]
        for row, values in enumerate(samples.values):
            parts = [values[each] for each in columns]
            length = max(np.flatnonzero(~np.isnan(part)).max(initial=-1) for part in parts) + 1
            if length < FEWEST_SAMPLES:
                continue
            table = np.full((len(parts), length), np.nan)
            for signal, part in enumerate(parts):
                table[signal] = _stretched(part, length)
            aligned = self._phases.align(np.arange(length) / length, table)
            at = slice(row, row + 1)
            start = samples.times.item(row)
            yield Piece(Kind.WHOLE, samples.times[at], levels[at], start, length, aligned)


@lru_cache(maxsize=16)
def numbered_series(names: tuple[str, ...]) -> dict[str, list[int]]:
    """The columns that hold the samples of one signal, as force.0, force.1 and so on do."""
    series: dict[str, dict[int, int]] = {}
    for column, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name):
            series.setdefault(match[1] or "value", {})[int(match[2])] = column
    return {
        name: [columns[number] for number in sorted(columns)]
        for name, columns in series.items()
        if len(columns) >= FEWEST_SAMPLES
    }


def _stretched(samples: Floats, length: int) -> Floats | float:
    """A signal may be sampled more slowly than another in its row."""
    own = np.flatnonzero(~np.isnan(samples)).max(initial=-1) + 1
    return samples[np.arange(length) * own // length] if own else np.nan
