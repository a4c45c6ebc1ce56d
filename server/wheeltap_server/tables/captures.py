"""Packet captures, which tshark dissects. Here its packets are only gathered into flows."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from wheeltap_edge.formats.flow_fields import (
    ACK,
    FIN,
    LAST_SECOND,
    NO_SERVICE,
    RST,
    SYN,
    Columns,
    Flow,
    Request,
    State,
    in_order,
    tcp_state,
)
from wheeltap_edge.names import counted
from wheeltap_edge.readings import Records
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.traffic import INDUSTRIAL_PORTS
from wheeltap_server.tables import captured_requests
from wheeltap_server.tables.scan import expected_rows

MAX_ROWS = 5_000_000  # flows and requests, which are all in memory until the last packet

_MAGIC = tuple(
    bytes.fromhex(magic) for magic in ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d", "0a0d0d0a")
)
_FIELDS = (
    *("frame.time_epoch", "frame.protocols", "tcp.flags"),
    *("ip.src", "ip.dst", "ip.len", "ipv6.src", "ipv6.dst", "ipv6.plen"),
    *("tcp.srcport", "tcp.dstport", "udp.srcport", "udp.dstport"),
)
_IPV6_HEADER = 40
_TIMEOUTS = {"tcp": 300, "udp": 60, "icmp": 60}  # Zeek's, in seconds without a packet
_TRANSPORTS = {"tcp": "tcp", "udp": "udp", "icmp": "icmp", "icmpv6": "icmp"}
_WRAPPERS = {"data", "tpkt", "cotp", "nbss", "nbdgm", "_ws.malformed", "_ws.unreassembled"}
_SERVICES = {  # Zeek's names, where they differ
    "mbtcp": "modbus",
    "mbudp": "modbus",
    "tls": "ssl",
    "cipio": "cip",
    "iec60870_104": "iec104",
    "dcerpc": "dce_rpc",
    "kerberos": "krb",
    "smb2": "smb",
    **dict.fromkeys(("nbns", "mdns", "llmnr"), "dns"),
}
_FIRST_DYNAMIC = 1024
_CHECKED_FRAMES = 50_000  # between two looks at whether it will pass the limit
_FRAMING, _OTHER_FRAME = 100, 1600  # bytes in the file, at most: around a packet, and of any other

End = tuple[str, int]


class _Layers(NamedTuple):
    """Where a packet's innermost addresses and ports are, among its fields and their values."""

    protocol: str
    service: str
    address_field: int
    address_value: int
    port_field: int


class _Talk(Struct, gc=False):
    client: End
    server: End
    protocol: str
    start: float
    last: float
    uid: str
    service: str = ""
    packets: list[int] = []  # sent and received, as are these
    sizes: list[int] = []
    flags: list[int] = []

    @property
    def is_over(self) -> bool:
        return bool((self.flags[0] | self.flags[1]) & (FIN | RST))

    def flow(self) -> Flow:
        (source, source_port), (destination, port) = self.client, self.server
        in_conn_log = {"": NO_SERVICE, "s7comm": "cotp", "dnp3": f"dnp3_{self.protocol}"}
        service = in_conn_log.get(self.service, self.service)
        names = self.uid, source, destination, self.protocol, service
        amounts = self.packets[0], self.sizes[0], self.packets[1], self.sizes[1]
        duration = round(self.last - self.start, 6)
        return Flow(self.start, *names, self._state(), source_port, port, duration, *amounts)

    def _state(self) -> State:
        if self.protocol != "tcp" or not self.packets[1]:
            return "closed" if self.packets[1] else "unanswered"
        sent, received = self.flags
        return tcp_state(sent, received, is_closed=bool(sent & received & FIN))


def is_capture(head: bytes) -> bool:
    return head.startswith(_MAGIC)


def read_capture(path: Path, notes: list[str]) -> Records:
    """Its flows and requests in the order that they began. `uid` has a flow's first frame."""
    program = shutil.which("tshark")
    if program is None:
        raise WheeltapError(
            "it is a packet capture, which needs tshark: install it with `apt install tshark`, "
            "`dnf install wireshark-cli` or Wireshark's own installer, and put it on the PATH"
        )
    with tempfile.TemporaryFile() as complaints:
        with subprocess.Popen(
            [program, *arguments(path)],
            stdout=subprocess.PIPE,
            stderr=complaints,
            text=True,
            errors="replace",
        ) as tshark:
            assert tshark.stdout
            rows = _gathered(tshark.stdout, path.stat().st_size, notes)
        complaints.seek(0)
        complaint = " ".join(
            complaints.read().decode(errors="replace").rpartition("tshark: ")[2].split()
        )
    if tshark.returncode and not (rows and "cut short" in complaint):
        raise WheeltapError(f"tshark failed ({complaint[:300]}): check that Wireshark opens it")
    if tshark.returncode:
        notes.append("It ends in the middle of a packet, and was read up to there.")
    if not rows:
        raise WheeltapError("it holds no TCP, UDP or ICMP packets: check the capture's filter")
    kinds = ([at for at, row in enumerate(rows) if type(row) is kind] for kind in (Flow, Request))
    return in_order([(Columns.of([rows[at] for at in its]).records(), its) for its in kinds if its])


