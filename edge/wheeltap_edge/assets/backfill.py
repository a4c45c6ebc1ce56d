"""Scoring rows that come after later ones, on their own past and apart from the live rows."""

from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.families.detector import Detection, Detector
from wheeltap_edge.incidents.reports import cut_short, revised
from wheeltap_edge.readings import Samples
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import MINUTE, to_datetime, to_micros

_OVER_AFTER = MINUTE  # of wall time without more of it


class BackfillState(Struct):
    detector: bytes = b""  # its snapshot, while backfill is coming
    latest: int = 0
    quiet: int = 0
    open: dict[str, Incident] = {}
    open_until: int = 0  # the latest row that an open incident has reached
    is_in_order: bool = True
    last_closed: Incident | None = None


class Backfill:
    def __init__(self, state: BackfillState, open_detector: Callable[[], Detector]) -> None:
        self._state = state
        self._open_detector = open_detector
        self._detector: Detector | None = None

    def feed(self, samples: Samples, open_live: Collection[Incident]) -> Detection:
        """Its data incidents would only repeat the live ones, so just its faults are told."""
        state = self._state
        if self._detector is None:
            self._detector = self._open_detector()
            if state.detector:
                self._detector.restore(state.detector)
        detection = self._detector.feed(samples)
        first, last = samples.times.item(0), samples.times.item(-1)
        state.is_in_order &= not state.detector or first >= state.latest
        reach = 2 * (last - first) + MINUTE
        state.detector, state.latest, state.quiet = self._detector.snapshot(), last, 0
        live = [i for i in open_live if i.kind != "data" and i.id not in state.open]
        reports = []
        faults = [each for each in detection.incidents if each.kind != "data"]
        for report in sorted(faults, key=lambda each: each.id not in state.open):
            is_covered = any(i.start <= report.start and _are_alike(i, report) for i in live)
            is_news = report.revision == 1 and not is_covered
            if report.id not in state.open and (told := self._part_of(report, reach)):
                reports += self._widen(told, report)
            elif is_news or report.id in state.open:
                if report.end and report.id in state.open:  # it may be closed by an earlier row
                    report = replace(report, end=max(report.end, to_datetime(state.open_until)))
                reports.append(report)
                state.open[report.id] = report
                if report.state == "closed":
                    state.last_closed = state.open.pop(report.id)
        state.open_until = max(state.open_until, last) if state.open else 0
        return Detection(detection.scores, reports, detection.skipped)

    def tick(self, elapsed: int) -> list[Incident]:
        """Once it is over, so are the incidents that it left open."""
        state = self._state
        state.quiet += elapsed
        if not state.detector or state.quiet < _OVER_AFTER:
            return []
        why = "found in rows sent late"
        reports = [cut_short(report, state.open_until, why) for report in state.open.values()]
        self._detector, state.detector, state.open, state.open_until = None, b"", {}, 0
        state.is_in_order, state.last_closed = True, None
        return reports

    def _part_of(self, report: Incident, reach: int) -> Incident | None:
        """Out of order, one fault is met piece by piece."""
        told = self._state.last_closed
        if self._state.is_in_order or not (told and told.end and _are_alike(told, report)):
            return None
        start, end = to_micros(told.start), to_micros(told.end)
        is_near = start - reach <= to_micros(report.start) <= end + MINUTE
        return told if is_near else None

    def _widen(self, told: Incident, piece: Incident) -> list[Incident]:
        if piece.start >= told.start:
            return []
        self._state.last_closed = revised(told, start=piece.start)
        return [self._state.last_closed]


def _are_alike(one: Incident, other: Incident) -> bool:
    """Whether they can be the same fault, as they blame a signal in common."""
    return not {each.name for each in one.signals}.isdisjoint(each.name for each in other.signals)
