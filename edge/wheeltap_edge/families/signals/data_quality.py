"""Data incidents: silence, and signals that are missing, bad or stuck."""

from typing import Any

import numpy as np
from msgspec import Struct

from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.incidents.latch import Latch
from wheeltap_edge.incidents.reports import Reporter, closed, revised
from wheeltap_edge.incidents.silence import Silence
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Times
from wheeltap_proto.incident import Evidence, Incident

_MAX_REVISIONS = 8  # signals may drop out one by one; `problems` always has the latest


class Trouble(Struct):
    latch: Latch
    incident: Incident | None = None
    names: tuple[str, ...] = ()  # that had this trouble in the latest row


class TroubleState(Struct):
    by_cause: dict[str, Trouble] = {}  # only those that are not at rest
    silence: Incident | None = None  # only in a snapshot
    held: bool = False  # only changes are sent, so neither silence nor a flat signal is trouble


class DataTrouble:
    def __init__(self, spec: SignalSpec, reporter: Reporter) -> None:
        self._names = np.array(spec.names, object)
        self._reporter = reporter
        config = spec.detection
        self._latching = config.data_delay, config.data_hold
        limit = max(config.min_silence, config.silent_holds * min(spec.grid.stale_after))
        self.silence = Silence(reporter, "reading", limit)
        self.state = TroubleState()

    @property
    def is_degraded(self) -> bool:
        return any(trouble.names for trouble in self.state.by_cause.values())

    @property
    def problems(self) -> list[str]:
        return self.silence.problems + [
            f"{_summary(cause, trouble.names)}: check the sensor and its link"
            for cause, trouble in self.state.by_cause.items()
            if trouble.names
        ]

    def idle(self, quiet_for: int, latest: int) -> list[Incident]:
        troubled = sum(len(trouble.names) for trouble in self.state.by_cause.values())
        may_be_quiet = self.state.held and troubled < len(self._names)
        return [] if may_be_quiet else self.silence.idle(quiet_for, latest)

    def watch(self, times: Times, masks: dict[str, Mask | None], out: list[Incident]) -> None:
        """`masks` says, for each cause, which signals have it in which rows."""
        state = self.state
        out += self.silence.end(times[0])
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
                if trouble.incident:
                    out.append(closed(trouble.incident, times[row]))
                    trouble.incident = None
                else:
                    details = _details(cause, tuple(self._names[masks[row]]))
                    trouble.incident = self._reporter.opened("data", times[row], cause, **details)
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
