import gzip
import random
import zlib
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.history import pump, pump_model
from tests.support.payloads import MILLIS, decoder, message, rows
from tests.support.shapes import payload_shapes
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.formats.sparkplug import AWAITING_BIRTH, Sparkplug
from wheeltap_edge.readings import BAD
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload, Properties, Property, Template

INT16, DOUBLE, TEMPLATE = 2, 10, 19
ALL = "spBv1.0/Mill/#"


def sent(kind, *metrics, second=0, seq=0, **delivery):
    topic = f"spBv1.0/Mill/{kind}/gw1" + ("/pump7" if kind[0] == "D" else "")
    payload = Payload(timestamp=MILLIS + 1000 * second, seq=seq, metrics=metrics)
    return message(payload.SerializeToString(), topic, **delivery)


def birth(*names, **details):
    metrics = [Metric(name=n, alias=a, datatype=INT16, int_value=a) for a, n in enumerate(names, 1)]
    return sent("DBIRTH", *metrics, **details)


def change(alias, value, **details):
    return sent("DDATA", Metric(alias=alias, int_value=value), **details)


def session(kind, number):
    return sent(kind, Metric(name=b"bdSeq", datatype=4, long_value=number))


def values(decoded):
    return [row for _, row in rows(decoded)]


@pytest.mark.parametrize("wire", [4294967289, 65529])
def test_a_negative_integer_whose_type_is_only_in_the_birth(wire):
    assert values(decoder(ALL).decode([birth(b"Suction"), change(1, wire)]))[1] == {"Suction": -7}


def test_tags_that_never_change_are_held_until_the_node_dies():
    reader = decoder(ALL)
    changes = [change(1, second, second=second) for second in range(1, 3601)]
    decoded = reader.decode([session("NBIRTH", 3), birth(b"a", b"b", b"c"), *changes])
    assert values(decoded)[1:] == [{"a": second, "b": 2, "c": 3} for second in range(1, 3601)]
    assert values(reader.decode([session("NDEATH", 2)])) == []
    assert values(reader.decode([session("NDEATH", 3)])) == [dict.fromkeys("abc", BAD)]
    assert reader.decode([change(1, 5)]).rejected == {AWAITING_BIRTH: 1}


