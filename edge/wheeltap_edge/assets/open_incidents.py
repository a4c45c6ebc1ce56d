"""The incidents that an asset has open, so that they can be ended when its detector cannot."""

from collections.abc import Iterable

import msgspec

from wheeltap_edge.incidents.reports import cut_short
from wheeltap_edge.state.history import History
from wheeltap_proto.incident import Incident

_PART = "open incidents"


class OpenIncidents:
    def __init__(self, asset: str, history: History) -> None:
        self._asset = asset
        self._history = history
        self._latest = _stored(asset, history)

    def note(self, reports: Iterable[Incident]) -> None:
        for report in reports:
            self._latest[report.id] = report
            if report.state == "closed":
                del self._latest[report.id]
        self._history.save(self._asset, _PART, msgspec.msgpack.encode(self._latest))

    def closings(self, time: int, why: str) -> list[Incident]:
        return [cut_short(report, time, why) for report in self._latest.values()]


def all_open(history: History) -> list[Incident]:
    """Those of every asset, as last committed."""
    return [report for asset in history.assets() for report in _stored(asset, history).values()]


def _stored(asset: str, history: History) -> dict[str, Incident]:
    content = history.load(asset, _PART)
    return msgspec.msgpack.decode(content, type=dict[str, Incident]) if content else {}
