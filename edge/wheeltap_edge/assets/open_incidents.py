"""The incidents that an asset has open, so that they can be ended when its detector cannot."""

from collections.abc import Iterable

import msgspec

from wheeltap_edge.detect.reports import closed
from wheeltap_edge.state.history import History
from wheeltap_proto.incident import Incident

_PART = "open incidents"


class OpenIncidents:
    def __init__(self, asset: str, history: History) -> None:
        self._asset = asset
        self._history = history
        stored = history.load(asset, _PART)
        self._latest = msgspec.msgpack.decode(stored, type=dict[str, Incident]) if stored else {}

    def note(self, reports: Iterable[Incident]) -> None:
        for report in reports:
            self._latest[report.id] = report
            if report.state == "closed":
                del self._latest[report.id]
        self._history.save(self._asset, _PART, msgspec.msgpack.encode(self._latest))

    def closings(self, time: int, why: str) -> list[Incident]:
        return [
            closed(report, time, summary=f"{report.summary} ({why})")
            for report in self._latest.values()
        ]
