"""The shapes that gateways send, read with no configuration unless a test says so."""

import pytest

from tests.support.payloads import ISO, MILLIS, NOW, TIME, decoder, message, read, rows
from wheeltap_edge.readings import BAD
from wheeltap_proto.payloads import Dialect

BOTH = {"flow": 31.8, "amps": 12.4}
LATER = TIME + 1_000_000


def opc_ua(payload):
    sample = {"DataSetWriterId": 4, "SequenceNumber": 9, "Timestamp": ISO, "Payload": payload}
    return {"MessageId": "9", "MessageType": "ua-data", "PublisherId": "plc1", "Messages": [sample]}


SHAPES = {
    "nested": (
        {"time": ISO, "data": {"vib": {"x": 0.21}, "amps": [12.4, 12.1]}},
        {"data.vib.x": 0.21, "data.amps.0": 12.4, "data.amps.1": 12.1},
    ),
    "time in a header": ({"header": {"timestamp": MILLIS}, **BOTH}, BOTH),
    "date and time apart": ({"date": ISO[:10], "time": ISO[11:], "flow": 1}, {"flow": 1}),
    "a waveform beside it": ({"ts": MILLIS, "wave": [0.1] * 8192, **BOTH}, BOTH),
    "a field that is null": ({"ts": MILLIS, "spare": None, **BOTH}, {"spare": BAD, **BOTH}),
    "keys of a dialect": (
        {"ts": MILLIS, "Payload": 3, "Messages": 4},
        {"Payload": 3, "Messages": 4},
    ),
    "short names": (
        {"ts": MILLIS, "v": 230, "i": 4, "q": 0, "t": 21},
        {"v": 230, "i": 4, "q": 0, "t": 21},
    ),
    "flat with a quality": (
        {"ts": MILLIS, "flow": 253, "quality": "Bad"},
        {"flow": BAD},
    ),
    "wrapped fields": (
        {
            "flow": {"value": 31.8, "unit": "m3/h", "ts": MILLIS},
            "amps": {"value": 0, "quality": 0, "ts": MILLIS},
        },
        {"flow": 31.8, "amps": BAD},
    ),
    "one named tag": ({"tag": "flow", "value": 31.8, "timestamp": ISO}, {"flow": 31.8}),
    "list of tags": (
        {"ts": MILLIS, "tags": [{"name": n, "value": v} for n, v in BOTH.items()]},
        BOTH,
    ),
    "Kepware": (
        {
            "timestamp": MILLIS + 750,
            "values": [
                {"id": "Ch1.Flow", "v": 31.8, "q": True, "t": MILLIS},
                {"id": "Ch1.Amps", "v": 253, "q": False, "t": MILLIS},
                {"id": "Ch1.Setpoint", "v": "50", "t": MILLIS - 86_400_000},
                {"id": "Ch1.WrongClock", "v": 1, "t": 2 * MILLIS},
            ],
        },
        {"Ch1.Flow": 31.8, "Ch1.Amps": BAD, "Ch1.Setpoint": 50, "Ch1.WrongClock": 1},
    ),
    "Telegraf": (
        {"name": "pump", "tags": {"asset": "7"}, "fields": BOTH, "timestamp": MILLIS},
        BOTH,
    ),
    "Telegraf batch": ({"metrics": [{"name": "pump", "fields": BOTH, "timestamp": MILLIS}]}, BOTH),
    "OPC UA": (
        opc_ua(
            {
                "Flow": {"Value": 31.8, "SourceTimestamp": "2026-01-02T08:00:00.2500000Z"},
                "Typed": {"Value": {"Type": 11, "Body": 2}, "StatusCode": 0},
                "Bare": 3,
                "Failed": {
                    "Value": 0,
                    "StatusCode": {"Code": 2150694912, "Symbol": "BadNoCommunication"},
                },
                "Unsure": {"Value": 0, "Status": 1083179008},
                "Lost": {"StatusCode": {"Code": 2150694912}, "SourceTimestamp": ISO},
            }
        ),
        {"Flow": 31.8, "Typed": 2, "Bare": 3, "Failed": BAD, "Unsure": BAD, "Lost": BAD},
    ),
    "Neuron": (
        {
            "timestamp": MILLIS,
            "node": "plc1",
            "group": "g",
            "values": {"flow": 31.8},
            "errors": {"amps": 3002},
        },
        {"flow": 31.8, "amps": BAD},
    ),
    "line protocol": (
        f'pump,area=Line\\ 2 flow=31.8,starts=41i,running=t,note="a, b=1" {TIME * 1000}',
        {"flow": 31.8, "starts": 41, "running": 1, "note": BAD},
    ),
    "line protocol with one value": (f"flow,asset=pump7 value=31.8 {MILLIS}", {"flow": 31.8}),
    "with a BOM, Latin-1 and a NUL": (
        b'\xef\xbb\xbf{"ts":%d,"flow":31.8,"u":"\xb0C",}\0' % MILLIS,
        {"flow": 31.8, "u": BAD},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_reads_the_same_when_new_and_once_learned(shape):
    payload, values = SHAPES[shape]
    reader = decoder()
    for count in (1, 1, 3):
        assert rows(reader.decode([message(payload)] * count)) == [(TIME, values)] * count


@pytest.mark.parametrize(
    "payload",
    [
        [{"ts": MILLIS, "flow": 1}, {"ts": MILLIS + 1000, "flow": 2}],
        [{"ts": MILLIS + 1000, "flow": 2}, {"ts": MILLIS, "flow": 1}],
        {
            "gateway": "gw1",
            "samples": [{"ts": MILLIS, "flow": 1}, {"ts": MILLIS + 1000, "flow": 2}],
        },
        {"ts": [MILLIS, MILLIS + 1000], "flow": [1, 2], "unit": "m3/h"},
        {
            "time": ISO,
            "site": "mill",
            "rows": [{"ts": MILLIS + 1000 * n, "flow": n + 1} for n in (0, 1)],
        },
        {"flow": [{"ts": MILLIS, "value": 1}, {"ts": MILLIS + 1000, "value": 2}]},
        [{"id": "flow", "v": 1, "t": MILLIS}, {"id": "flow", "v": 2, "t": MILLIS + 1000}],
        f'{{"ts":{MILLIS},"flow":1}}\n{{"ts":{MILLIS + 1000},"flow":2}}\n',
        f"# two lines\npump flow=1 {MILLIS}\nnot a line\npump flow=2 {MILLIS + 1000}\n",
    ],
)
def test_several_samples_in_a_message_come_in_time_order(payload):
    reader = decoder()
    for _ in range(3):
        assert rows(reader.decode([message(payload)])) == [
            (TIME, {"flow": 1}),
            (LATER, {"flow": 2}),
        ]


def test_one_value_to_a_topic():
    wrapped = {"value": 12.4, "timestamp": MILLIS, "quality": "GOOD"}
    sent = [
        ("flow", "31.8"),
        ("flow/unit", "m3/h"),
        ("motor/amps", wrapped),
        ("flow", "n/a"),
        ("run", "ON"),
    ]
    decoded = decoder("plant/pump7/#").decode([message(p, f"plant/pump7/{t}") for t, p in sent])
    values = [{"flow": 31.8}, {"motor/amps": 12.4}, {"flow": BAD}, {"run": 1}]
    assert rows(decoded) == list(zip([NOW, TIME, NOW, NOW], values, strict=True))
    assert decoded.rejected.total() == 1


def test_a_lone_value_takes_the_name_that_the_model_knows():
    payload = {"timestamp": ISO, "value": 1}
    assert read(payload, "plant/temp") == [(TIME, {"temp": 1})]
    assert read(payload, "plant/temp", names=["value"]) == [(TIME, {"value": 1})]
    awkward = {"value": 1, "status": 2, "type": 3}
    assert read({"time": ISO, **awkward}, names=list(awkward)) == [(TIME, awkward)]


def test_tasmota():
    payload = '{"Time":"2026-01-02T09:00:00.25","ENERGY":{"Power":415},"DS18B20":{"Id":"0316","Temperature":nan},"TempUnit":"C"}'  # noqa: E501
    assert read(payload, "tele/fan3/SENSOR", timezone="Europe/Berlin") == [
        (TIME, {"ENERGY.Power": 415, "DS18B20.Temperature": BAD})
    ]


@pytest.mark.parametrize(
    ("topic", "others"),
    [
        ("zigbee2mqtt/cabinet", ["zigbee2mqtt/cabinet/set", "zigbee2mqtt/bridge/info"]),
        (
            "te/device/pump7///m/process",
            ["te/device/pump7///e/login", "te/device/pump7///m/x/meta"],
        ),
    ],
)
def test_a_gateways_commands_and_events_are_not_readings(topic, others):
    decoded = decoder("#").decode([message({"state": "ON"}, name) for name in (topic, *others)])
    assert (rows(decoded), decoded.rejected.total()) == ([(NOW, {"state": 1})], 2)


def test_a_users_own_dialect():
    dialect = Dialect(
        samples="d.rows", time="at.ms", values="pts", tag="p", value="x", quality="ok"
    )
    points = [{"p": "flow", "x": 31.8, "ok": "A"}, {"p": "amps", "x": 0, "ok": "B"}]
    payload = {"d": {"rows": [{"at": {"ms": MILLIS}, "pts": points}]}}
    assert read(payload, dialect=dialect, good_quality=("A",)) == [
        (TIME, {"flow": 31.8, "amps": BAD})
    ]


def test_names_can_be_mapped_and_ignored():
    payload = {"ts": MILLIS, "Ch1": {"Flow": 31.8, "Rssi": -70}, "I": 12.4}
    options = {"rename": {"Ch1.*": "Pump7/*", "i": "Pump7/Amps"}, "ignore": ("*Rssi",)}
    assert read(payload, **options) == [(TIME, {"Pump7/Flow": 31.8, "Pump7/Amps": 12.4})]


def test_two_sensors_of_one_name_are_not_taken_for_one():
    sent = [message({"temp": n % 2}, f"pump7/{('motor', 'bearing')[n % 2]}") for n in range(10)]
    apart = [{"motor/temp": 0}, {"bearing/temp": 1}]
    assert [values for _, values in rows(decoder("pump7/+").decode(sent))][-2:] == apart
    trained = decoder("pump7/+", names=["motor/temp", "bearing/temp"])
    assert [values for _, values in rows(trained.decode(sent))] == apart * 5


def test_on_a_shared_topic_a_field_picks_the_asset():
    sent = [message({"asset": f"pump{7 + n % 2}", "flow": n % 2}) for n in range(10)]
    assert rows(decoder().decode(sent))[-1][1]["pump8/flow"] == 1
    picked = decoder(where={"asset": "pump7"}).decode([*sent, message({"flow": 9})])
    assert [values["flow"] for _, values in rows(picked)] == [0] * 5


def test_where_values_hold_a_retained_one_fills_the_first_new_sample():
    reader = decoder("pump7/+", hold=True)
    assert rows(reader.decode([message("50", "pump7/setpoint", retained=True)])) == []
    decoded = reader.decode([message("31.8", "pump7/flow")])
    assert [values for _, values in rows(decoded)] == [{"setpoint": 50, "flow": 31.8}]
    assert decoded.readings.held


@pytest.mark.parametrize(
    "payload",
    [
        f"pump flow=1 {MILLIS}\n# a remark\n\npump flow= {MILLIS}",
        [{"ts": MILLIS, "flow": 1}, {"ts": "noon", "flow": 2}],
    ],
)
def test_an_unreadable_sample_among_good_ones_is_counted(payload):
    decoded = decoder().decode([message(payload)])
    assert (rows(decoded), decoded.rejected.total()) == ([(TIME, {"flow": 1})], 1)
