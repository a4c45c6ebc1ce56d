import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.flows import FlowDecoder, is_flow_log

ZEEK = {
    "ts": 1767340800.25,
    "uid": "77",
    "id.orig_h": "192.0.2.5",
    "id.orig_p": 50122,
    "id.resp_h": "192.0.2.20",
    "id.resp_p": 443,
    "proto": "tcp",
    "service": "ssl",
    "duration": 0.75,
    "conn_state": "SF",
    "orig_pkts": 6,
    "orig_ip_bytes": 336,
    "resp_pkts": 5,
    "resp_ip_bytes": 320,
}
EVE = {
    "timestamp": "2026-01-02T09:01:00.250000+0100",
    "flow_id": 77,
    "event_type": "flow",
    "src_ip": "192.0.2.5",
    "src_port": 50122,
    "dest_ip": "192.0.2.20",
    "dest_port": 443,
    "proto": "TCP",
    "app_proto": "tls",
    "flow": {
        "pkts_toserver": 6,
        "pkts_toclient": 5,
        "bytes_toserver": 420,
        "bytes_toclient": 390,
        "start": "2026-01-02T09:00:00.250000+0100",
        "end": "2026-01-02T09:00:01.000000+0100",
        "state": "closed",
    },
    "tcp": {"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"},
}
HEADER = "#separator \\x09\n#fields\t" + "\t".join(ZEEK) + "\n"
LINE = "\t".join(map(str, ZEEK.values())) + "\n"
DEFAULT_LINE = (
    "1767340800.250000\t77\t192.0.2.5\t50122\t192.0.2.20\t443\ttcp\tssl\t0.75\t24\t60\tSF\t-\t-"
    "\t0\tShADadFf\t6\t336\t5\t320\t(empty)\n"
)


def decode(*payloads, decoder=None):
    messages = [Message("t", p if isinstance(p, bytes) else p.encode(), 0) for p in payloads]
    return (decoder or FlowDecoder()).decode(messages)


def rows(decoded):
    records = decoded.readings
    columns = {"time": records.times, **records.numbers, **records.texts}
    return [{name: cells[row] for name, cells in columns.items()} for row in range(len(records))]


@pytest.mark.parametrize(
    "payload",
    [
        json.dumps(EVE),
        json.dumps([ZEEK]),
        json.dumps(ZEEK, indent=2),
        json.dumps(ZEEK | {"ts": "2026-01-02T08:00:00.250000Z"}),
        json.dumps(ZEEK | {"ts": 1767340800250}),
        json.dumps(ZEEK | {"orig_pkts": "6"}),
        HEADER + LINE + "#close\t2026-01-02\n",
        "\ufeff\t" + (HEADER + LINE).replace("\n", "\r\n"),
        DEFAULT_LINE,
        json.dumps(ZEEK | {"proto": "TCP", "conn_state": "sf", "service": "SSL"}),
        HEADER + LINE.replace("tcp", "6"),
        DEFAULT_LINE.replace("tcp", " Tcp ").replace("ssl", "ssl "),
    ],
)
def test_every_form_of_a_flow_gives_the_same_record(payload):
    decoded = decode(payload)
    assert rows(decoded) == rows(decode(json.dumps(ZEEK)))
    assert not decoded.rejected


@pytest.mark.parametrize("typo", [{"proto": "tpc"}, {"proto": ""}, {"conn_state": "FS"}])
def test_a_word_that_zeek_never_writes_is_rejected_by_name(typo):
    decoded = decode(json.dumps(ZEEK | typo), json.dumps(EVE), json.dumps(ZEEK))
    assert rows(decoded) == 2 * rows(decode(json.dumps(ZEEK)))
    assert decoded.rejected == {"a line whose proto or conn_state is none of Zeek's": 1}
    assert decode(json.dumps(ZEEK | typo)).readings is None


