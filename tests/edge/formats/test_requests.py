"""Industrial requests, in the fields that Zeek's, ICSNPP's and Suricata's sources give them."""

import json

import pytest

from tests.edge.formats.test_flows import DEFAULT_LINE, ZEEK, decode, rows
from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.flows import FlowDecoder, is_flow_log

ID = {"ts": 1767340800.25, "uid": "C1", "id.orig_h": "192.0.2.5", "id.orig_p": 50122}
ID |= {"id.resp_h": "192.0.2.20", "id.resp_p": 502}
START = "\t".join(map(str, ID.values()))
WAY = f"{START}\tT\t192.0.2.5\t50122\t192.0.2.20\t502"


def zeek(**fields):
    return json.dumps(ID | fields)


def eve(kind, content):
    ends = {"src_ip": "192.0.2.5", "src_port": 50122, "dest_ip": "192.0.2.20", "dest_port": 502}
    head = {"timestamp": "2026-01-02T09:00:00.250000+0100", "flow_id": 1, "proto": "TCP"}
    return json.dumps(head | ends | {"event_type": kind, kind: content})


def cip(service, class_):
    return {"service": service, "path": [{"segment_type": "class", "value": class_}]}


REQUESTS = [
    (f"{START}\tWRITE_SINGLE_COIL\t-", "WRITE_SINGLE_COIL", "write", ""),
    (f"{START}\tREAD_COILS_EXCEPTION\tILLEGAL_DATA_ADDRESS", "READ_COILS", "read", ""),
    (f"{START}\t7\t3\tREAD_COILS\tREQ\t-", "READ_COILS", "read", "3"),
    (zeek(func="unknown-90", unit_id=2), "PROGRAM_UNITY", "program transfer", "2"),
    (f"{START}\tCOLD_RESTART\tRESPONSE\t0", "COLD_RESTART", "restart", ""),
    (
        zeek(block_type="Control Relay Output Block", function_code="OPERATE"),
        "OPERATE",
        "write",
        "",
    ),
    (f"{WAY}\t1\tJob-Request\t0\t0x29\tPLC Stop\t-\t-\t-\t-", "PLC Stop", "stop", ""),
    (
        zeek(rosctr_code=1, function_code="0x28", subfunction_code="_INSE"),
        "PLC Control",
        "program transfer",
        "",
    ),
    (zeek(rosctr_code=7, function_code="0x47", subfunction_code="0x02"), "Set Clock", "write", ""),
    (f"{WAY}\t0x63\tList Identity\t0\t0x0\tSuccess\t0x0\t0x0", "List Identity", "read", ""),
    (
        f"{WAY}\t1\trequest\t0x05\tReset\t-\t-\t-\t-\t0x01\tIdentity\t0x01\t-",
        "Reset",
        "restart",
        "class 0x01",
    ),
    (
        zeek(cip_service_code="0x4e", class_id="0x06", is_orig=True),
        "Forward Close",
        "other",
        "class 0x06",
    ),
    (
        eve("modbus", {"request": {"function_raw": 8, "unit_id": 1, "diagnostic": {"raw": 1}}}),
        "DIAGNOSTICS",
        "restart",
        "1",
    ),
    (
        eve("dnp3", {"type": "request", "dst": 4, "application": {"function_code": 18}}),
        "STOP_APPL",
        "stop",
        "4",
    ),
    (
        eve("enip", {"request": {"command": "SendRRData", "cip": cip("Write Data", 0x6B)}}),
        "Write Tag",
        "write",
        "class 0x6b",
    ),
]


@pytest.mark.parametrize(("line", "name", "effect", "unit"), REQUESTS, ids=range(len(REQUESTS)))
def test_each_log_gives_the_operation_and_its_effect(line, name, effect, unit):
    row = rows(decode(line))[-1]
    assert (row["request"], row["effect"], row["unit"]) == (name, effect, unit)
    assert (row["time"], row["source"], row["port"]) == (1767340800250000, "192.0.2.5", 502)
    assert is_flow_log(line.encode())


def test_zeek_and_suricata_agree_on_a_write():
    write = {
        "function_raw": 16,
        "unit_id": 1,
        "write": {"address": 40, "quantity": 2, "data": "ab"},
    }
    detailed = "#fields\t" + "\t".join([*ID, "unit", "func", "address", "quantity"])
    lines = (
        eve("modbus", {"request": write}),
        f"{detailed}\n{START}\t1\tWRITE_MULTIPLE_REGISTERS\t40\t2",
    )
    found = [
        [row[name] for name in ("request", "unit", "address", "quantity")]
        for row in rows(decode(*lines))
    ]
    assert found == [["WRITE_MULTIPLE_REGISTERS", "1", 40, 2]] * 2


@pytest.mark.parametrize(
    "reply",
    [
        zeek(func="READ_COILS", pdu_type="RESP"),
        zeek(func="READ_COILS", request_response="RESPONSE"),
        zeek(fc_reply="UNSOLICITED_RESPONSE"),
        zeek(enip_command_code="0x70", is_orig=False),
        eve("dnp3", {"type": "response", "application": {"function_code": 129}}),
    ],
)
def test_a_reply_is_neither_a_row_nor_rejected(reply):
    decoded = decode(reply)
    assert (decoded.readings, decoded.rejected) == (None, {})


def test_a_line_of_another_log_is_rejected():
    assert decode(zeek(query="example.org")).rejected.total() == 1


def test_lines_of_several_logs_keep_their_order_in_one_message():
    lines = [REQUESTS[0][0], DEFAULT_LINE.strip(), zeek(func="READ_COILS"), json.dumps(ZEEK)]
    found = [row["request"] or row["state"] for row in rows(decode("\n".join(lines)))]
    assert found == ["WRITE_SINGLE_COIL", "closed", "READ_COILS", "closed"]


def test_logs_are_merged_by_time_and_one_wrong_date_holds_none_back():
    def log(name, line, times):
        return Message(name, "\n".join(json.dumps(line | {"ts": t}) for t in times).encode(), 0)

    logs = (
        log("conn", ZEEK, [10, 9000, 30, 50]),
        log("modbus", ID | {"func": "READ_COILS"}, [20, 40, 60]),
    )
    times = FlowDecoder(merge=True).decode(logs).readings.times // 10**6
    assert [time for time in times if time < 9000] == [10, 20, 30, 40, 50, 60]
