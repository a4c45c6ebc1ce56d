"""Zeek's conn log, and its and ICSNPP's logs of industrial requests."""

from collections.abc import Callable, Sequence
from datetime import datetime
from operator import attrgetter

import numpy as np
from msgspec import Struct, field

from wheeltap_edge.formats import operations
from wheeltap_edge.formats.flow_fields import (
    LAST_SECOND,
    NO_SERVICE,
    Amount,
    Columns,
    Name,
    Request,
    State,
    column,
)
from wheeltap_edge.formats.operations import Asked, Operation
from wheeltap_edge.readings import Texts
from wheeltap_proto.times import SECOND, to_micros

_PROTOCOLS = {  # Zeek's four, also by the names and IP numbers that other tools give them
    **dict.fromkeys(("tcp", "6"), "tcp"),
    **dict.fromkeys(("udp", "17"), "udp"),
    **dict.fromkeys(("icmp", "1", "icmp6", "icmpv6", "ipv6-icmp", "58"), "icmp"),
    "unknown_transport": "unknown_transport",
}
_STATES: dict[str, State] = {
    **dict.fromkeys(("S0", "SH", "RSTOS0"), "unanswered"),
    **dict.fromkeys(("S1", "S2", "S3"), "open"),
    **dict.fromkeys(("RSTO", "RSTR"), "reset"),
    **dict.fromkeys(("RSTRH", "SHR", "OTH"), "other"),
    "REJ": "rejected",
    "SF": "closed",
}
_NUMBERS = {  # of a flow, and their names here
    "source_port": "source_port",
    "port": "port",
    "duration": "duration",
    "sent_packets": "orig_pkts",
    "sent_bytes": "orig_ip_bytes",
    "received_packets": "resp_pkts",
    "received_bytes": "resp_ip_bytes",
}
_DIAGNOSTICS = {"Restart Communications Option": 1, "Force Listen Only Mode": 4}
_S7_USER_DATA = 7  # the kind of message whose function code is a kind and a group, a digit each


class Conn(Struct, gc=False):
    ts: Amount | datetime
    source: Name = field(name="id.orig_h")
    destination: Name = field(name="id.resp_h")
    proto: Name
    conn_state: Name
    uid: Name = ""
    source_port: Amount = field(default=0, name="id.orig_p")
    port: Amount = field(default=0, name="id.resp_p")
    service: Name | None = None
    duration: Amount | None = None  # unset for a single packet
    orig_pkts: Amount | None = None
    orig_ip_bytes: Amount | None = None
    resp_pkts: Amount | None = None
    resp_ip_bytes: Amount | None = None


def protocol_of(word: str) -> str:
    """Empty if it is none of Zeek's."""
    return _PROTOCOLS.get(word.strip().lower(), "")


def _state_of(word: str) -> str:
    return _STATES.get(word.strip().upper(), "")


def _service_of(words: str | None) -> str:
    return (words or "").partition(",")[0].strip().lower() or NO_SERVICE


def _words(lines: Sequence[Conn], name: str, read: Callable[[str], str]) -> Texts:
    """A field that has few values, which are read once each."""
    cells = list(map(attrgetter(name), lines))
    meanings = {each: read(each) for each in set(cells)}
    return np.fromiter(map(meanings.get, cells), object, len(cells))


def flows(lines: Sequence[Conn]) -> Columns:
    """A column at a time, as most lines by far are of this log.

    A line whose `proto` or `conn_state` is none of Zeek's gets an empty protocol.
    """
    texts = {name: column(lines, name, object) for name in ("uid", "source", "destination")}
    protocol = texts["protocol"] = _words(lines, "proto", protocol_of)
    texts["service"] = _words(lines, "service", _service_of)
    state = texts["state"] = _words(lines, "conn_state", _state_of)
    protocol[state == ""] = ""
    numbers = {name: column(lines, own, float) for name, own in _NUMBERS.items()}
    state[(protocol != "tcp") & (numbers["received_packets"] > 0)] = "closed"
    state[numbers["received_packets"] == 0] = "unanswered"
    is_icmp = protocol == "icmp"  # Zeek puts its type and code in place of the ports
    numbers["source_port"][is_icmp] = numbers["port"][is_icmp] = 0
    numbers["duration"][np.isnan(numbers["duration"])] = 0
    starts = np.fromiter(map(seconds, map(attrgetter("ts"), lines)), float, len(lines))
    return Columns(starts, numbers, texts)