def test_a_late_joiner_guesses_nothing_and_a_rebirth_remaps_aliases():
    decoded = decoder(ALL).decode(
        [change(1, 9), birth(b"a", b"b"), birth(b"b", b"a"), change(1, 9)]
    )
    assert values(decoded) == [{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": 2, "b": 9}]
    assert (decoded.rejected, decoded.requests) == ({AWAITING_BIRTH: 1}, [])


@pytest.mark.parametrize("between", [[], [session("NBIRTH", 1)]])
def test_a_metric_that_a_rebirth_leaves_out_is_not_held(between):
    decoded = decoder(ALL).decode([birth(b"a", b"b"), *between, birth(b"a", b"c"), change(1, 9)])
    assert values(decoded)[1:] == [{"a": 1, "b": BAD, "c": 2}, {"a": 9, "c": 2}]


def test_a_rebirth_is_asked_for_if_allowed():
    decoded = decoder(ALL, rebirth=True).decode([change(1, 9)])
    assert [topic for topic, _ in decoded.requests] == ["spBv1.0/Mill/NCMD/gw1"]
    [metric] = Payload.FromString(decoded.requests[0][1]).metrics
    assert (metric.name, metric.boolean_value) == (b"Node Control/Rebirth", True)


def test_a_gap_in_the_sequence_asks_for_a_rebirth_but_its_wrap_does_not():
    reader = decoder(ALL, rebirth=True)
    assert not reader.decode([birth(b"a", seq=255), change(1, 9, seq=0)]).requests
    assert reader.decode([change(1, 9, seq=5)]).requests


def test_aliases_survive_a_restart_and_come_from_retained_births():
    first, second = decoder(ALL), decoder(ALL)
    certificate = birth(b"a", b"b", retained=True)
    certificate.topic = f"$sparkplug/certificates/{certificate.topic}"
    assert values(first.decode([certificate])) == []
    second.restore(first.snapshot())
    assert values(second.decode([change(2, 9)])) == [{"a": 1, "b": 9}]


def test_templates_qualities_and_named_data_without_a_birth():
    stale = Properties(keys=[b"Quality"], values=[Property(int_value=500)])
    members = [Metric(name=b"amps", datatype=DOUBLE, double_value=12.4)]
    metrics = [
        Metric(name=b"flow", datatype=DOUBLE, double_value=253, properties=stale),
        Metric(name=b"motor", datatype=TEMPLATE, template_value=Template(metrics=members)),
    ]
    assert values(decoder(ALL).decode([sent("NDATA", *metrics)])) == [
        {"flow": BAD, "motor/amps": 12.4}
    ]


def test_a_device_keeps_its_names_through_rebirths_and_two_devices_stay_apart():
    reader, life = decoder(ALL), [birth(b"a"), change(1, 9), sent("DDEATH")]
    assert values(reader.decode(life * 5))[-2] == {"a": 9}
    other = birth(b"a")
    other.topic = other.topic.replace("pump7", "pump8")
    both = values(reader.decode([birth(b"a"), other] * 5))
    assert both[-2:] == [{"gw1/pump7/a": 1}, {"gw1/pump8/a": 1}]


def test_a_detector_scores_held_tags_and_is_not_healthy_after_a_death():
    run, reader = pump(100, seed=1), decoder(ALL)
    run.values[:, 2] = run.values[0, 2]
    detector = open_detector(pump_model(), AssetConfig(name="pump7"))
    stream = [message(payload, topic) for topic, payload in payload_shapes(run)["sparkplug"][1]]
    assert np.isfinite(detector.feed(reader.decode(stream).readings).scores.score).sum() == 100
    [problem] = detector.problems
    assert "'pressure' hold for longer than they did in training" in problem
    detector.feed(reader.decode([session("NDEATH", 3)]).readings)
    assert detector.status != "normal"
    assert "'pressure'" in " ".join(detector.problems)


def test_a_command_topic_that_names_no_node_costs_only_its_own_message():
    decoded = decoder(ALL).decode([message(b"\x08\x01", "spBv1.0/Mill/NCMD"), birth(b"Suction")])
    assert (values(decoded), decoded.rejected.total()) == ([{"Suction": 1}], 1)


def compressed(inner, compress):
    outer = Payload(uuid=b"SPBV1.0_COMPRESSED", body=compress(inner.payload))
    return message(outer.SerializeToString(), inner.topic)


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress])
def test_a_compressed_payload_is_read_within_the_size_limit(compress):
    life = [compressed(each, compress) for each in (birth(b"a"), change(1, 9))]
    bomb = compressed(message(bytes(5 << 20), life[1].topic), compress)
    cut_short = compressed(change(1, 7), lambda content: compress(content)[:-6])
    decoded = decoder(ALL).decode([*life, bomb, cut_short])
    assert values(decoded) == [{"a": 1}, {"a": 9}]
    assert sorted(reason[:11] for reason in decoded.rejected) == ["larger than", "not a valid"]


def test_a_templates_members_may_be_sent_by_alias():
    def motor(*members, **identity):
        return Metric(template_value=Template(metrics=members), **identity)

    amps = Metric(name=b"amps", alias=2, datatype=INT16, int_value=12)
    life = [
        sent("DBIRTH", motor(amps, name=b"motor", alias=1, datatype=TEMPLATE)),
        sent("DDATA", motor(Metric(alias=2, int_value=65529), alias=1), second=1),
        change(2, 14, second=2),
    ]
    assert values(decoder(ALL).decode(life)) == [{"motor/amps": amps} for amps in (12, -7, 14)]


