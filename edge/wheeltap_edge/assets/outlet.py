"""One asset's incidents on their way to the sinks.

The open ones are remembered here too, so that they can be ended when their detector cannot.
"""

import logging
from collections.abc import Collection, Sequence

import msgspec

from wheeltap_edge.incidents.maintenance import Maintenance
from wheeltap_edge.incidents.reports import cut_short
from wheeltap_edge.sinks.sink import Sink
from wheeltap_edge.state.history import History
from wheeltap_proto.incident import Incident

_PART = "open incidents"

log = logging.getLogger(__name__)


class Outlet:
    def __init__(
        self, asset: str, history: History, maintenance: Maintenance, sinks: Sequence[Sink]
    ) -> None:
        self._asset, self._history = asset, history
        self._maintenance, self._sinks = maintenance, sinks
        self._open = _stored(asset, history)

    @property
    def open(self) -> Collection[Incident]:
        return self._open.values()

    def report(self, reports: Sequence[Incident], now: int) -> bool:
        """Say whether anything went out, which the end of maintenance can also bring about."""
        if not (reports or self._maintenance.held):
            return False
        for report in reports:
            log.info("%s: %s: %s", report.asset, report.state, report.summary)
            self._open[report.id] = report
            if report.state == "closed":
                del self._open[report.id]
        if reports:
            self._history.save(self._asset, _PART, msgspec.msgpack.encode(self._open))
        alarms = self._maintenance.let_through(reports, now)
        for sink in self._sinks:
            for report in alarms if sink.heeds_maintenance else reports:
                sink.incident(report)
        return bool(reports or alarms)

    def close_all(self, time: int, why: str, now: int) -> None:
        self.report([cut_short(report, time, why) for report in self.open], now)


def all_open(history: History) -> list[Incident]:
    """Those of every asset, as last committed."""
    return [report for asset in history.assets() for report in _stored(asset, history).values()]


def _stored(asset: str, history: History) -> dict[str, Incident]:
    content = history.load(asset, _PART)
    return msgspec.msgpack.decode(content, type=dict[str, Incident]) if content else {}