class Industrial(Struct, gc=False):
    """A line of any log of requests. The fields that it has tell which."""

    ts: Amount | datetime
    source: Name = field(name="id.orig_h")
    destination: Name = field(name="id.resp_h")
    uid: Name = ""
    source_port: Amount = field(default=0, name="id.orig_p")
    port: Amount = field(default=0, name="id.resp_p")
    is_orig: bool | Name = True
    # modbus and modbus_detailed, whose releases each mark a reply in their own way
    func: Name = ""
    pdu_type: Name = ""
    request_response: Name = ""
    network_direction: Name = ""
    unit: int | None = None
    unit_id: int | None = None
    address: Amount | None = None
    quantity: Amount | None = None
    request_subfunction_code: Name = ""
    # dnp3 and dnp3_control
    fc_request: Name = ""
    fc_reply: Name = ""
    block_type: Name = ""
    index_number: Amount | None = None
    # s7comm and s7comm_upload_download
    rosctr_code: int | None = None
    rosctr: Name = ""
    function_code: Name = ""
    function_name: Name = ""
    subfunction_code: Name = ""
    # enip and cip
    enip_command_code: Name = ""
    cip_service_code: Name = ""
    direction: Name = ""
    class_id: Name = ""

    def rows(self) -> Sequence[Request]:
        """A reply gives no row."""
        unit, address = "", self.address
        if self.func:
            if self.pdu_type == "RESP" or (
                (self.request_response or self.network_direction).lower() == "response"
            ):
                return ()
            operation = self._modbus()
            if (number := self.unit_id if self.unit is None else self.unit) is not None:
                unit = str(number)
        elif self.is_orig in (False, "F") or self.direction == "response":
            return ()
        elif self.cip_service_code:
            class_ = int(self.class_id, 16) if self.class_id else None
            operation = operations.cip(int(self.cip_service_code, 16), class_)
            unit = operations.cip_unit(class_)
        elif self.enip_command_code:
            operation = operations.by_code("enip", int(self.enip_command_code, 16))
        elif self.rosctr_code is not None or self.rosctr:
            if self.rosctr_code not in (None, 1, _S7_USER_DATA):
                return ()  # the client's part of a download, which the PLC leads
            operation = self._s7()
        elif self.fc_request or self.fc_reply or self.block_type:
            name, address = self.fc_request or self.function_code, self.index_number
            if name in ("", "CONFIRM", "RESPONSE"):
                return ()
            operation = operations.by_name("dnp3", name)
        else:
            raise ValueError("it is a line of another log")
        ends = self.source, self.destination, "", self.source_port, self.port
        asked = Asked(operation, unit, address, self.quantity)
        return (asked.request(seconds(self.ts), self.uid, ends),)

    def _modbus(self) -> Operation:
        if self.func == "DIAGNOSTICS":
            return operations.modbus_diagnostics(_DIAGNOSTICS.get(self.request_subfunction_code))
        return operations.by_name("modbus", self.func.removesuffix("_EXCEPTION"))

    def _s7(self) -> Operation:
        if self.rosctr:
            return operations.by_name("s7comm", self.function_name)
        code = int(self.function_code, 16)
        if self.rosctr_code == _S7_USER_DATA:
            return operations.s7_user_data(code & 0xF, int(self.subfunction_code, 16))
        return operations.s7_job(code, self.subfunction_code)


def seconds(ts: float | datetime) -> float:
    if isinstance(ts, datetime):
        return to_micros(ts) / SECOND
    return ts if ts < LAST_SECOND else ts / 1000  # JSON::TS_MILLIS
