"""Whether an asset is really being scored, and the data incidents that say when it is not."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct, field

from wheeltap_edge.clock.asset_clock import AssetClock
from wheeltap_edge.clock.flows import FAR_BEHIND
from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.clock.placing import LATE, Timed
from wheeltap_edge.clock.timeline import TOO_FAST
from wheeltap_edge.families.detector import Detection, Detector
from wheeltap_edge.families.family import Schema
from wheeltap_edge.formats.limits import NO_READINGS, RETAINED
from wheeltap_edge.incidents.reports import Reporter, closed
from wheeltap_edge.incidents.silence import Silence, SilenceState
from wheeltap_edge.readings import Times
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import MINUTE, format_duration

_BLANK = "no row holds a usable value"
_HARMLESS = {NO_READINGS, RETAINED, LATE, TOO_FAST}
_CLOCK_OFF_DELAY = 10 * MINUTE  # so that a clock that keeps stepping is told of once


class CoverageState(Struct):
    silence: SilenceState = field(default_factory=SilenceState)
    wrong_clock: Incident | None = None
    right_for: int = 0  # wall time since the clock was last wrong
    step: int = 0  # in the times of flows, until it is told


class Coverage:
    def __init__(self, state: CoverageState, reporter: Reporter, schema: Schema) -> None:
        self._state, self._reporter = state, reporter
        self.silence = Silence.of(schema, reporter, state.silence)

    @property
    def is_blind(self) -> bool:
        return self._state.silence.is_blind

    @property
    def is_impaired(self) -> bool:
        return bool(self._state.silence.incident or self._state.wrong_clock)

    @property
    def problems(self) -> list[str]:
        silence = self._state.silence.incident if self.is_blind else None
        return [incident.summary for incident in (silence, self._state.wrong_clock) if incident]

    def note(
        self, detection: Detection, detector: Detector, timed: Timed, now: int
    ) -> list[Incident]:
        """Rows need no score while the asset is off or starting up, or their cycle runs."""
        scores, times = detection.scores, detection.times
        if times is None or not len(times):
            self.silence.unscored(detection.skipped)
            return []
        has_score = not scores or scores.score.item(-1) >= 0 or not np.isnan(scores.score).all()
        if has_score or detector.status in ("off", "warming"):
            is_held = bool(timed.live and timed.live.held)
            has_stepped = timed.has_stepped if timed.live else self._flows_have_stepped(times, now)
            return self.silence.scored(times, is_held=is_held, has_stepped=has_stepped)
        self.silence.unscored(Counter({_BLANK: len(times)}))
        self._state.silence.latest = times.item(-1)
        return []

    def note_idle(self, detection: Detection, last_sample: int | None) -> list[Incident]:
        """A lone change is scored only after a wait. Its repeats, dated later, are no news."""
        scores = detection.scores
        if not scores or scores.times is None or scores.times.item(-1) > (last_sample or NEVER):
            return []
        return self.silence.scored(scores.times, is_held=True) if scores.score[-1] >= 0 else []

    def keep_alive(self) -> list[Incident]:
        """It vouches for the last values only while all that is sent can be read."""
        is_readable = self._state.silence.reasons.keys() <= _HARMLESS
        return self.silence.keep_alive() if is_readable else []

    def tick(
        self,
        elapsed: int,
        now: int,
        advice: Sequence[str],
        clock: AssetClock,
        open_incidents: Collection[Incident],
    ) -> list[Incident]:
        state, wrong_clock = self._state, clock.problem
        time = state.silence.latest - state.step if state.silence.latest != NEVER else now
        if step := state.step:
            way = f"{'ahead' if step > 0 else 'back'} by {format_duration(abs(step))}"
            wrong_clock, state.step = f"the times of flows went {way}: check the sender's clock", 0
        # Where rows come and are blank, an incident may already name their signals.
        is_told = state.silence.reasons.keys() == {_BLANK} and any(
            each.kind == "data" and each.signals for each in open_incidents
        )
        reports = self.silence.tick(elapsed, now, next(iter(advice), None), is_told=is_told)
        state.right_for = 0 if wrong_clock else state.right_for + elapsed
        if wrong_clock and not state.wrong_clock:
            state.wrong_clock = self._reporter.opened("data", time, "clock", summary=wrong_clock)
            reports.append(state.wrong_clock)
        elif state.wrong_clock and state.right_for >= _CLOCK_OFF_DELAY:
            reports.append(closed(state.wrong_clock, time))
            state.wrong_clock = None
        return reports

    def _flows_have_stepped(self, times: Times, now: int) -> bool:
        """Flows keep their own times. A leap forward is a hole, unless it leads into the future."""
        was, last = self._state.silence.latest, times.item(-1)
        has_left_now = was < now + FAR_BEHIND < last and last - was > FAR_BEHIND
        has_stepped = was != NEVER and (last < was - FAR_BEHIND or has_left_now)
        if has_stepped:
            self._state.step = last - was
        return has_stepped
