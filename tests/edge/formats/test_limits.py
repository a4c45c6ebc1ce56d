"""Every format obeys the stated limits, which are lowered here so that the messages stay small."""

import json

import pytest

from tests.support.payloads import MILLIS, decoder, message
from wheeltap_edge.formats import flows, limits
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload, Template


def as_json(samples, names, depth):
    for _ in range(depth):
        names = {"a": dict.fromkeys(names, 1) if isinstance(names, list) else names}
    values = names if depth else dict.fromkeys(names, 1)
    return json.dumps([{"ts": MILLIS + at, **values} for at in range(samples)])


def as_lines(samples, names, _depth):
    fields = ",".join(f"{name}=1" for name in names)
    return "\n".join(f"pump {fields} {MILLIS + at}" for at in range(samples))


def as_sparkplug(samples, names, depth):
    metrics = [
        Metric(name=name.encode(), datatype=10, double_value=1, timestamp=MILLIS + at)
        for at in range(samples)
        for name in names
    ]
    for _ in range(depth):
        metrics = [Metric(name=b"a", datatype=19, template_value=Template(metrics=metrics))]
    return Payload(metrics=metrics).SerializeToString()


def as_flows(samples, _names, _depth):
    flow = {"ts": 1, "id.orig_h": "a", "id.resp_h": "b", "proto": "tcp", "conn_state": "S0"}
    return "\n".join([json.dumps(flow)] * samples)


FORMATS = {
    "JSON": (as_json, "signals", "plant/pump7"),
    "records": (as_json, "records", "plant/pump7"),
    "line protocol": (as_lines, "signals", "plant/pump7"),
    "Sparkplug": (as_sparkplug, "signals", "spBv1.0/Mill/NDATA/gw1"),
    "flows": (as_flows, "records", "plant/flows"),
}
NAMED = ["JSON", "records", "line protocol", "Sparkplug"]  # a flow's fields are fixed
CASES = [
    *((name, "MAX_PAYLOAD_BYTES", 400, {"samples": 40}, "larger than") for name in FORMATS),
    *((name, "MAX_SAMPLES", 10, {"samples": 12}, "more samples") for name in NAMED),
    *((name, "MAX_SIGNALS", 10, {"signals": 11}, "more signals") for name in NAMED),
    *((name, "MAX_BATCH_CELLS", 50, {"samples": 8, "signals": 8}, "values") for name in NAMED),
    *((name, "MAX_DEPTH", 4, {"depth": 6}, "deeper") for name in ("JSON", "records", "Sparkplug")),
]


def sent(name, samples=2, signals=2, depth=0, first="s"):
    write, _, topic = FORMATS[name]
    names = [first, *(f"s{number}" for number in range(1, signals))]
    return message(write(samples, names, depth), topic)


@pytest.mark.parametrize(("name", "limit", "size", "excess", "reason"), CASES, ids=str)
def test_a_message_past_a_limit_is_refused(monkeypatch, name, limit, size, excess, reason):
    for module in (limits, flows):
        monkeypatch.setattr(module, limit, size, raising=module is limits)
    reader = decoder("#", kind=FORMATS[name][1])
    assert len(reader.decode([sent(name)]).readings) == 2  # from which a short cut may be learned
    [said] = reader.decode([sent(name, **excess)]).rejected
    assert reason in said


@pytest.mark.parametrize("name", NAMED)
def test_a_name_past_the_limit_is_left_out(name):
    reader = decoder("#", kind=FORMATS[name][1])
    too_long = sent(name, first="x" * (limits.MAX_NAME_LENGTH + 1))
    assert reader.decode([too_long]).readings.names == ("s1",)
