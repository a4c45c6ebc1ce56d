"""Running a graph of signals over a stream: its recent rows, and the expert in charge."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wheeltap_edge.families.graph import Graph
from wheeltap_edge.families.signals import outputs as graph
from wheeltap_edge.families.signals.features import Gaps, Inputs, absent
from wheeltap_edge.families.signals.held_values import HeldValues
from wheeltap_edge.families.signals.outputs import CHANGE, Outputs
from wheeltap_edge.families.signals.spec import ExpertSpec, SignalSpec

Numbers = NDArray[np.float32]

_BLOCK_CELLS = 1 << 15  # keeps the graph's arrays in the cache
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 128, 1024  # over more rows, running sums would lose digits


class Stretch(NamedTuple):
    """Rows that one expert judged."""

    rows: slice
    expert: int
    window: Inputs  # the graph's memory, then these rows
    raw_score: Numbers
    top_column: NDArray[np.int64]
    widening: float = 1  # of the graph's limits, which `raw_score` allows for


class ScorerState(Struct):
    names: tuple[str, ...]
    counters: tuple[int, ...]
    origin: tuple[float, ...]
    past: bytes
    expert: ExpertSpec


class Scorer:
    def __init__(self, spec: SignalSpec, content: bytes, units: Mapping[str, str]) -> None:
        self.spec, self.units = spec, units
        self._graph = Graph(content)
        self._block = min(max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // len(spec.names)), _MAX_BLOCK_ROWS)
        self._nothing = self._past = absent(spec.memory, len(spec.names))
        self._has_rivals = len(spec.experts) > 1
        self._brief = [graph.RAW_SCORE, graph.TOP_COLUMN, *graph.ROUTING_NAMES * self._has_rivals]
        self.held_values = HeldValues(spec)
        self.expert = 0

    def judge(self, window: Inputs, expert: int) -> Outputs[Numbers]:
        rows = len(window) - self.spec.memory
        outputs = self._run(window, expert, [*graph.OUTPUT_NAMES])
        judged = Outputs(*(part[len(part) - rows :] for part in outputs))
        return self.held_values.allow_for(window, judged)

    def judge_apart(self, rows: Inputs, expert: int) -> Numbers:
        """The normalised residuals that need no past, of rows that have none."""
        outputs = self.judge(np.concatenate([self._nothing, rows]), expert)
        return outputs.normalised[:, : CHANGE * len(self.spec.names)]

    def follow(self, inputs: Inputs, gaps: Gaps) -> Iterator[Stretch]:
        """Judge the next rows. Lost rows join the past as empty ones, and a new expert has none."""
        for start, stop in zip([0, *gaps], [*gaps, len(inputs)], strict=True):
            handed_over, block = -1, self._block
            while start < stop:
                window = np.concatenate([self._past, inputs[start : min(stop, start + block)]])
                expert = self.expert
                raw_score, top_column, *rivalry = self._run(window, expert, self._brief)
                rows, skip = len(raw_score), int(handed_over == start)
                if turn := rivalry and self._turn(window, raw_score, *rivalry, skip=skip):
                    rows, self.expert = turn
                    window = window[: self.spec.memory + rows]
                    raw_score, top_column = raw_score[:rows], top_column[:rows]
                    handed_over = start + rows
                # The rest of a block is wasted at a turn, and one turn often follows another.
                block = _MIN_BLOCK_ROWS if turn else min(2 * block, self._block)
                self._past = self._nothing if turn else window[rows:].copy()
                if rows:
                    if self.held_values.follow(window):
                        raw_score, top_column, *_ = self.judge(window, expert)
                    yield Stretch(slice(start, start + rows), expert, window, raw_score, top_column)
                start += rows
            if stop < len(inputs):
                lost = self._nothing[: gaps[stop]]
                self._past = np.concatenate([self._past[len(lost) :], lost])

    def snapshot(self) -> ScorerState:
        spec = self.spec
        past, expert = self._past.tobytes(), spec.experts[self.expert]
        return ScorerState(spec.names, spec.counters, spec.origin, past, expert)

    def restore(self, saved: ScorerState) -> None:
        spec = self.spec
        if (saved.names, saved.counters) != (spec.names, spec.counters):
            return
        self.expert = spec.experts.index(saved.expert) if saved.expert in spec.experts else 0
        past = np.frombuffer(saved.past, np.float32).reshape(-1, len(spec.names) + 1)
        if spec.daily and not past[:, -1].any():  # the last model noted no times of day
            return
        self._past = np.concatenate([self._nothing, past])[-spec.memory :]
        self._past[:, :-1] += np.subtract(saved.origin, spec.origin)

    def _run(self, window: Inputs, expert: int, outputs: list[str]) -> list[NDArray[Any]]:
        choice = [np.array([expert])] if self._has_rivals else []
        results = self._graph.run(window, *choice, only=outputs)
        if self.spec.threshold != 1 and outputs[0] == graph.RAW_SCORE:
            results[0] = results[0] / self.spec.threshold
        return results

    def _turn(
        self, window: Inputs, raw_score: Numbers, alone: Numbers, leads: Numbers, *, skip: int
    ) -> tuple[int, int] | None:
        """The first row, past `skip`, at which another expert takes over, and which one.

        `alone` is each row's raw score without its past. Where `leads`, (rows, experts), is over
        1.0, the router proposes that expert. But none takes a row that it finds stranger.
        """
        if max(leads.max(), raw_score.max()) <= 1:
            return None
        leads[:, self.expert] = -np.inf
        rank = np.argsort(np.argsort(-leads))
        own, config = alone[:, None], self.spec.detection
        # What each expert must score under, to take each row.
        bars = config.takeover * ((own > 1) & (rank < config.runners_up) & np.isfinite(leads))
        bars = np.where((rank == 0) & (leads > 1), own, bars)
        bars[:skip] = 0
        takes = np.zeros(bars.shape, bool)
        for rival in np.flatnonzero(bars.any(0)).tolist():
            rows = np.flatnonzero(bars[:, rival])
            offered = np.concatenate([self._nothing, window[self.spec.memory + rows]])
            [theirs] = self._run(offered, rival, [graph.ALONE])
            # An inflated threshold would mask faults that are nothing like that expert's rows.
            most = self.spec.experts[rival].typical or np.inf
            takes[rows, rival] = theirs < np.minimum(bars[rows, rival], most)
        if not takes.any():
            return None
        row = int(takes.any(1).argmax())
        return row, int(np.where(takes[row], leads[row], -np.inf).argmax())
