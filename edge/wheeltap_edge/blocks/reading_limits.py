"""The user's limits on the signals of a cycle. Each reading is held to them as it comes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct, field

from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.clock.align import Rows
from wheeltap_edge.families.detector import Scores
from wheeltap_edge.families.signals.features import Features, FeatureState
from wheeltap_edge.families.signals.operating_limits import (
    BROKEN_SCORE,
    OperatingLimit,
    past_its_limit,
)
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.readings import Times
from wheeltap_proto.incident import Evidence, Incident

_CALM_CYCLES = 3  # close the incident, so that a peak in every cycle is one


class LimitState(Struct):
    incident: Incident | None = None
    passed: dict[str, Evidence] = {}  # the furthest reading beyond each limit
    # The first and the last reading beyond one, of the latest incident and any whose rows wait.
    spans: list[tuple[int, int]] = []
    stops: FeatureState = field(default_factory=FeatureState)


class ReadingLimits:
    """The family would hear of a reading only once its cycle has ended, which may take hours."""

    def __init__(self, spec: CycleSpec, units: dict[str, str], reporter: Reporter) -> None:
        self._limits = [(each, spec.names.index(each.signal)) for each in spec.limits]
        self._stops = Features(
            SignalSpec(names=spec.names, grid=spec.grid, off=spec.off, grace=spec.grace)
        )
        self._units, self._reporter, self._hold = units, reporter, _CALM_CYCLES * spec.usual
        self.state = LimitState()

    def watch(self, rows: Rows) -> Iterator[tuple[int, Incident]]:
        """Each report, after the row that brought it."""
        state, times = self.state, rows.times
        if not (self._limits or state.incident):
            return
        self._stops.state = state.stops
        _, off = self._stops.advance(times, rows.values)
        is_broken = np.zeros((len(rows), len(self._limits)), bool)
        for at, (limit, column) in enumerate(self._limits):
            is_broken[:, at] = limit.is_broken_by(rows.values[:, column], off)
        calm_from = 0
        for row, at in np.argwhere(is_broken).tolist():
            yield from self._close_if_due(times, calm_from, row + 1)
            limit, column = self._limits[at]
            if report := self._note(limit, times.item(row), rows.values.item(row, column)):
                yield row, report
            calm_from = row + 1
        yield from self._close_if_due(times, calm_from, len(times))

    def flag(self, scores: Scores) -> None:
        state, times = self.state, scores.times
        assert times is not None
        for first, last in state.spans:
            scores.anomaly[(first <= times) & (times < last + self._hold)] = True
            beyond = (first <= times) & (times <= last)
            scores.score[beyond] = np.fmax(scores.score[beyond], BROKEN_SCORE)
        *earlier, latest = state.spans
        state.spans = [span for span in earlier if span[1] + self._hold > times.item(-1)] + [latest]

    def finish(self) -> list[Incident]:
        was = self.state.incident
        return [now] if was and (now := revised(was, **self._details())) != revised(was) else []

    def _note(self, limit: OperatingLimit, time: int, value: float) -> Incident | None:
        state, was = self.state, self.state.incident
        state.spans.append((state.spans.pop()[0] if was else time, time))
        if not limit.note_furthest(value, state.passed):
            return None
        opened = self._reporter.opened("process", time, "limit", **self._details())
        state.incident = revised(was, **self._details()) if was else opened
        return state.incident

    def _close_if_due(self, times: Times, first: int, stop: int) -> Iterator[tuple[int, Incident]]:
        state = self.state
        if state.incident:
            last = state.spans[-1][1]
            is_due = (times[first:stop] < last) | (times[first:stop] >= last + self._hold)
            if is_due.any():
                report = closed(state.incident, last + self._hold, **self._details())
                state.incident, state.passed = None, {}
                yield first + int(is_due.argmax()), report

    def _details(self) -> dict[str, Any]:
        signals = tuple(self.state.passed.values())
        summary = "; ".join(past_its_limit(each, self._units) for each in signals)
        return {
            "signals": signals,
            "summary": summary,
            "severity": "high",
            "peak_score": BROKEN_SCORE,
        }
