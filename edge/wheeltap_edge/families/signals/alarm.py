"""From the scores of signals to process incidents."""

from typing import Any

import numpy as np
from msgspec import Struct, field

from wheeltap_edge.families.signals.explanation import blame, is_changeover
from wheeltap_edge.families.signals.features import Inputs, Mask
from wheeltap_edge.families.signals.scorer import Scorer, Stretch
from wheeltap_edge.incidents.latch import Latch
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.readings import Floats, Times
from wheeltap_proto.incident import Evidence, Incident
from wheeltap_proto.times import format_duration


class Changeover(Struct):
    """While one is under way, no incident opens."""

    start: int
    expert: int  # that it set out from
    calm_rows: int = 0


class AlarmState(Struct):
    latch: Latch
    incident: Incident | None = None  # as last reported
    peak: float = 0.0
    reported: float = field(default=0.0, name="strength")  # the highest score at the last report
    age: int = 0
    review_at: int = 0
    changeover: Changeover | None = None


class ProcessAlarm:
    def __init__(self, scorer: Scorer, reporter: Reporter) -> None:
        self._scorer = scorer
        self._reporter = reporter
        self._config = config = scorer.spec.detection
        hold = config.slow_hold if scorer.spec.grid.period >= config.slow_period else config.hold
        self.state = AlarmState(Latch(config.delay, hold))

    def watch(
        self, stretch: Stretch, times: Times, score: Floats, off: Mask | None, out: list[Incident]
    ) -> Mask:
        """Which rows are in an incident. A row with no score changes nothing, unless it is off."""
        state, anomaly = self.state, np.zeros(len(score), bool)
        if state.latch.is_at_rest and not state.changeover and score.max() <= 1:
            return anomaly
        is_off = [False] * len(score) if off is None else off.tolist()
        for row, (time, value) in enumerate(zip(times.tolist(), score.tolist(), strict=True)):
            if is_off[row]:
                self._close(time, out)
            elif state.changeover and self._waits(state.changeover, stretch.expert, time, value):
                pass
            elif value > 1 or (value <= 1 and not state.latch.is_at_rest):
                self._step(stretch, row, time, value, out)
            anomaly[row] = state.latch.on
        return anomaly

    def finish(self, out: list[Incident]) -> None:
        state = self.state
        if state.incident and state.incident.peak_score != state.peak:
            state.incident = revised(state.incident, peak_score=state.peak)
            out.append(state.incident)

    def _step(
        self, stretch: Stretch, row: int, time: int, score: float, out: list[Incident]
    ) -> None:
        state, raw_score = self.state, stretch.raw_score.item(row)
        if score > 1:
            state.peak = max(0 if state.latch.is_at_rest else state.peak, round(score, 3))
        calm = 1 if raw_score < self._config.release else self._config.uneasy
        if not state.latch.flips(troubled=score > 1, calm=calm):
            state.age += 1
            is_due = state.age >= state.review_at and score > self._config.severe * state.peak
            if state.incident and is_due:
                self._review(state.incident, self._window(stretch, row), stretch.expert, out)
        elif state.incident:
            self._close(time, out)
        else:
            state.reported = raw_score
            self._open(self._window(stretch, row), stretch.expert, time, out)

    def _open(self, window: Inputs, expert: int, time: int, out: list[Incident]) -> None:
        state = self.state
        if not state.changeover and is_changeover(self._scorer, window[-1], expert):
            state.changeover, state.latch.on = Changeover(time, expert), False
            return
        state.incident = self._reporter.opened("process", time, **self._details(window, expert))
        state.age, state.review_at = 0, self._config.first_review
        out.append(state.incident)

    def _review(self, was: Incident, window: Inputs, expert: int, out: list[Incident]) -> None:
        """Report again only if the fault has grown much, or other signals are to blame."""
        state, now = self.state, revised(was, **self._details(window, expert))
        state.review_at = state.age * self._config.first_review
        blamed_before, blamed_now = ({e.name for e in report.signals} for report in (was, now))
        if blamed_now != blamed_before or state.peak > 2 * state.reported:
            state.incident, state.reported = now, max(state.reported, state.peak)
            out.append(now)

    def _close(self, time: int, out: list[Incident]) -> None:
        state = self.state
        if state.incident:
            out.append(closed(state.incident, time, peak_score=state.peak))
        state.incident, state.latch.on, state.latch.run = None, False, 0

    def _waits(self, changeover: Changeover, expert: int, time: int, score: float) -> bool:
        """A changeover ends by settling. Once its grace is spent, it gets no more until then."""
        changeover.calm_rows = changeover.calm_rows + 1 if score <= 1 else 0
        in_grace = 0 <= time - changeover.start <= self._scorer.spec.grace
        has_arrived = expert != changeover.expert
        if changeover.calm_rows >= self._config.first_review and (has_arrived or not in_grace):
            self.state.changeover = None
        return in_grace

    def _window(self, stretch: Stretch, row: int) -> Inputs:
        return stretch.window[row : row + self._scorer.spec.memory + 1]

    def _details(self, window: Inputs, expert: int) -> dict[str, Any]:
        signals = blame(self._scorer, window, expert)
        return {
            "signals": signals,
            "summary": "; ".join(map(self._sentence, signals)),
            "regime": self._scorer.spec.experts[expert].regime,
            "peak_score": self.state.peak,
        }

    def _sentence(self, evidence: Evidence) -> str:
        spec = self._scorer.spec
        state = f"is {evidence.observed:.5g}"
        if spec.names.index(evidence.name) in spec.counters:
            state = f"rises by {evidence.observed:.5g} in {format_duration(spec.grid.period)}"
        return f"{evidence.name} {state}, expected {evidence.expected:.5g}"