def test_a_devices_death_takes_its_place_in_the_sequence():
    own = sent("NDATA", Metric(name=b"a", datatype=INT16, int_value=1), seq=3)
    life = [birth(b"a", seq=1), sent("DDEATH", seq=2), own]
    assert decoder(ALL, rebirth=True).decode(life).requests == []


def test_data_without_a_change_is_a_keep_alive():
    decoded = decoder(ALL).decode([birth(b"a"), sent("DDATA"), sent("NCMD")])
    assert (values(decoded), decoded.keep_alives, decoded.rejected) == ([{"a": 1}], 1, {})


KINDS = [  # a datatype, the field that its values come in, and some of them
    (1, "int_value", [5, 127, 128, 255, 2**32 - 3]),
    (4, "long_value", [7, 2**63, 2**64 - 1]),
    (7, "long_value", [1, 2**31, 2**32 - 1]),
    (9, "float_value", [0.5, float("nan"), -float("inf")]),
    (10, "double_value", [0.1, -3e300]),
    (10, "double_value", [2.5, 0]),
    (11, "boolean_value", [True, False]),
]
ODDITIES = [
    *({"is_null": True}, {"is_historical": True}, {"string_value": b"on"}, {"float_value": 9}),
    *({"timestamp": 0}, {"timestamp": MILLIS + 10**6}, {"alias": 99, "name": b""}),
    *({"datatype": 3, "int_value": 200}, {"name": b"new", "datatype": 10, "double_value": 1}),
    {"properties": Properties(keys=[b"Quality"], values=[Property(int_value=0)])},
]


def changing_device(seed, oddity):
    """A birth, and then 12 messages with some of its metrics each."""
    rng = random.Random(seed)
    extras = rng.sample(["name", "timestamp", "datatype", "is_null"], rng.randrange(5))

    def metric(alias, second, keys):
        datatype, field, choices = KINDS[alias]
        timestamp = MILLIS + 1000 * second - rng.randrange(500)
        known = {"name": b"m%d" % alias, "timestamp": timestamp, "datatype": datatype, "is_null": 0}
        return Metric(alias=alias, **{field: rng.choice(choices)}, **{k: known[k] for k in keys})

    aliases = range(len(KINDS))
    life = [sent("DBIRTH", *(metric(alias, 0, ["name", "datatype"]) for alias in aliases))]
    for second in range(1, 13):
        metrics = [metric(a, second, extras) for a in rng.sample(aliases, rng.randint(1, 7))]
        if second == 5 and oddity == "twice":
            metrics.append(metric(metrics[0].alias, second - 1, extras))
        elif second == 5 and isinstance(oddity, dict):
            metrics[0].MergeFrom(Metric(**oddity))
        life.append(sent("DDATA", *metrics, second=second, seq=second * (1 + (oddity == "gap"))))
    return life


@settings(max_examples=150)
@given(st.integers(), st.sampled_from([None, "twice", "gap", *ODDITIES]))
def test_a_run_of_changes_is_read_just_as_its_messages_one_by_one(seed, oddity):
    life, together, apart = (
        changing_device(seed, oddity),
        *(decoder(ALL, rebirth=True) for _ in "12"),
    )
    decoded, parts = together.decode(life), [apart.decode([each]) for each in life]
    assert rows(decoded) == [row for part in parts for row in rows(part)]
    assert decoded.rejected.total() == sum(part.rejected.total() for part in parts)
    assert decoded.requests == [request for part in parts for request in part.requests]
    assert together.snapshot() == apart.snapshot()


@pytest.mark.parametrize("seed", range(10))
def test_plain_changes_take_the_short_cut(seed):
    reader, (born, *changes) = decoder(ALL), changing_device(seed, None)
    reader.decode([born])
    with patch.object(Sparkplug, "read", side_effect=AssertionError):
        assert len(reader.decode(changes).readings) == len(changes)
