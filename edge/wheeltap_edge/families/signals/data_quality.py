"""Data incidents: silence, and signals that are missing, bad or stuck."""

from typing import Any

import numpy as np
from msgspec import Struct, field

from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.incidents.latch import Latch
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Times
from wheeltap_proto.incident import Evidence, Incident
from wheeltap_proto.times import SECOND, format_duration

MISSING, BAD, STUCK = "missing", "bad quality", "stuck"

_DELAY, _HOLD = 5, 10  # rows
_MIN_SILENCE = 30 * SECOND
_SILENT_HOLDS = 2  # times as long as the fastest signal's value holds
_MAX_REVISIONS = 8  # signals may drop out one by one; `problems` always has the latest


class Trouble(Struct):
    latch: Latch = field(default_factory=lambda: Latch(_DELAY, _HOLD))
    incident: Incident | None = None
    names: tuple[str, ...] = ()  # that had this trouble in the latest row


class TroubleState(Struct):
    by_cause: dict[str, Trouble] = {}  # only those that are not at rest
    silence: Incident | None = None
    held: bool = False  # only changes are sent, so neither silence nor a flat signal is trouble


class DataTrouble:
    def __init__(self, spec: SignalSpec, reporter: Reporter) -> None:
        self._names = np.array(spec.names, object)
        self._reporter = reporter
        self._silent_after = max(_MIN_SILENCE, _SILENT_HOLDS * min(spec.grid.stale_after))
        self.state = TroubleState()

    @property
    def is_degraded(self) -> bool:
        return any(trouble.names for trouble in self.state.by_cause.values())

    @property
    def problems(self) -> list[str]:
        problems = [
            f"{_summary(cause, trouble.names)}: check the sensor and its link"
            for cause, trouble in self.state.by_cause.items()
            if trouble.names
        ]
        return [self.state.silence.summary, *problems] if self.state.silence else problems

    def idle(self, quiet_for: int, latest: int, out: list[Incident]) -> None:
        """A silence starts at the latest row's time, so its id owes nothing to the wall clock."""
        state = self.state
        is_dead = sum(len(trouble.names) for trouble in state.by_cause.values()) >= len(self._names)
        if quiet_for >= self._silent_after and not state.silence and (is_dead or not state.held):
            summary = f"no reading has come for over {format_duration(self._silent_after)}"
            state.silence = self._reporter.opened("data", latest, "silence", summary=summary)
            out.append(state.silence)

    def watch(self, times: Times, cells: dict[str, Mask | None], out: list[Incident]) -> None:
        """`cells` says, for each cause, which signals have it in which rows."""
        state = self.state
        if state.silence:
            out.append(closed(state.silence, times[0]))
            state.silence = None
        for cause, troubled in cells.items():
            if troubled is not None or cause in state.by_cause:
                if troubled is None:
                    troubled = np.zeros((len(times), len(self._names)), bool)
                trouble = state.by_cause.setdefault(cause, Trouble())
                self._follow(trouble, cause, times, troubled, out)
                if trouble.latch.is_at_rest:
                    del state.by_cause[cause]

    def _follow(
        self, trouble: Trouble, cause: str, times: Times, cells: Mask, out: list[Incident]
    ) -> None:
        is_new = np.diff(cells, axis=0, prepend=False).sum(1).tolist()
        for row, troubled in enumerate(cells.sum(1).tolist()):
            if trouble.latch.flips(troubled=troubled > 0):
                if trouble.incident:
                    out.append(closed(trouble.incident, times[row]))
                    trouble.incident = None
                else:
                    details = _details(cause, tuple(self._names[cells[row]]))
                    trouble.incident = self._reporter.opened("data", times[row], cause, **details)
                    out.append(trouble.incident)
            elif is_new[row] and trouble.incident and trouble.incident.revision < _MAX_REVISIONS:
                known = [evidence.name for evidence in trouble.incident.signals]
                names = tuple(dict.fromkeys([*known, *self._names[cells[row]]]))
                if len(names) > len(known):
                    trouble.incident = revised(trouble.incident, **_details(cause, names))
                    out.append(trouble.incident)
        trouble.names = tuple(self._names[cells[-1]])


def _details(cause: str, names: tuple[str, ...]) -> dict[str, Any]:
    signals = tuple(Evidence(name, cause, None) for name in names)
    return {"summary": _summary(cause, names), "signals": signals}


def _summary(cause: str, names: tuple[str, ...]) -> str:
    return f"{cause}: {some_names(names)}"
