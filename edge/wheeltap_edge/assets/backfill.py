"""Scoring rows that come after later ones, on their own past and apart from the live rows."""

from collections.abc import Callable, Collection

from msgspec import Struct

from wheeltap_edge.families.detector import Detection, Detector
from wheeltap_edge.incidents.reports import cut_short
from wheeltap_edge.readings import Samples
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import MINUTE

_OVER_AFTER = MINUTE  # of wall time without more of it


class BackfillState(Struct):
    detector: bytes = b""  # its snapshot, while backfill is coming
    latest: int = 0
    quiet: int = 0
    open: dict[str, Incident] = {}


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
        state.detector, state.latest, state.quiet = (
            self._detector.snapshot(),
            samples.times.item(-1),
            0,
        )
        live = [i.start for i in open_live if i.kind != "data" and i.id not in state.open]
        reports = []
        for report in detection.incidents:
            is_news = report.revision == 1 and all(report.start < start for start in live)
            if report.kind != "data" and (is_news or report.id in state.open):
                reports.append(report)
                state.open[report.id] = report
                if report.state == "closed":
                    del state.open[report.id]
        return Detection(detection.scores, reports, detection.skipped)

    def tick(self, elapsed: int) -> list[Incident]:
        self._state.quiet += elapsed
        return self.end() if self._state.detector and self._state.quiet >= _OVER_AFTER else []

    def end(self) -> list[Incident]:
        state, self._detector = self._state, None
        reports, state.open, state.detector = state.open.values(), {}, b""
        return [cut_short(report, state.latest, "found in rows sent late") for report in reports]
