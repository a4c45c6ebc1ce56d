"""From the scores of signals to process incidents, of which several may be open at once.

Once a fault has stopped spreading, its incident stands, and a new alarm watches the other signals
as if the faulty ones were missing. So a second fault has an incident of its own, and none hides
behind another.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from wheeltap_edge.families.signals.alarm import SLIGHT, AlarmState, ProcessAlarm, Row
from wheeltap_edge.families.signals.explanation import MAX_BLAMED
from wheeltap_edge.families.signals.extent import JUMP, Extent
from wheeltap_edge.families.signals.features import Inputs, Mask, without
from wheeltap_edge.families.signals.naming import Namer
from wheeltap_edge.families.signals.operating_limits import BROKEN_SCORE
from wheeltap_edge.families.signals.scorer import Scorer, Stretch
from wheeltap_edge.families.signals.smoothing import Ewma
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.readings import Floats, Texts, Times
from wheeltap_proto.incident import Incident

Names = frozenset[str]

MAX_OPEN = 8  # each costs a run of the graph for every row; the last takes all further faults


class PanelState(Struct):
    standing: tuple[AlarmState, ...] = ()
    ewma: Ewma = field(default_factory=Ewma)  # of the signals that those leave


class Judged(NamedTuple):
    """The rows of one stretch."""

    stretch: Stretch
    times: Times
    readings: Floats  # as they were sent
    score: Floats
    off: Mask | None
    broken: dict[str, Mask]  # by signal, the rows that are beyond one of the user's limits


class _Views:
    """A stretch's rows with some signals hidden. The graph runs once for each such set."""

    def __init__(self, scorer: Scorer, rows: Judged) -> None:
        self._scorer, self._rows = scorer, rows
        whole = rows.stretch.window, rows.readings, rows.stretch.raw_score.tolist()
        self._known: dict[Names, tuple[Inputs, Floats, list[float]]] = {frozenset(): whole}

    def row(self, at: int, hidden: Names) -> Row:
        rows = self._rows
        window, readings, raw_scores = self._known.get(hidden) or self._judge(hidden)
        is_broken = any(mask[at] for name, mask in rows.broken.items() if name not in hidden)
        score = min(raw_scores[at], rows.score.item(at))
        return Row(
            rows.times.item(at),
            max(BROKEN_SCORE, score) if is_broken else score,
            raw_scores[at],
            readings[at],
            is_broken,
            rows.off is not None and rows.off.item(at),
            window[at : at + self._scorer.spec.memory + 1],
            rows.stretch.expert,
        )

    def _judge(self, hidden: Names) -> tuple[Inputs, Floats, list[float]]:
        stretch, is_hidden = self._rows.stretch, np.isin(self._scorer.spec.names, [*hidden])
        window = without(stretch.window, *np.flatnonzero(is_hidden))
        raw_score = self._scorer.judge(window, stretch.expert).raw_score / stretch.widening
        # A part of the signals is never stranger than the whole, whose score the user sees.
        raw_score = np.minimum(raw_score, stretch.raw_score)
        readings = np.where(is_hidden, np.nan, self._rows.readings)
        self._known[hidden] = window, readings, raw_score.tolist()
        return self._known[hidden]


