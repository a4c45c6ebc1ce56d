"""The data incident for time in which an asset scored nothing, whatever the cause.

Live, that shows as wall time without a scored row. In a backlog or a file, it shows as a hole
between two rows' times. Both are one incident with one id, which starts at the last scored row.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec import Struct, field

from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.families.family import Schema
from wheeltap_edge.incidents.latch import OffDelay
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.readings import Times
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import DAY, MINUTE, format_duration, to_iso

_MAX_REVISIONS = 8
_MAX_REASONS = 8
_FADING = 0.9  # of the remembered pauses, at each shorter one
_HALF_LIFE = 7 * DAY  # of them where only changes are sent, so that a weekend's is remembered
_LOSS_WITHIN = MINUTE  # of a source's warning, the hole that it warned of will have shown


class Pauses(Struct):
    """The usual pace of a device that uploads in batches, has been slowed, or sends only changes.

    A pause counts once it has come twice, so that an outage teaches nothing.
    """

    longest: int = 0
    usual: int = 0
    steady: int = 0  # how long rows have come without a pause

    def note(self, pause: int, limit: int, *, counts: int, is_held: bool) -> None:
        """It `counts` twice where it was surely no outage, and not at all where it surely was."""
        is_pause = pause > limit // 2
        self.steady = 0 if is_pause else self.steady + pause
        kept = _FADING if is_pause else float(self.steady <= 2 * limit)
        if is_held:
            kept = 0.5 ** (pause / _HALF_LIFE)
        pauses = [pause] * counts if is_pause else []
        *_, self.usual, self.longest = sorted(
            [int(self.usual * kept), int(self.longest * kept), *pauses]
        )


class SilenceState(Struct):
    latest: int = NEVER  # the time of the last scored row
    quiet: int = 0  # wall time since it came
    is_blind: bool = False
    incident: Incident | None = None
    hole: tuple[int, int] = (NEVER, NEVER)  # the latest
    resumed: int = NEVER  # when rows came again, while the incident waits out its off-delay
    off_delay: OffDelay = field(default_factory=OffDelay)
    pauses: Pauses = field(default_factory=Pauses)
    has_keep_alives: bool = False
    reasons: dict[str, int] = {}  # why readings have gone unscored since the last row
    loss: str = ""  # what a source knows to have been lost
    wary_for: int = 0  # wall time in which even a short hole is put down to the source


@dataclass
class Silence:
    state: SilenceState
    reporter: Reporter
    base: int  # the model's silence time
    stale_after: int | None  # the longest gap that the model expects, if it has a grid

    @classmethod
    def of(cls, schema: Schema, reporter: Reporter, state: SilenceState | None = None) -> Self:
        stale_after = min(schema.grid.stale_after) if schema.grid else None
        return cls(state or SilenceState(), reporter, schema.silence, stale_after)

    @property
    def limit(self) -> int:
        return max(self.base, 2 * self.state.pauses.usual)

    def unscored(self, reasons: Counter[str]) -> None:
        known = self.state.reasons
        for reason, count in reasons.items():
            if reason in known or len(known) < _MAX_REASONS:
                known[reason] = known.get(reason, 0) + count

    def warn(self, loss: str) -> None:
        """A source has been away. `loss` says why messages were lost, where it knows that."""
        if self.state.latest != NEVER:
            self.state.loss, self.state.wary_for = loss, _LOSS_WITHIN

    def tick(self, elapsed: int, now: int, advice: str | None, *, is_told: bool) -> list[Incident]:
        """`advice` is what the asset or its source has to say of the cause.

        The cause `is_told` if another incident is open for it.
        """
        state = self.state
        state.quiet += elapsed
        if state.quiet < self.limit:
            return []
        state.is_blind, state.resumed = True, NEVER
        start = now - state.quiet if state.latest == NEVER else state.latest
        return [] if is_told else self._report(start, self._summary(advice))

    def keep_alive(self) -> list[Incident]:
        """The sender has said that nothing has changed."""
        self.state.has_keep_alives = True
        if self.state.latest == NEVER:
            return []
        time = self.state.latest + self.state.quiet
        return self.scored(np.array([time]), is_held=True, is_keep_alive=True)

    def scored(
        self, times: Times, *, is_held: bool, has_stepped: bool = False, is_keep_alive: bool = False
    ) -> list[Incident]:
        """Gaps are no holes where only changes are sent, or where a clock `has_stepped`."""
        state, reports = self.state, list[Incident]()
        first, last = times.item(0), times.item(-1)
        was, hole = (first if state.latest == NEVER else state.latest), self._shortest_hole
        if state.incident and state.resumed == NEVER:
            state.resumed = first
        holes = []
        if last - was >= hole and not (is_held or has_stepped):
            starts = np.concatenate([[was], times[:-1]])
            rows = np.flatnonzero(times - starts >= hole)
            holes = list(zip(starts[rows].tolist(), times[rows].tolist(), strict=True))
        if state.loss and first > was and not holes and (is_held or self.stale_after is None):
            holes = [(was, first)]  # with no pace to go by, the source's word must do
        for start, end in holes:
            (last_start, last_end), state.hole = state.hole, (start, end)
            # With one row between two like holes, the sender has been slowed, and nothing is lost.
            if start != last_end or end - start > 2 * (last_end - last_start):
                reports += self._close_if_due(start) if state.resumed != end else []
                reports += self._report_hole(start, end)
        reports += self._close_if_due(last)
        if is_held:  # a sender of keep-alives has a pace, and only they show it
            counts = int(is_keep_alive or not state.has_keep_alives)
        else:  # rows that fill their pause are an upload
            counts = 2 if not holes and first - was < self.base else 1
        state.pauses.note(state.quiet, self.base, counts=counts, is_held=is_held)
        state.wary_for = 0 if holes else max(0, state.wary_for - min(state.quiet, self.base // 2))
        state.latest, state.quiet, state.is_blind, state.loss = last, 0, False, ""
        state.reasons.clear()
        return reports

    def finish(self) -> list[Incident]:
        return self._close_if_due(-NEVER)

    @property
    def _shortest_hole(self) -> int:
        is_wary = self.state.wary_for and not self.state.pauses.usual
        return min(self.base, 2 * (self.stale_after or self.base)) if is_wary else self.limit

    def _summary(self, advice: str | None) -> str:
        reasons, span = self.state.reasons, format_duration(self.base)
        if not reasons:
            return (
                f"no reading has come for over {span}: {advice or 'check the sender and its link'}"
            )
        reason = max(reasons, key=reasons.__getitem__)
        remedy = "" if ": " in reason else "; see what is sent with `wheeltap-edge discover`"
        return f"nothing was scored for over {span} ({reason}){f'; {advice}' if advice else remedy}"

    def _report_hole(self, start: int, end: int) -> list[Incident]:
        state, reports = self.state, []
        if not state.incident:
            why = state.loss or "check the sender, and whether a queue on the way was full"
            span = f"{to_iso(start)} to {to_iso(end)} ({format_duration(end - start)})"
            reports = self._report(start, f"there are no readings from {span}: {why}")
        state.resumed = end
        return reports

    def _report(self, start: int, summary: str) -> list[Incident]:
        state = self.state
        if state.incident is None:
            state.off_delay.begin(start, self.base, self.stale_after or 0)
            state.incident = self.reporter.opened("data", start, "silence", summary=summary)
        elif summary != state.incident.summary and state.incident.revision < _MAX_REVISIONS:
            state.incident = revised(state.incident, summary=summary)
        else:
            return []
        return [state.incident]

    def _close_if_due(self, time: int) -> list[Incident]:
        state = self.state
        delay = (state.off_delay.factor - 1) * self.base
        if not state.incident or 0 <= time - state.resumed < delay:
            return []
        incident, state.incident, state.off_delay.ended = state.incident, None, state.resumed
        return [closed(incident, state.resumed)]
