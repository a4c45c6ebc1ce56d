"""Captures made here byte by byte, and dissected by the real tshark."""

import gzip
import socket
import struct

import pytest

from tests.support.waiting import program
from wheeltap_edge.families.records.encoding import texts_of
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables import captures
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table

CLIENT, DEVICE = "192.0.2.10", "192.0.2.20"
FIN, SYN, RST, PUSH, ACK = 1, 2, 4, 8, 16
RAW_IP = 101


def ip(protocol, body, *, back=False):
    ends = b"".join(map(socket.inet_aton, (DEVICE, CLIENT) if back else (CLIENT, DEVICE)))
    return struct.pack("!BBHIBBH", 0x45, 0, 20 + len(body), 0, 64, protocol, 0) + ends + body


def tcp(port, flags=PUSH | ACK, payload=b"", *, back=False):
    ports = (port, 50000) if back else (50000, port)
    header = struct.pack("!HHIIBBHI", *ports, not flags & SYN, 1, 0x50, flags, 8192, 0)
    return ip(6, header + payload, back=back)


def modbus(*pdus):
    return b"".join(
        struct.pack("!HHHB", 1, 0, len(pdu) + 1, 3) + pdu for pdu in map(bytes.fromhex, pdus)
    )


def dnp3(application):
    def checked(block):
        crc = 0
        for byte in block:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0xA6BC * (crc & 1)
        return block + struct.pack("<H", crc ^ 0xFFFF)

    data = bytes.fromhex(f"c0c0{application}")
    return checked(struct.pack("<2sBBHH", b"\x05\x64", 5 + len(data), 0xC4, 4, 1)) + checked(data)


def s7_stop(service):
    parameters = b"\x29" + bytes(5) + bytes([len(service)]) + service
    body = b"\x02\xf0\x80" + struct.pack("!BBIHH", 0x32, 1, 1, len(parameters), 0) + parameters
    return struct.pack("!HH", 0x300, 4 + len(body)) + body


def cip(message):
    items = struct.pack("<IHHHHHH", 0, 0, 2, 0, 0, 0xB2, len(message) // 2) + bytes.fromhex(message)
    return struct.pack("<HHI16x", 0x6F, len(items), 1) + items


def capture(*packets):
    frames = (
        struct.pack("<IIII", 1767340800 + n, 0, len(p), len(p)) + p for n, p in enumerate(packets)
    )
    return struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, RAW_IP) + b"".join(frames)


def table(dataset, *names):
    return list(zip(*(texts_of(dataset.readings, name) for name in names), strict=True))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    program("tshark")
    udp = struct.pack("!HHHH", 50000, 9999, 8, 0)
    content = capture(
        tcp(502, SYN),
        tcp(502, SYN | ACK, back=True),
        tcp(502, payload=modbus("0300640002", "0500070000")),
        tcp(502, FIN | ACK),
        tcp(502, FIN | ACK, back=True),
        tcp(23, SYN),
        tcp(23, RST | ACK, back=True),
        tcp(2404, ACK, back=True),  # the capture begins amid this connection
        tcp(2404, payload=bytes.fromhex("680e000000002d0106000a000d000001")),
        tcp(20000, payload=dnp3("0d")),
        tcp(102, payload=s7_stop(b"P\tx\n1.0\tip:tcp")),  # text that must not pass for a packet
        tcp(44818, payload=cip("050220012401")),
        ip(17, udp),
        ip(1, bytes([3, 3, 0, 0, 0, 0, 0, 0]) + ip(17, udp), back=True),
        ip(47, bytes.fromhex("00000800") + tcp(22, SYN)),  # mirrored through a GRE tunnel
        tcp(80, SYN),
    )
    (path := tmp_path_factory.mktemp("captures") / "-x.pcap.gz").write_bytes(
        gzip.compress(content[:-5])
    )
    return read_table(path, TableOptions())


def test_packets_are_gathered_into_flows(read):
    flows = table(read, "source", "protocol", "port", "state", "sent_packets", "uid")
    assert [flow for flow in flows if flow[3]] == [
        (CLIENT, "tcp", "502", "closed", "3", "frame-1"),
        (CLIENT, "tcp", "23", "rejected", "1", "frame-6"),
        (CLIENT, "tcp", "2404", "other", "1", "frame-8"),
        (CLIENT, "tcp", "20000", "unanswered", "1", "frame-10"),
        (CLIENT, "tcp", "102", "unanswered", "1", "frame-11"),
        (CLIENT, "tcp", "44818", "unanswered", "1", "frame-12"),
        (CLIENT, "udp", "9999", "unanswered", "1", "frame-13"),
        (DEVICE, "icmp", "0", "unanswered", "1", "frame-14"),
        (CLIENT, "tcp", "22", "unanswered", "1", "frame-15"),
    ]
    assert read.notes == ("It ends in the middle of a packet, and was read up to there.",)


def test_each_protocols_requests_are_read(read):
    requests = table(read, "request", "effect", "unit", "address", "quantity")
    assert [request for request in requests if request[0]] == [
        ("READ_HOLDING_REGISTERS", "read", "3", "100", "2"),
        ("WRITE_SINGLE_COIL", "write", "3", "7", "1"),
        ("C_SC_NA_1", "write", "10", "13", "1"),
        ("COLD_RESTART", "restart", "4", "", ""),
        ("PLC Stop", "stop", "", "", ""),
        ("Send RR Data", "other", "", "", ""),
        ("Reset", "restart", "class 0x01", "", ""),
    ]


def test_a_capture_that_will_pass_the_limit_is_refused_early(tmp_path, monkeypatch):
    program("tshark")
    monkeypatch.setattr(captures, "MAX_ROWS", 100)
    monkeypatch.setattr(captures, "_CHECKED_FRAMES", 20)
    checked, check = [], captures._check_size
    monkeypatch.setattr(captures, "_check_size", lambda *a: checked.append(a) or check(*a))
    header = struct.pack("!BBHIBBH", 0x45, 0, 28, 0, 64, 17, 0) + bytes(
        [192, 0, 2, 1, 192, 0, 2, 2]
    )
    packets = (header + struct.pack("!HHHH", 50000 + n, 9999, 8, 0) for n in range(2000))
    (path := tmp_path / "many.pcap").write_bytes(capture(*packets))
    with pytest.raises(WheeltapError, match="over the limit of 100 flows and requests"):
        read_table(path, TableOptions())
    assert len(checked) == 1


def test_a_damaged_capture_is_a_clear_error(tmp_path):
    program("tshark")
    (path := tmp_path / "bad.pcap").write_bytes(capture() + b"\xff" * 40)
    with pytest.raises(WheeltapError, match=r"tshark failed .*damaged"):
        read_table(path, TableOptions())


def test_without_tshark_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    (path := tmp_path / "plant.pcap").write_bytes(capture(tcp(502, SYN)))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WheeltapError, match="apt install tshark"):
        read_table(path, TableOptions())
