"""Seeded property tests: no bytes stop a decoder, and the short cuts change nothing."""

import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.payloads import ISO, MILLIS, TIME, TOPIC, decoder, message, rows
from wheeltap_edge.readings import pack, unpack
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload
from wheeltap_proto.times import to_iso

KEYS = st.sampled_from(
    ["a", "b", "time", "ts", "t", "date", "value", "v", "id", "name", "quality", "q", "StatusCode",
     "asset", "values", "errors", "fields", "tags", "timestamp", "Messages", "Payload", "Body",
     "status", "a_quality", "Type", "meta",
     '"', ""]
)  # fmt: skip
LEAVES = st.sampled_from(
    [None, True, False, 0, 1, 192, 2**31, -2.5, 1e308, 10**30, float("nan"), MILLIS, MILLIS + 5,
     ISO, "", "a", "ON", "Bad", "12.4", "9999-12-31T23:59:59-23:00", "08:00:00", "\ud800", "²"]
)  # fmt: skip
DOCUMENTS = st.recursive(
    LEAVES,
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(KEYS, parts, max_size=4),
    max_leaves=10,
)
METRICS = st.builds(
    Metric,
    name=st.sampled_from([None, b"a", b"bdSeq", b"\xff"]),
    alias=st.sampled_from([None, 1, 2**64 - 1]),
    datatype=st.sampled_from([None, 0, 2, 8, 99]),
    timestamp=st.sampled_from([None, 0, MILLIS, 2**64 - 1]),
    long_value=st.sampled_from([None, 1, 2**64 - 1]),
)
PAYLOADS = st.one_of(
    st.binary(max_size=40),
    st.text('ab=, "\\\n#1it', max_size=20),
    DOCUMENTS.map(json.dumps),
    st.lists(METRICS, max_size=3).map(lambda metrics: Payload(metrics=metrics).SerializeToString()),
)
TOPICS = st.sampled_from(
    [
        TOPIC,
        "/",
        *(
            f"spBv1.0/g/{k}"
            for k in ("NBIRTH/n", "NDEATH/n", "DBIRTH/n/d", "DDATA/n/d", "DDEATH/n/d")
        ),
    ]
)


@pytest.mark.parametrize("kind", ["signals", "records", None])
@given(st.lists(st.builds(message, PAYLOADS, TOPICS), max_size=6))
def test_no_bytes_stop_a_decoder_or_spoil_what_follows(kind, messages):
    reader = decoder("#", kind=kind, rebirth=True)
    readings = reader.decode(messages * 2).readings
    if readings is not None:
        assert all(map(to_iso, unpack(pack(readings)).times))
    reader.restore(reader.snapshot())
    after = reader.decode([message({"time": ISO, "flow": 31.8})]).readings
    assert after.times.tolist() == [TIME]


@given(st.dictionaries(KEYS.map("x{}".format), DOCUMENTS, max_size=4))
def test_no_neighbour_costs_a_good_field(neighbours):
    decoded = decoder().decode([message({"time": ISO, **neighbours, "flow": 31.8})] * 2)
    assert [values["flow"] for _, values in rows(decoded) if "flow" in values] == [31.8] * 2


def changed(document, data):
    """A document of the same shape, with some of its values replaced."""
    if isinstance(document, dict):
        return {key: changed(part, data) for key, part in document.items()}
    if isinstance(document, list):
        return [changed(part, data) for part in document]
    return data.draw(LEAVES) if data.draw(st.integers(0, 3)) == 3 else document


@settings(max_examples=200)
@given(st.dictionaries(KEYS, DOCUMENTS, min_size=1, max_size=4), st.data())
def test_a_learned_shape_reads_just_as_a_new_one(document, data):
    assume("192" not in json.dumps(document))  # which rightly changes how later qualities are read
    taught = decoder()
    taught.decode([message(document, received=0)])
    similar = message(changed(document, data))
    assert rows(taught.decode([similar])) == rows(decoder().decode([similar]))
