"""The flow events of Suricata's EVE log."""

from datetime import datetime

from msgspec import Struct, field

from wheeltap_edge.formats.flow_fields import NO_SERVICE, Amount, Flow, Name, State
from wheeltap_proto.times import SECOND, to_micros

_ETHERNET_HEADER = 14  # bytes a packet that Suricata counts and Zeek does not
_SYN, _RST = 0x02, 0x04
# Zeek's names, where they differ.
_PROTOCOLS = {"ipv6-icmp": "icmp"}
_SERVICES = {
    "failed": NO_SERVICE,
    "unknown": NO_SERVICE,
    "tls": "ssl",
    "http2": "http",
    "krb5": "krb",
    "dcerpc": "dce_rpc",
    "dnp3": "dnp3_tcp",
}


class _Counters(Struct, gc=False):
    start: datetime | None = None
    end: datetime | None = None
    pkts_toserver: Amount = 0
    pkts_toclient: Amount = 0
    bytes_toserver: Amount = 0
    bytes_toclient: Amount = 0
    state: str = ""


class _Tcp(Struct, gc=False):
    tcp_flags_ts: str = "00"  # hexadecimal, of all packets to the server
    tcp_flags_tc: str = "00"


class Event(Struct, gc=False, kw_only=True):
    event_type: str
    flow_id: int | Name = ""
    src_ip: Name = ""
    src_port: Amount = 0
    dest_ip: Name = ""
    dest_port: Amount = 0
    proto: Name = ""
    app_proto: Name = NO_SERVICE
    counters: _Counters | None = field(default=None, name="flow")
    tcp: _Tcp | None = None

    def flow(self) -> Flow | None:
        """None for other events. Alerts hold counters too, of a flow that is logged later."""
        counters = self.counters
        if self.event_type != "flow":
            return None
        if counters is None or counters.start is None:
            raise ValueError("a flow event has no flow.start")
        start = to_micros(counters.start)
        protocol = self.proto.lower()
        return Flow(
            start / SECOND,
            str(self.flow_id),
            self.src_ip,
            self.dest_ip,
            _PROTOCOLS.get(protocol, protocol),
            _SERVICES.get(self.app_proto, self.app_proto),
            self._state(counters),
            self.src_port,
            self.dest_port,
            (to_micros(counters.end) - start) / SECOND if counters.end else 0.0,
            counters.pkts_toserver,
            counters.bytes_toserver - _ETHERNET_HEADER * counters.pkts_toserver,
            counters.pkts_toclient,
            counters.bytes_toclient - _ETHERNET_HEADER * counters.pkts_toclient,
        )

    def _state(self, counters: _Counters) -> State:
        if not counters.pkts_toclient:
            return "unanswered"
        if self.tcp is not None:
            sent, received = int(self.tcp.tcp_flags_ts, 16), int(self.tcp.tcp_flags_tc, 16)
            if not sent & _SYN:
                return "other"
            if not received & _SYN:
                return "rejected" if received & _RST else "other"
            if (sent | received) & _RST:
                return "reset"
        return "open" if self.proto == "TCP" and counters.state != "closed" else "closed"
