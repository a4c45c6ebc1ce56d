"""Data incidents: signals that are missing, bad, stuck or too slow."""

from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.incidents.latch import Latch, OffDelay
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Times
from wheeltap_proto.incident import Evidence, Incident

MISSING, BAD_QUALITY = "missing", "bad quality"
TOO_SLOW = "sent too slowly for changes and trends to be watched"

_MAX_REVISIONS = 8  # signals may drop out one by one; `problems` always has the latest

Causes = dict[str, Mask | None]  # for each, which signals have it in which rows


class Trouble(Struct):
    latch: Latch
    incident: Incident | None = None
    names: tuple[str, ...] = ()  # that had this trouble in the latest row


class Stop(Struct):
    """While the asset is off or starting up."""

    start: int
    broken: set[str]  # signals whose trouble came before it, and so goes on
    switched_off: set[str]  # with the machine


class TroubleState(Struct):
    by_cause: dict[str, Trouble] = {}  # only those that are not at rest
    off_delays: dict[str, OffDelay] = {}  # by cause
    stop: Stop | None = None
    held: bool = False  # only changes are sent, so a flat signal is no trouble


class DataTrouble:
    def __init__(self, spec: SignalSpec, reporter: Reporter) -> None:
        self._names = np.array(spec.names, object)
        self._reporter = reporter
        config = spec.detection
        self._latching = config.data_delay, config.data_hold
        self._period, self._spec = spec.grid.period, spec
        self.state = TroubleState()

    @property
    def is_degraded(self) -> bool:
        return any(trouble.names for trouble in self.state.by_cause.values())

    @property
    def problems(self) -> list[str]:
        return [
            f"{_summary(cause, trouble.names)}: check the sensor and its link"
            for cause, trouble in self.state.by_cause.items()
            if trouble.names and cause != TOO_SLOW  # the aligner says more of that
        ]

    def watch(
        self, times: Times, masks: Causes, out: list[Incident], off: Mask | None = None
    ) -> None:
        if off is None or not (self.state.stop or off.any()):
            self._watch(times, masks, out)
            return
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(off)) + 1, len(off)]):
            part = {cause: None if m is None else m[start:stop] for cause, m in masks.items()}
            if off[start]:
                self._excuse(times[start:stop], part)
            else:
                self.state.stop = None
            self._watch(times[start:stop], part, out)

    def _excuse(self, times: Times, masks: Causes) -> None:
        """A sensor may be switched off with its machine, and then its loss is no trouble.

        Such a one loses its value within the grace, or often had none in the history's stops.
        """
        state, spec = self.state, self._spec
        if state.stop is None:
            broken = {n for each in state.by_cause.values() if each.incident for n in each.names}
            excused = spec.names if spec.absent_when_off is None else spec.absent_when_off
            state.stop = Stop(times.item(0), broken, {*excused})
        stop = state.stop
        is_soon = times[:, None] - stop.start <= np.add(spec.grace, spec.grid.stale_after)
        for cause in (MISSING, BAD_QUALITY):
            if (lost := masks[cause]) is not None:
                stop.switched_off.update(self._names[(lost & is_soon).any(0)])
                masks[cause] = lost & ~np.isin(self._names, [*stop.switched_off - stop.broken])

    def _watch(self, times: Times, masks: Causes, out: list[Incident]) -> None:
        state = self.state
        for cause, troubled in masks.items():
            if troubled is not None or cause in state.by_cause:
                if troubled is None:
                    troubled = np.zeros((len(times), len(self._names)), bool)
                trouble = state.by_cause.setdefault(cause, Trouble(Latch(*self._latching)))
                self._follow(trouble, cause, times, troubled, out)
                if trouble.latch.is_at_rest:
                    del state.by_cause[cause]

    def _follow(
        self, trouble: Trouble, cause: str, times: Times, masks: Mask, out: list[Incident]
    ) -> None:
        is_new = np.diff(masks, axis=0, prepend=False).sum(1).tolist()
        for row, troubled in enumerate(masks.sum(1).tolist()):
            if trouble.latch.flips(troubled=troubled > 0):
                off_delay, time = (
                    self.state.off_delays.setdefault(cause, OffDelay()),
                    times.item(row),
                )
                if trouble.incident:
                    out.append(closed(trouble.incident, time))
                    trouble.incident, off_delay.ended = None, time
                else:
                    _, hold = self._latching
                    trouble.latch.hold = hold * off_delay.begin(
                        time, hold * self._period, self._period
                    )
                    details = _details(cause, tuple(self._names[masks[row]]))
                    trouble.incident = self._reporter.opened("data", time, cause, **details)
                    out.append(trouble.incident)
            elif is_new[row] and trouble.incident and trouble.incident.revision < _MAX_REVISIONS:
                known = [evidence.name for evidence in trouble.incident.signals]
                names = tuple(dict.fromkeys([*known, *self._names[masks[row]]]))
                if len(names) > len(known):
                    trouble.incident = revised(trouble.incident, **_details(cause, names))
                    out.append(trouble.incident)
        trouble.names = tuple(self._names[masks[-1]])


def _details(cause: str, names: tuple[str, ...]) -> dict[str, Any]:
    signals = tuple(Evidence(name, cause, None) for name in names)
    return {"summary": _summary(cause, names), "signals": signals}


def _summary(cause: str, names: tuple[str, ...]) -> str:
    return f"{cause}: {some_names(names)}"