def test_the_record_of_a_flow():
    [row] = rows(decode(json.dumps(ZEEK)))
    assert (row["time"], row["source"], row["port"]) == (1767340800250000, "192.0.2.5", 443)
    assert (row["state"], row["sent_bytes"], row["sent_packet_size"]) == ("closed", 336, 56)


@pytest.mark.parametrize(
    ("conn_state", "replies", "reply_flags", "state"),
    [("S0", 0, "00", "unanswered"), ("REJ", 1, "14", "rejected"), ("RSTR", 3, "16", "reset")],
)
def test_zeek_and_suricata_agree_on_how_a_connection_ended(conn_state, replies, reply_flags, state):
    zeek = ZEEK | {"conn_state": conn_state, "resp_pkts": replies}
    eve = EVE | {
        "flow": EVE["flow"] | {"pkts_toclient": replies},
        "tcp": {"tcp_flags_ts": "02", "tcp_flags_tc": reply_flags},
    }
    assert [row["state"] for row in rows(decode(json.dumps(zeek), json.dumps(eve)))] == [state] * 2


def test_what_zeek_leaves_out_is_a_single_packet_or_missing():
    bare = {key: ZEEK[key] for key in ZEEK if key not in ("duration", "service", "orig_ip_bytes")}
    [row] = rows(decode(json.dumps(bare)))
    assert (row["duration"], row["service"]) == (0, "none")
    assert np.isnan(row["sent_bytes"])


def test_suricatas_other_events_are_passed_over_without_complaint():
    decoded = decode(json.dumps(EVE | {"event_type": "alert"}) + "\n" + json.dumps(EVE))
    assert len(decoded.readings) == 1
    assert decoded.rejected == {}


@pytest.mark.parametrize(
    "bad",
    [
        '{"ts": 1',
        "[" * 50_000,
        json.dumps(ZEEK | {"ts": 1e17}),
        json.dumps(ZEEK | {"orig_pkts": -1}),
        json.dumps(EVE | {"flow": {}}),
        json.dumps(EVE | {"tcp": {"tcp_flags_ts": "zz"}}),
        DEFAULT_LINE[:-12],
    ],
    ids=range(7),
)
def test_a_bad_line_costs_only_itself(bad):
    decoded = decode("\n".join([json.dumps(ZEEK), bad, json.dumps(EVE)]))
    assert (len(decoded.readings), decoded.rejected.total()) == (2, 1)


def test_labels_appended_with_spaces_are_carried():
    log = HEADER[:-1] + "   label   detail\n" + LINE[:-1] + "   Benign   -\n"
    [row] = rows(decode(log, decoder=FlowDecoder(carry=["label", "detail"])))
    assert (row["label"], row["detail"], row["received_bytes"]) == ("Benign", "-", 320)


def test_the_header_outlives_a_restart():
    before, after = FlowDecoder(), FlowDecoder()
    decode(HEADER, decoder=before)
    after.restore(before.snapshot())
    assert rows(decode(LINE, decoder=after)) == rows(decode(json.dumps(ZEEK)))


def test_flow_logs_are_recognised():
    logs = [json.dumps(ZEEK), json.dumps(EVE), HEADER, DEFAULT_LINE.replace("\t77", "\tCx1")]
    logs.append('ytes": 0}\n' + json.dumps(ZEEK))
    others = ['{"flow": 31.8, "event_type": "start"}', "ts,id.orig_h\n1,2\n", ""]
    assert all(is_flow_log(log.encode()) for log in logs)
    assert not any(is_flow_log(other.encode()) for other in others)


@given(st.sampled_from([json.dumps(ZEEK), json.dumps(EVE), HEADER + LINE]), st.data())
def test_no_damage_makes_it_raise(payload, data):
    at = data.draw(st.integers(0, len(payload)))
    damaged = payload.encode()[:at] + data.draw(st.binary(max_size=4)) + payload.encode()[at + 1 :]
    assert len(decode(damaged, json.dumps(ZEEK)).readings) >= 1
