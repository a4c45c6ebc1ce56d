"""Choosing the time and the values of a nested document."""

import pytest

from tests.support.nested import NESTED
from tests.support.payloads import ISO, MILLIS, NOW, TIME, decoder, message, read, rows

COUNTER = 2463457000  # as seconds, it would be the year 2048


@pytest.mark.parametrize("gateway", NESTED)
def test_a_gateways_message_gives_its_time_and_its_values_only(gateway):
    reader = decoder()
    for flow in (31.8, 31.9, 32.0):
        assert rows(reader.decode([message(NESTED[gateway](ISO, flow))])) == [
            (TIME, {"Flow": flow})
        ]


@pytest.mark.parametrize(
    ("others", "time"),
    [
        ({"received_at": ISO, "radio": {"timestamp": COUNTER, "rssi": -70}}, TIME),
        ({"radio": {"timestamp": COUNTER, "rssi": -70}}, NOW),
        ({"radio": {"timestamp": 500_000_000}}, NOW),
        ({"time": ISO, "gateways": [{"timestamp": COUNTER, "rssi": -70}]}, TIME),
        ({"timestamp": 123_456_789, "time": ISO}, TIME),
        ({"dt": 500_000_000}, NOW),
        ({"sensor": {"timestamp": MILLIS / 1000, "rssi": -70}}, TIME),
        ({"meta": {"timestamp": 1_500_000_000, "seq": 1}}, 1_500_000_000_000_000),
    ],
)
def test_a_large_number_alone_makes_no_time(others, time):
    decoded = decoder().decode([message({"flow": 31.8, **others})] * 3)
    assert [values["flow"] for _, values in rows(decoded)] == [31.8] * 3
    assert decoded.readings.times.tolist() == pytest.approx([time] * 3, abs=2)


@pytest.mark.parametrize("gateway", ["Kepware", "Siemens", "OPC UA"])
def test_the_values_of_a_gateway_that_sends_only_changes_hold(gateway):
    assert decoder().decode([message(NESTED[gateway](ISO, 1))]).readings.held


@pytest.mark.parametrize(
    ("payload", "is_keep_alive"),
    [
        ({"Messages": [{"MessageType": "ua-keepalive", "SequenceNumber": 9}]}, True),
        ({"DataSetWriterId": 4, "SequenceNumber": 9, "Timestamp": ISO}, True),
        ({"MessageType": "ua-metadata", "DataSetWriterId": 4, "MetaData": {"Version": 1}}, False),
        ({"end_device_ids": {"device_id": "d"}, "uplink_message": {"f_cnt": 9}}, False),
    ],
)
def test_a_message_without_values_is_a_keep_alive_or_is_rejected(payload, is_keep_alive):
    decoded = decoder().decode([message(payload)])
    assert rows(decoded) == []
    assert (decoded.keep_alives, decoded.rejected.total()) == (is_keep_alive, not is_keep_alive)


def test_a_structure_in_opc_uas_typed_form():
    body = {"TypeId": "i=183", "Encoding": "Json", "Body": {"Amps": 12.4}}
    payload = {"Timestamp": ISO, "Payload": {"Motor": {"Type": 22, "Body": body}}}
    assert read(payload) == [(TIME, {"Motor.Amps": 12.4})]


def test_a_record_is_dated_by_its_outermost_time():
    record = {"event": {"time": ISO, "radio": {"timestamp": COUNTER}}, "size": 5}
    assert decoder(kind="records").decode([message(record)]).readings.times.tolist() == [TIME]


def test_a_records_asset_leaves_out_what_it_ignores():
    flow = {"ts": 1, "id.orig_h": "a", "id.resp_h": "b", "proto": "tcp", "conn_state": "S0"}
    reader = decoder(kind="records", ignore=("*port", "uid"), rename={"uid": "id"})
    assert reader.decode([message({"uid": "x", "port": 1, "size": 5})]).readings.names == ("size",)
    assert {"source", "port", "uid"} & set(reader.decode([message(flow)]).readings.names) == {
        "source"
    }


def test_a_short_name_is_a_time_only_while_it_holds_a_date():
    sent = [message({"t": t, "flow": 1}) for t in (5000, 6000, MILLIS, "n/a")]
    read_as = [(time, set(values)) for time, values in rows(decoder().decode(sent))]
    assert read_as == [*[(NOW, {"t", "flow"})] * 2, (TIME, {"flow"}), (NOW, {"t", "flow"})]
