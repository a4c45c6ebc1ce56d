"""From the scores of signals to process incidents."""

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from wheeltap_edge.families.signals.diagnosis import Diagnosis, DiagnosisState
from wheeltap_edge.families.signals.explanation import is_changeover
from wheeltap_edge.families.signals.features import Inputs, Mask
from wheeltap_edge.families.signals.scorer import Scorer, Stretch
from wheeltap_edge.incidents.latch import Latch, OffDelay
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.readings import Floats, Times
from wheeltap_proto.incident import Incident

_GROWTH = 2  # of the peak, before it is reported again; it also grows as the averages fill
_JUMP = 2  # times the highest raw score so far: that is news, and brings the review forward
_RAREST_REVIEW = 5  # doublings of the wait, where the blame keeps changing


class Changeover(Struct):
    """While one is under way, no incident opens."""

    start: int
    expert: int  # that it set out from
    calm_rows: int = 0


class AlarmState(Struct):
    latch: Latch
    incident: Incident | None = None  # as last reported
    peak: float = 0.0
    age: int = 0
    review_at: int = 0
    changeover: Changeover | None = None
    diagnosis: DiagnosisState | None = None  # only in a snapshot
    off_delay: OffDelay = field(default_factory=OffDelay)


class ProcessAlarm:
    def __init__(self, scorer: Scorer, reporter: Reporter) -> None:
        self._scorer = scorer
        self._reporter = reporter
        self._config = config = scorer.spec.detection
        self._period = scorer.spec.grid.period
        self._hold = config.slow_hold if self._period >= config.slow_period else config.hold
        self._diagnosis = Diagnosis(scorer, DiagnosisState())
        self.state = AlarmState(Latch(config.delay, self._hold))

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
        if was := self.state.incident:
            self._diagnosis.take_up_height()
            now = revised(was, peak_score=self.state.peak, **self._diagnosis.details())
            if now != revised(was):
                self._report(now, out)

    def snapshot(self) -> AlarmState:
        return replace(self.state, diagnosis=self._diagnosis.state)

    def restore(self, saved: AlarmState) -> None:
        """The delays are this model's, whichever took the snapshot."""
        hold = self._hold * saved.off_delay.factor
        self.state = replace(saved, latch=replace(saved.latch, delay=self._config.delay, hold=hold))
        told = DiagnosisState(blamed=saved.incident.signals if saved.incident else ())
        self._diagnosis = Diagnosis(self._scorer, saved.diagnosis or told)

    def _step(
        self, stretch: Stretch, row: int, time: int, score: float, out: list[Incident]
    ) -> None:
        state, raw_score = self.state, stretch.raw_score.item(row)
        if score > 1:
            state.peak = max(0 if state.latch.is_at_rest else state.peak, round(score, 3))
        calm = 1 if raw_score < self._config.release else self._config.uneasy
        flipped = state.latch.flips(troubled=score > 1, calm=calm)
        if flipped and state.incident:
            self._close(time, out)
        elif flipped:
            self._open(self._window(stretch, row), stretch.expert, raw_score, time, out)
        elif state.incident and score > 1:
            self._follow(state.incident, self._window(stretch, row), stretch.expert, raw_score, out)

    def _open(
        self, window: Inputs, expert: int, raw_score: float, time: int, out: list[Incident]
    ) -> None:
        state = self.state
        if not state.changeover and is_changeover(self._scorer, window[-1], expert):
            state.changeover, state.latch.on = Changeover(time, expert), False
            return
        self._diagnosis = Diagnosis(self._scorer, DiagnosisState())
        self._diagnosis.note_height(window, expert, raw_score)
        self._diagnosis.take_up_height()
        regime, details = self._scorer.spec.experts[expert].regime, self._diagnosis.details()
        opened = self._reporter.opened(
            "process", time, regime=regime, peak_score=state.peak, **details
        )
        self._report(opened, out)
        plain, cause = self._hold * self._period, opened.signals[0].name
        state.latch.hold = self._hold * state.off_delay.begin(time, plain, self._period, cause)
        state.age, state.review_at = 0, self._config.first_review

    def _follow(
        self, was: Incident, window: Inputs, expert: int, raw_score: float, out: list[Incident]
    ) -> None:
        """Report again only if the fault has grown much, or other signals are to blame."""
        state, diagnosis, config = self.state, self._diagnosis, self._config
        state.age += 1
        if raw_score > diagnosis.height:
            if raw_score > _JUMP * diagnosis.height and state.age > config.first_review:
                state.review_at = min(state.review_at, state.age + config.delay)
            diagnosis.note_height(window, expert, raw_score)
        if state.age < state.review_at:
            return
        diagnosis.review(window, expert, raw_score)
        doublings = min(diagnosis.state.changes // 2, _RAREST_REVIEW)
        state.review_at = state.age + (config.first_review << doublings)
        now = revised(was, peak_score=state.peak, **diagnosis.details())
        blamed_before, blamed_now = ({e.name for e in report.signals} for report in (was, now))
        # A large fault's score is still climbing towards its raw score at the first review.
        has_grown = state.peak > max(_GROWTH * (was.peak_score or 0), raw_score / _GROWTH)
        if blamed_now != blamed_before or has_grown:
            self._report(replace(now, regime=self._scorer.spec.experts[expert].regime), out)

    def _report(self, incident: Incident, out: list[Incident]) -> None:
        self.state.incident = incident
        out.append(incident)

    def _close(self, time: int, out: list[Incident]) -> None:
        state = self.state
        if state.incident:
            self._diagnosis.take_up_height()
            details = self._diagnosis.details(is_over=True)
            out.append(closed(state.incident, time, peak_score=state.peak, **details))
            state.off_delay.ended = time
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
