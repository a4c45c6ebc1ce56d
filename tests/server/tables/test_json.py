"""Nested JSON in a file gives what it gives live."""

import json

import pytest

from tests.support.nested import NESTED
from wheeltap_edge.readings import BAD
from wheeltap_proto.times import to_iso

TIMES = ["2026-01-22T08:00:00Z", "2026-01-22T08:01:00Z", "2026-01-22T08:02:00Z"]
FLOWS = [31.8, 31.9, 32.1]
SHAPES = NESTED | {
    "a time at depth": lambda time, flow: {"Flow": flow, "a": {"b": {"c": {"timestamp": time}}}},
    "a counter at depth": lambda time, flow: {
        "received_at": time,
        "Flow": flow,
        "radio": {"timestamp": 2463457000},
    },
}


def assert_flow(dataset):
    samples = dataset.readings
    assert (samples.names, samples.values[:, 0].tolist()) == (("Flow",), FLOWS)
    assert list(map(to_iso, samples.times)) == TIMES


@pytest.mark.parametrize("shape", SHAPES)
def test_recorded_messages_as_lines_or_as_an_array(read, shape):
    messages = list(map(SHAPES[shape], TIMES, FLOWS))
    assert_flow(read(*map(json.dumps, messages)))
    assert_flow(read(json.dumps({"items": messages}, indent=1)))


@pytest.mark.parametrize(
    "document",
    [
        {"time": TIMES, "Flow": FLOWS},
        {"time": dict(enumerate(TIMES)), "Flow": dict(enumerate(FLOWS))},
        {"columns": ["time", "Flow"], "data": list(zip(TIMES, FLOWS, strict=True))},
    ],
)
@pytest.mark.parametrize("indent", [None, 1])
def test_a_table_saved_by_its_columns(read, document, indent):
    assert_flow(read(json.dumps(document, indent=indent)))


def test_qualities_count_and_devices_stay_apart(read):
    def line(time, pump, quality):
        fields = {"Flow": 31.8, "Quality": quality}
        return json.dumps({"fields": fields, "tags": {"pump": pump}, "timestamp": time})

    failed = "Lost. StatusBadNoCommunication (0x80310000)"
    dataset = read(
        line(TIMES[0], "p7", "OK (0x0)"), line(TIMES[0], "p8", failed), line(TIMES[0], "p9", "B")
    )
    assert dataset.readings.names == ("p7/Flow",)
    assert "Quality 'B' is not understood" in " ".join(dataset.notes)
    lines = (
        line(TIMES[0], "p7", "OK (0x0)"),
        line(TIMES[1], "p7", failed),
        line(TIMES[1], "p8", "OK"),
    )
    assert read(*lines, where={"tags.pump": "p7"}).readings.values.tolist() == [[31.8], [BAD]]


def test_a_source_that_takes_over_from_another_is_the_same_sensor(read):
    messages = [NESTED["Telegraf"](*reading) for reading in zip(TIMES, FLOWS, strict=True)]
    messages[0]["tags"]["host"] = "before-the-restart"
    assert_flow(read(*map(json.dumps, messages)))