def arguments(path: Path) -> list[str]:
    """With -n, tshark looks up no names, so it contacts nobody."""
    fields = [f"-e{field}" for field in (*_FIELDS, *captured_requests.FIELDS)]
    return ["-n", "-r", str(path.absolute()), "-T", "fields", *fields]


def _gathered(lines: Iterable[str], file_size: int, notes: list[str]) -> list[Flow | Request]:
    rows: list[_Talk | Request] = []
    talks: dict[tuple[End, End, str], _Talk] = {}  # by both orders of their ends
    others = read = 0
    for frame, line in enumerate(lines, 1):
        if not frame % _CHECKED_FRAMES:
            _check_size(len(rows), (read + others * _OTHER_FRAME) / max(1, file_size))
        cells = line.split("\t", len(_FIELDS))
        try:
            layers = _layers(cells[1])
            time, sender, receiver, size, flags = _packet(cells, layers)
        except (ValueError, IndexError):
            others += 1
            continue
        read += size + _FRAMING
        talk = talks.get((sender, receiver, layers.protocol))
        if (
            talk is None
            or abs(time - talk.last) > _TIMEOUTS[layers.protocol]
            or (flags & (SYN | ACK) == SYN and talk.is_over)
        ):
            ends = (
                (receiver, sender)
                if _is_reply(sender, receiver, flags, talk)
                else (sender, receiver)
            )
            talk = _Talk(
                *ends, layers.protocol, time, time, f"frame-{frame}", "", [0, 0], [0, 0], [0, 0]
            )
            talks[sender, receiver, layers.protocol] = talks[receiver, sender, layers.protocol] = (
                talk
            )
            rows.append(talk)
        way = sender != talk.client
        talk.last = max(talk.last, time)
        talk.packets[way] += 1
        talk.sizes[way] += size
        talk.flags[way] |= flags
        if layers.service:
            talk.service = talk.service or layers.service
            rows += _requests(talk, time, layers.service, cells[-1], is_from_client=not way)
    if others:
        notes.append(f"Left out {counted(others, 'packet')}: not TCP, UDP or ICMP, or damaged.")
    return [row.flow() if isinstance(row, _Talk) else row for row in rows]


def _check_size(rows: int, share_read: float) -> None:
    if expected_rows(rows, share_read) > MAX_ROWS:
        raise WheeltapError(
            f"it is over the limit of {MAX_ROWS:,} flows and requests for a capture: "
            "split it with editcap, or give Zeek's logs of it"
        )


def _requests(
    talk: _Talk, time: float, service: str, cells: str, *, is_from_client: bool
) -> list[Request]:
    ends = talk.client[0], talk.server[0], talk.protocol, talk.client[1], talk.server[1]
    asked = captured_requests.asked_in(service, cells, is_from_client)
    return [each.request(time, talk.uid, ends) for each in asked]


@lru_cache(maxsize=1024)
def _layers(protocols: str) -> _Layers:
    """A mirror port may wrap packets in a tunnel, and an ICMP error quotes another packet."""
    names = protocols.split(":")
    transports = [at for at, name in enumerate(names) if name in _TRANSPORTS]
    at = next((at for at in transports if "icmp" in names[at]), transports[-1])
    protocol, networks = _TRANSPORTS[names[at]], [n for n in names[:at] if n in ("ip", "ipv6")]
    above = [name for name in names[at + 1 :] if name not in _WRAPPERS and protocol != "icmp"]
    service = "cipio" if "cipio" in above else above[0] if above else ""
    address_field = _FIELDS.index(f"{networks[-1]}.src")
    port_field = 0 if protocol == "icmp" else _FIELDS.index(f"{protocol}.srcport")
    value = networks.count(networks[-1]) - 1
    return _Layers(protocol, _SERVICES.get(service, service), address_field, value, port_field)


def _packet(cells: list[str], layers: _Layers) -> tuple[float, End, End, int, int]:
    """Its time, sender, receiver, size and TCP flags."""
    protocol, _, at, value, port_at = layers
    source, destination, length = cells[at : at + 3]
    ports = cells[port_at : port_at + 2] if port_at else ["0", "0"]
    flags = cells[2] if protocol == "tcp" else "0"
    if "," in source or "," in ports[0]:
        source, destination, length = (cell.split(",")[value] for cell in cells[at : at + 3])
        flags, *ports = (cell.rpartition(",")[2] for cell in (flags, *ports))
    if not 0 <= (time := float(cells[0])) < LAST_SECOND:
        raise ValueError("its time is impossible")
    size = int(length) + _IPV6_HEADER * (":" in source)
    return time, (source, int(ports[0])), (destination, int(ports[1])), size, int(flags, 16)


def _is_reply(sender: End, receiver: End, flags: int, earlier: _Talk | None) -> bool:
    """Of a flow's first packet. A capture may begin amid a connection, and then ports must tell."""
    if flags & SYN:
        return bool(flags & ACK)
    if earlier:
        return sender == earlier.server
    if (sender[1] in INDUSTRIAL_PORTS) != (receiver[1] in INDUSTRIAL_PORTS):
        return sender[1] in INDUSTRIAL_PORTS
    return sender[1] < receiver[1] if flags else sender[1] < _FIRST_DYNAMIC <= receiver[1]
