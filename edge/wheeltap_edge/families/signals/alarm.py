"""One process incident at a time: when it opens, is reported again, and closes."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from wheeltap_edge.families.signals.diagnosis import Diagnosis, DiagnosisState
from wheeltap_edge.families.signals.explanation import is_changeover
from wheeltap_edge.families.signals.extent import JUMP, Extent
from wheeltap_edge.families.signals.features import Inputs
from wheeltap_edge.families.signals.naming import Namer, NamerState
from wheeltap_edge.families.signals.scorer import Scorer
from wheeltap_edge.families.signals.urgency import Urgency, UrgencyState
from wheeltap_edge.incidents.latch import Latch, OffDelay
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.readings import Floats
from wheeltap_proto.incident import SEVERITIES, Incident
from wheeltap_proto.times import MINUTE, to_micros

_GROWTH = 3  # of the peak, before it is reported again; it also grows as the averages fill
_RAREST_REVIEW = 32  # times the first wait; blaming costs as much as scoring a thousand rows
_LONGEST_CYCLE = 15 * MINUTE  # that is worth waiting for, before an incident closes
SLIGHT = 1.5  # a raw score that healthy time hardly ever reaches


class Changeover(Struct):
    """While one is under way, no incident opens."""

    start: int
    expert: int  # that it set out from
    calm_rows: int = 0


class AlarmState(Struct):
    latch: Latch
    incident: Incident | None = None  # as last reported
    peak: float = 0.0
    was_large: bool = False  # the last incident
    age: int = 0
    review_at: int = 0
    changeover: Changeover | None = None
    diagnosis: DiagnosisState | None = None  # only in a snapshot,
    urgency: UrgencyState | None = None  # and so are these
    namer: NamerState | None = None
    off_delay: OffDelay = field(default_factory=OffDelay)
    extent: Extent = field(default_factory=Extent)


class Row(NamedTuple):
    time: int
    score: float  # NaN if the row says nothing of the incident
    raw_score: float
    readings: Floats
    is_broken: bool
    is_off: bool
    window: Inputs
    expert: int

    @property
    def is_odd(self) -> bool:
        """Whether the model objects to it, and not only a limit."""
        return self.raw_score > 1 if self.is_broken else self.score > 1


class ProcessAlarm:
    def __init__(self, scorer: Scorer, reporter: Reporter, namer: Namer) -> None:
        self._scorer, self.namer = scorer, namer
        self._reporter = reporter
        self._config = config = scorer.spec.detection
        self._period = scorer.spec.grid.period
        hold = config.slow_hold if self._period >= config.slow_period else config.hold
        # A fault may show in only one part of each cycle.
        self._hold = max(hold, min(scorer.spec.cycle, _LONGEST_CYCLE // self._period))
        self._diagnosis = Diagnosis(scorer, DiagnosisState())
        self._urgency = Urgency(scorer, UrgencyState())
        self.state = AlarmState(Latch(config.delay, self._hold))

    @property
    def is_at_rest(self) -> bool:
        return self.state.latch.is_at_rest and not self.state.changeover

    @property
    def signals(self) -> frozenset[str]:
        """Those that its open incident accounts for."""
        if not (incident := self.state.incident):
            return frozenset()
        return frozenset([*self.state.extent.signals, *(each.name for each in incident.signals)])

    def take(self, row: Row, out: list[Incident]) -> None:
        """A row with no score changes nothing, unless it is off."""
        state = self.state
        if row.is_off:  # only limits count, and with their off-delay
            if row.is_broken or (state.incident and self._urgency.state.passed):
                self._step(row._replace(score=row.score if row.is_broken else 0, raw_score=0), out)
            else:
                self._close(row.time, out)
        elif self._waits(row) and not (row.is_broken or state.incident):
            pass
        elif row.score > 1 or (row.score <= 1 and not state.latch.is_at_rest):
            self._step(row, out)
        elif state.incident:
            self._urgency.note(row.readings, is_broken=False)

    def finish(self, out: list[Incident]) -> None:
        if was := self.state.incident:
            self._diagnosis.take_up_height()
            if (now := revised(was, **self._details())) != revised(was):
                self._report(now, out)

    def snapshot(self) -> AlarmState:
        urgency = self._urgency.state if self.state.incident else None
        diagnosis, namer = self._diagnosis.state, self.namer.state
        return replace(self.state, diagnosis=diagnosis, urgency=urgency, namer=namer)

    def restore(self, saved: AlarmState) -> None:
        """The delays are this model's, whichever took the snapshot."""
        hold = self._hold * saved.off_delay.factor
        self.state = replace(saved, latch=replace(saved.latch, delay=self._config.delay, hold=hold))
        told = DiagnosisState(blamed=saved.incident.signals if saved.incident else ())
        self.namer.restore(saved.namer or NamerState())
        self._diagnosis = Diagnosis(self._scorer, saved.diagnosis or told)
        start = to_micros(saved.incident.start) if saved.incident else 0
        self._urgency.state = saved.urgency or UrgencyState(start)

    def _step(self, row: Row, out: list[Incident]) -> None:
        state, is_troubled = self.state, row.score > 1 and not self._is_echo(row)
        if is_troubled:
            state.peak = max(0 if state.latch.is_at_rest else state.peak, round(row.score, 3))
        is_clear = is_troubled and row.raw_score >= (self._config.at_once or np.inf)
        if (row.is_broken or is_clear) and not state.incident:  # a limit has no on-delay either
            state.latch.run = state.latch.delay
        calm = 1 if row.raw_score < self._config.release else self._config.uneasy
        flipped = state.latch.flips(troubled=is_troubled, calm=calm)
        if flipped and state.incident:
            self._close(row.time, out)
        elif flipped:
            self._open(row, out)
        elif state.incident:
            self._follow(state.incident, row, out)
            named = [each.name for each in state.incident.signals]
            state.extent.follow(self._scorer, row.window, row.expert, named, self._diagnosis.height)
            is_telling = is_troubled and not row.is_off  # a stop says nothing of the fault's name
            if is_telling and self.namer.follow(row.window, row.expert):
                self._report(revised(state.incident), out)

    def _is_echo(self, row: Row) -> bool:
        """A large fault stays in the long averages, and a little noise then tips one over."""
        state, since = self.state, row.time - self.state.off_delay.ended
        is_soon = not state.incident and 0 <= since < self._config.echo * self._period
        return is_soon and state.was_large and row.raw_score < SLIGHT and not row.is_broken

    def _open(self, row: Row, out: list[Incident]) -> None:
        state, may_wait = self.state, not (self.state.changeover or row.is_broken)
        if may_wait and is_changeover(self._scorer, row.window[-1], row.expert):
            state.changeover, state.latch.on = Changeover(row.time, row.expert), False
            return
        state.age, state.review_at = 0, self._config.first_review
        self._diagnosis = Diagnosis(self._scorer, DiagnosisState())
        if row.is_odd:
            self._diagnosis.note_height(row.window, row.expert, row.raw_score)
            self._diagnosis.take_up_height()
        self._urgency.begin(row.window, row.readings, row.time)
        self._urgency.note(row.readings, is_broken=row.is_broken, is_off=row.is_off)
        regime = self._scorer.spec.experts[row.expert].regime
        details, before = self._details(), state.off_delay
        cause, pause = details["signals"][0].name, row.time - before.ended
        self.namer.begin(
            row.window, row.expert, pause / self._period if cause == before.cause else np.inf
        )
        self._report(self._reporter.opened("process", row.time, regime=regime, **details), out)
        state.extent, plain = Extent(), self._hold * self._period
        state.latch.hold = self._hold * state.off_delay.begin(row.time, plain, self._period, cause)

    def _follow(self, was: Incident, row: Row, out: list[Incident]) -> None:
        """Report again only if it has grown much, matters more, or other signals are to blame."""
        urgency = self._urgency
        is_news = urgency.note(row.readings, is_broken=row.is_broken, is_off=row.is_off)
        if row.score <= 1:
            return
        is_reviewed = row.is_odd and self._review(row)
        if urgency.is_due:
            is_news |= urgency.check(row.window, row.expert, row.time)
        is_news |= was.severity == "low" and not self._is_slight
        if is_news:
            self._diagnosis.take_up_height()
        elif not is_reviewed:
            return
        now = revised(was, **self._details())
        blamed_before, blamed_now = ({(e.name, e.aspect) for e in i.signals} for i in (was, now))
        # A large fault's score is still climbing towards its raw score at the first review.
        has_grown = self.state.peak > max(_GROWTH * (was.peak_score or 0), row.raw_score / _GROWTH)
        if is_news or has_grown or (blamed_now, now.severity) != (blamed_before, was.severity):
            self._report(replace(now, regime=self._scorer.spec.experts[row.expert].regime), out)

    def _review(self, row: Row) -> bool:
        """Says whether the blame was due for a review."""
        state, diagnosis, config = self.state, self._diagnosis, self._config
        state.age += 1
        if row.raw_score > diagnosis.height:
            if row.raw_score > JUMP * diagnosis.height and state.age > config.first_review:
                state.review_at = min(state.review_at, state.age + config.delay)
            diagnosis.note_height(row.window, row.expert, row.raw_score)
        if state.age < state.review_at:
            return False
        diagnosis.review(row.window, row.expert, row.raw_score)
        # The wait grows where the blame keeps changing, and with the incident's age.
        wait = max(config.first_review << diagnosis.state.changes // 2, state.age // _RAREST_REVIEW)
        state.review_at = state.age + min(wait, _RAREST_REVIEW * config.first_review)
        return True

    @property
    def _is_slight(self) -> bool:
        """Barely over the threshold, and only briefly so far, as most false incidents are."""
        return self._diagnosis.height < SLIGHT and self.state.age < self._config.first_review

    def _details(self, *, is_over: bool = False) -> dict[str, Any]:
        """An incident's severity never falls."""
        state, blame = self.state, self._diagnosis.details(is_over=is_over)
        severity = self._urgency.severity(state.peak, is_slight=self._is_slight)
        if state.incident:
            severity = max(severity, state.incident.severity, key=SEVERITIES.index)
        details = self._urgency.details(blame, is_over=is_over)
        return details | {"peak_score": state.peak, "severity": severity}

    def _report(self, incident: Incident, out: list[Incident]) -> None:
        self.state.incident = incident
        out.append(self.namer.named(incident))

    def _close(self, time: int, out: list[Incident]) -> None:
        state = self.state
        if state.incident:
            self._diagnosis.take_up_height()
            self._report(closed(state.incident, time, **self._details(is_over=True)), out)
            state.off_delay.ended, state.was_large = time, state.peak > SLIGHT**2
        state.incident, state.latch.on, state.latch.run = None, False, 0

    def _waits(self, row: Row) -> bool:
        """A changeover ends by settling. Once its grace is spent, it gets no more until then."""
        if (changeover := self.state.changeover) is None:
            return False
        changeover.calm_rows = changeover.calm_rows + 1 if row.score <= 1 else 0
        in_grace = 0 <= row.time - changeover.start <= self._scorer.spec.grace
        has_arrived = row.expert != changeover.expert
        if changeover.calm_rows >= self._config.first_review and (has_arrived or not in_grace):
            self.state.changeover = None
        return in_grace
