"""Zeek's conn log, as JSON or as tab-separated values."""

import re
from datetime import datetime

from msgspec import Struct, field

from wheeltap_edge.formats.flow_fields import LAST_SECOND, NO_SERVICE, Amount, Flow, Name, State
from wheeltap_proto.times import SECOND, to_micros

# What Zeek writes by default. It serves until a header says otherwise, as when lines come by MQTT.
DEFAULT_COLUMNS = (
    *("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service"),
    *("duration", "orig_bytes", "resp_bytes", "conn_state", "local_orig", "local_resp"),
    *("missed_bytes", "history", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"),
    "tunnel_parents",
)
UNSET = frozenset({"-", "(empty)", ""})

_STATES: dict[str, State] = {
    **dict.fromkeys(("S0", "SH", "RSTOS0"), "unanswered"),
    **dict.fromkeys(("S1", "S2", "S3"), "open"),
    **dict.fromkeys(("RSTO", "RSTR"), "reset"),
    "REJ": "rejected",
    "SF": "closed",
}
_SPACES = re.compile(r" {2,}")


class Conn(Struct, gc=False, kw_only=True):
    ts: Amount | datetime
    uid: Name = ""
    source: Name = field(name="id.orig_h")
    source_port: Amount = field(default=0, name="id.orig_p")
    destination: Name = field(name="id.resp_h")
    port: Amount = field(default=0, name="id.resp_p")
    proto: Name
    service: Name | None = None
    duration: Amount | None = None  # unset for a single packet
    conn_state: Name
    orig_pkts: Amount | None = None
    orig_ip_bytes: Amount | None = None
    resp_pkts: Amount | None = None
    resp_ip_bytes: Amount | None = None

    def flow(self) -> Flow:
        start = to_micros(self.ts) / SECOND if isinstance(self.ts, datetime) else self.ts
        state = _STATES.get(self.conn_state, "other")
        if self.resp_pkts == 0:
            state = "unanswered"
        elif self.proto != "tcp" and self.resp_pkts:
            state = "closed"
        has_ports = self.proto != "icmp"  # Zeek puts ICMP's type and code there
        return Flow(
            start if start < LAST_SECOND else start / 1000,  # JSON::TS_MILLIS
            self.uid,
            self.source,
            self.destination,
            self.proto,
            (self.service or NO_SERVICE).partition(",")[0],
            state,
            self.source_port * has_ports,
            self.port * has_ports,
            self.duration or 0.0,
            self.orig_pkts,
            self.orig_ip_bytes,
            self.resp_pkts,
            self.resp_ip_bytes,
        )


def split_cells(line: str) -> list[str]:
    """Tools that label a log append their columns with runs of spaces instead of tabs."""
    cells = line.split("\t")
    if "  " in cells[-1]:
        cells[-1:] = _SPACES.split(cells[-1].rstrip())
    return cells
