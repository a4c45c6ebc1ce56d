"""The user's limits on the signals of a cycle. Each reading is held to them as it comes."""

from typing import Any

import numpy as np
from msgspec import Struct

from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.clock.align import Rows
from wheeltap_edge.families.detector import Scores
from wheeltap_edge.families.signals.off_condition import OffCondition
from wheeltap_edge.families.signals.operating_limits import BROKEN_SCORE, past_its_limit
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.rounding import significant, told_apart
from wheeltap_proto.incident import Evidence, Incident

_CALM_CYCLES = 3  # close the incident, so that a peak in every cycle is one


class LimitState(Struct):
    incident: Incident | None = None
    furthest: dict[str, Evidence] = {}  # beyond each limit
    # The first and the last reading beyond one, of the latest incident and any whose rows wait.
    spans: list[tuple[int, int]] = []


class ReadingLimits:
    def __init__(self, spec: CycleSpec, units: dict[str, str], reporter: Reporter) -> None:
        self._limits = [(each, spec.names.index(each.signal)) for each in spec.limits]
        self._off = OffCondition(spec.off, spec.names) if spec.off else None
        self._units, self._reporter, self._hold = units, reporter, _CALM_CYCLES * spec.usual
        self.state = LimitState()

    def watch(self, rows: Rows, out: list[Incident]) -> None:
        is_broken = np.zeros((len(rows), len(self._limits)), bool)
        for at, (limit, column) in enumerate(self._limits):
            is_broken[:, at] = limit.is_broken_by(rows.values[:, column])
        if self._off and is_broken.any():
            is_broken[self._off.holds(rows.values)] = False
        for row, at in np.argwhere(is_broken).tolist():
            self._close_if_due(rows.times.item(row), out)
            self._note(at, rows.times.item(row), rows.values.item(row, self._limits[at][1]), out)
        self._close_if_due(rows.times.item(-1), out)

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

    def _note(self, at: int, time: int, value: float, out: list[Incident]) -> None:
        state, limit = self.state, self._limits[at][0]
        known = state.furthest.get(key := limit.told({}))
        if known is None or limit.sign * (value - float(known.observed or 0)) > 0:
            value = told_apart(significant(value, 7), limit.value)[0]
            state.furthest[key] = Evidence(limit.signal, value, limit.value, limit=limit.value)
        first = state.spans.pop()[0] if state.incident else time
        state.spans.append((first, time))
        if known is None:
            was, details = state.incident, self._details()
            opened = self._reporter.opened("process", time, "limit", **details)
            state.incident = revised(was, **details) if was else opened
            out.append(state.incident)

    def _close_if_due(self, time: int, out: list[Incident]) -> None:
        state = self.state
        if state.incident and not 0 <= time - state.spans[-1][1] < self._hold:
            out.append(closed(state.incident, state.spans[-1][1] + self._hold, **self._details()))
            state.incident, state.furthest = None, {}

    def _details(self) -> dict[str, Any]:
        signals = tuple(self.state.furthest.values())
        summary = "; ".join(past_its_limit(each, self._units) for each in signals)
        return {
            "signals": signals,
            "summary": summary,
            "severity": "high",
            "peak_score": BROKEN_SCORE,
        }