class AlarmPanel:
    def __init__(self, scorer: Scorer, reporter: Reporter, namer: Namer) -> None:
        self._scorer, self._reporter, self._namer = scorer, reporter, namer
        self._standing: list[ProcessAlarm] = []  # the oldest first
        self._newest = self._new_alarm()  # of all the signals that those leave
        self._ewma = Ewma()

    @property
    def incidents(self) -> list[Incident]:
        """Those that are open."""
        return [alarm.state.incident for alarm in self._alarms if alarm.state.incident]

    @property
    def is_turning(self) -> bool:
        """Whether more rows like the last would open or close an incident."""
        return any(alarm.state.latch.run > 0 for alarm in self._alarms)

    def enforce_limits(
        self, readings: Floats, off: Mask | None, score: Floats, top_signal: Texts
    ) -> dict[str, Mask]:
        """Raises the scores of the rows that break one of the user's limits, and gives those."""
        spec, broken = self._scorer.spec, dict[str, Mask]()
        for limit in spec.operating_limits:
            rows = limit.is_broken_by(readings[:, spec.names.index(limit.signal)], off)
            if rows.any():
                top_signal[rows & ~(score > 1)] = limit.signal
                score[rows] = np.fmax(score[rows], BROKEN_SCORE)
                broken[limit.signal] = rows | broken.get(limit.signal, False)
        return broken

    def watch(self, rows: Judged, classes: Texts, out: list[Incident]) -> Mask:
        """Which rows are in an incident. Each of those gets the class of the latest one."""
        anomaly = np.zeros(len(rows.score), bool)
        if self._is_at_rest and rows.score.max() <= 1:
            return anomaly
        views = _Views(self._scorer, rows)
        for at, score in enumerate(rows.score.tolist()):
            if score > 1 or not self._is_at_rest:
                self._take(views, at, out)
                for alarm in self._alarms:
                    if alarm.state.incident:
                        anomaly[at], classes[at] = True, alarm.namer.class_
        return anomaly

    def finish(self, out: list[Incident]) -> None:
        for alarm in self._alarms:
            alarm.finish(out)

    def rule_out(self, examples: Sequence[bool]) -> None:
        """For the latest incident."""
        for alarm in [each for each in self._alarms if each.state.incident][-1:]:
            alarm.namer.state.ruled_out = tuple(examples)

    def snapshot(self) -> tuple[AlarmState, PanelState]:
        standing = tuple(alarm.snapshot() for alarm in self._standing)
        return self._newest.snapshot(), PanelState(standing, self._ewma)

    def restore(self, newest: AlarmState, saved: PanelState) -> None:
        self._standing, self._ewma = [self._new_alarm() for _ in saved.standing], saved.ewma
        for alarm, state in zip(self._alarms, [*saved.standing, newest], strict=True):
            alarm.restore(state)

    @property
    def _alarms(self) -> list[ProcessAlarm]:
        return [*self._standing, self._newest]

    @property
    def _is_at_rest(self) -> bool:
        return not self._standing and self._newest.is_at_rest

    def _new_alarm(self) -> ProcessAlarm:
        return ProcessAlarm(self._scorer, self._reporter, copy(self._namer))

    def _take(self, views: _Views, at: int, out: list[Incident]) -> None:
        newest = self._newest
        if self._standing:
            self._take_beside_standing(views, at, out)
        else:
            newest.take(views.row(at, frozenset()), out)
        if not (newest.state.incident and newest.state.extent.is_settled):
            return
        if len(self._alarms) < MAX_OPEN:
            self._standing.append(newest)
            self._newest, self._ewma = self._new_alarm(), Ewma()
        else:  # it goes on spreading, or the next fault would keep the others from closing
            newest.state.extent = Extent(newest.state.extent.signals)

    def _take_beside_standing(self, views: _Views, at: int, out: list[Incident]) -> None:
        newest, usual = self._newest, self._ewma.average
        row = views.row(at, self._signals_beside(newest))
        [score] = self._ewma.scores([row.raw_score], self._scorer.spec.detection)
        # Trouble that creeps up is the latest fault spreading, if its incident can tell of that.
        latest = self._standing[-1].state
        may_spread, bar = _may_spread(latest), max(1, JUMP * usual)
        is_new = not newest.is_at_rest or row.raw_score > (bar if may_spread else min(bar, SLIGHT))
        if not is_new:
            if may_spread and min(score, usual) > 1:
                latest.extent.widen(self._scorer, row.window, row.expert)
            score = min(score, 1)
        newest.take(row._replace(score=max(BROKEN_SCORE, score) if row.is_broken else score), out)
        is_unexplained = is_new and views.row(at, self._signals_beside(None)).raw_score > 1
        for alarm in self._standing[::-1]:
            row = views.row(at, self._signals_beside(alarm))
            if is_unexplained:  # the new trouble would pass for its own
                row = row._replace(score=BROKEN_SCORE if row.is_broken else np.nan, raw_score=0)
            alarm.take(row, out)
            if not alarm.state.incident:
                self._standing.remove(alarm)
                if self._newest.is_at_rest:  # it knows of the echo, and of how often it has come
                    self._newest = alarm

    def _signals_beside(self, own: ProcessAlarm | None) -> Names:
        """Those that only the other alarms' incidents account for."""
        taken = frozenset[str]().union(*(alarm.signals for alarm in self._alarms))
        return taken - own.signals if own else taken


def _may_spread(alarm: AlarmState) -> bool:
    """Whether its incident has room to blame another signal, or is getting worse anyway."""
    told = alarm.incident
    return not (told and told.trend == "steady" and len(told.signals) >= MAX_BLAMED)
