"""The events of Suricata's EVE log that are flows or industrial requests."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct, field

from wheeltap_edge.formats import operations
from wheeltap_edge.formats.flow_fields import (
    NO_SERVICE,
    Amount,
    Flow,
    Name,
    Request,
    State,
    tcp_state,
)
from wheeltap_edge.formats.operations import Asked
from wheeltap_proto.times import SECOND, to_micros
from wheeltap_proto.traffic import INDUSTRIAL_PORTS

_ETHERNET_HEADER = 14  # bytes a packet that Suricata counts and Zeek does not
_EVENT_TYPE = re.compile(r"[a-z0-9_-]+")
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
_CIP_SERVICES = {
    "Execute PCCC Service": "Execute PCCC",
    "Read Data": "Read Tag",
    "Read Data Fragmented": "Read Tag Fragmented",
    "Read Write Modify Data": "Read Modify Write Tag",
    "Write Data": "Write Tag",
    "Write Data Fragmented": "Write Tag Fragmented",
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


class _Registers(Struct, gc=False):
    address: Amount | None = None
    quantity: Amount = 1


class _Diagnostic(Struct, gc=False):
    raw: int


class _Modbus(Struct, gc=False):
    request: "_Modbus | None" = None
    function_raw: int = 0
    unit_id: int | None = None
    read: _Registers | None = None
    write: _Registers | None = None
    diagnostic: _Diagnostic | None = None

    def asked(self) -> Iterator[Asked]:
        if request := self.request:
            operation = operations.by_code("modbus", request.function_raw)
            if request.diagnostic:
                operation = operations.modbus_diagnostics(request.diagnostic.raw)
            unit = "" if request.unit_id is None else str(request.unit_id)
            span = request.write or request.read or _Registers()
            yield Asked(operation, unit, span.address, span.quantity)


class _Point(Struct, gc=False):
    index: Amount | None = None


class _Objects(Struct, gc=False):
    points: list[_Point] = []


class _Application(Struct, gc=False):
    function_code: int
    objects: list[_Objects] = []


class _Dnp3(Struct, gc=False):
    request: "_Dnp3 | None" = None  # some releases nest it
    dst: int = 0
    application: _Application | None = None

    def asked(self) -> Iterator[Asked]:
        message = self.request or self
        if (layer := message.application) and layer.function_code in operations.DNP3_REQUESTS:
            points = [p.index for each in layer.objects for p in each.points if p.index is not None]
            operation = operations.by_code("dnp3", layer.function_code)
            yield Asked.of_points(operation, str(message.dst), points)


class _Segment(Struct, gc=False):
    segment_type: str
    value: int


class _Cip(Struct, gc=False):
    service: Name
    path: list[_Segment] = []
    multiple: list["_Cip"] = []

    def asked(self) -> Iterator[Asked]:
        class_ = next((s.value for s in reversed(self.path) if s.segment_type == "class"), None)
        name = _CIP_SERVICES.get(self.service, self.service)
        yield Asked(operations.cip_by_name(name, class_), operations.cip_unit(class_))
        for part in self.multiple:
            yield from part.asked()


class _Enip(Struct, gc=False):
    request: "_Enip | None" = None
    command: Name = ""
    cip: _Cip | None = None

    def asked(self) -> Iterator[Asked]:
        if request := self.request:
            yield Asked(operations.by_name("enip", request.command))
            yield from request.cip.asked() if request.cip else ()


class Event(Struct, gc=False):
    event_type: str
    timestamp: datetime | None = None
    flow_id: int | Name = ""
    src_ip: Name = ""
    src_port: Amount = 0
    dest_ip: Name = ""
    dest_port: Amount = 0
    proto: Name = ""
    app_proto: Name = NO_SERVICE
    counters: _Counters | None = field(default=None, name="flow")
    tcp: _Tcp | None = None
    modbus: _Modbus | None = None
    dnp3: _Dnp3 | None = None
    enip: _Enip | None = None

    def rows(self) -> Sequence[Flow | Request]:
        """Other events give no row. An alert repeats a flow or a request that is logged as well."""
        if self.event_type == "flow":
            return (self._flow(),)
        if self.event_type not in ("modbus", "dnp3", "enip"):
            if not _EVENT_TYPE.fullmatch(self.event_type):  # it may be a flow's, but damaged
                raise ValueError("Suricata writes no such event type")
            return ()
        message = self.modbus or self.dnp3 or self.enip
        if message is None or self.timestamp is None:
            raise ValueError("a request has no content or no timestamp")
        protocol = self.proto.lower()
        ends = self.src_ip, self.dest_ip, protocol, self.src_port, self.dest_port
        if self.src_port in INDUSTRIAL_PORTS and self.dest_port not in INDUSTRIAL_PORTS:
            # It was logged with the reply, whose way it then has.
            ends = self.dest_ip, self.src_ip, protocol, self.dest_port, self.src_port
        start, uid = to_micros(self.timestamp) / SECOND, str(self.flow_id)
        return [each.request(start, uid, ends) for each in message.asked()]

    def _flow(self) -> Flow:
        counters = self.counters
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
        is_closed = self.proto.lower() != "tcp" or counters.state == "closed"
        if self.tcp is None:
            return "closed" if is_closed else "open"
        sent, received = int(self.tcp.tcp_flags_ts, 16), int(self.tcp.tcp_flags_tc, 16)
        return tcp_state(sent, received, is_closed=is_closed)
