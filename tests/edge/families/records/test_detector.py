from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack, structs

from tests.support.traffic import START, as_records, first, labelled_model, unlabelled_model
from wheeltap_edge.families.records.detector import RecordDetector
from wheeltap_edge.families.records.spec import RecordDetection
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.traffic import AllowRule
from wheeltap_server.demo.flows import FLOODER, SCANNER, Conversation, Network, merge

LATER = START + 86_400
CAMERA = Conversation("192.0.2.70", "192.0.2.71", 554, "udp", "rtsp", 0.5, 400, 1300, 10)


def detector_of(model=None, *allow):
    return RecordDetector(model or labelled_model(), AssetConfig(name="plant", allow=allow))


def normal(count, seed=1):
    return as_records(first(count, Network(seed).normal(LATER)))


def attacked():
    """Ten minutes of traffic, with a scan and a flood in the first two."""
    network = Network(seed=1)
    scan, flood = first(300, network.scan(LATER + 20)), first(300, network.flood(LATER + 90))
    return as_records(merge(iter(first(4800, network.normal(LATER))), iter(scan), iter(flood)))


def latest(*detections):
    return list({i.id: i for detection in detections for i in detection.incidents}.values())


@pytest.mark.parametrize("model", [labelled_model, unlabelled_model])
def test_an_hour_of_normal_traffic_raises_no_incident(model):
    detector = detector_of(model())
    detection = detector.feed(normal(30_000))
    assert detection.incidents == []
    assert detection.scores.anomaly.mean() < 0.03
    assert (detector.status, detector.problems) == ("normal", [])


def test_attacks_are_named_grouped_explained_and_closed():
    detection = detector_of().feed(attacked())
    scan, flood = latest(detection)
    assert (scan.class_, scan.traffic.source, scan.state) == ("scan", SCANNER, "closed")
    assert (flood.class_, flood.traffic.source, flood.traffic.count) == ("flood", FLOODER, 300)
    assert scan.start.timestamp() == pytest.approx(LATER + 20, abs=0.2)
    assert flood.traffic.probability > 0.9
    assert {"uid", "source_port", "destination", "port"} <= flood.traffic.samples[0].keys()
    assert flood.signals[0].observed != flood.signals[0].expected
    assert len(detection.incidents) <= 10


def test_without_labels_attacks_are_named_by_what_they_do():
    incidents = latest(detector_of(unlabelled_model()).feed(attacked()))
    found = [(incident.class_, incident.traffic.source) for incident in incidents]
    assert found == [("scan", SCANNER), ("flood", FLOODER)]


def test_a_scan_of_200_000_flows_is_one_incident():
    detector = detector_of()
    flows = as_records(first(20_000, Network().scan(LATER, rate=20_000)))
    batches = [replace(flows, times=flows.times + second * 10**6) for second in range(10)]
    [incident] = latest(*map(detector.feed, batches), detector.finish())
    assert (incident.class_, incident.traffic.count) == ("scan", 200_000)
    assert incident.revision <= 7
    assert len(detector.snapshot()) < 400_000


@settings(max_examples=5)
@given(st.lists(st.integers(0, 1400), max_size=12))
def test_neither_batches_nor_restarts_change_anything(cuts):
    records = attacked()
    whole = detector_of().feed(records)
    detector, parts = detector_of(), []
    for start, end in pairwise([0, *sorted(cuts), len(records)]):
        snapshot, detector = detector.snapshot(), detector_of()
        detector.restore(snapshot)
        parts.append(detector.feed(records.take(slice(start, end))))
    scores = np.concatenate([part.scores.score for part in parts if part.scores])
    np.testing.assert_allclose(scores, whole.scores.score, rtol=1e-4)
    incidents = [incident for part in parts for incident in part.incidents]
    for incident, wanted in zip(incidents, whole.incidents, strict=True):
        assert incident.peak_score == pytest.approx(wanted.peak_score, rel=1e-3)
        assert structs.replace(incident, peak_score=wanted.peak_score) == wanted


def test_an_incident_outlives_a_change_of_model():
    records, old, new = attacked(), detector_of(), detector_of(unlabelled_model())
    [opened] = latest(old.feed(records.take(slice(300))))
    new.restore(old.snapshot())
    assert new.status == "anomaly"
    [closed] = [i for i in latest(new.feed(records.take(slice(300, None)))) if i.id == opened.id]
    assert (closed.state, closed.class_) == ("closed", "scan")
    assert closed.traffic.count > opened.traffic.count


def test_silence_closes_incidents():
    detector, records = detector_of(), attacked()
    [opened] = latest(detector.feed(records.take(slice(300))))
    assert detector.idle(RecordDetection().quiet - 1).incidents == []
    assert [(i.id, i.state) for i in detector.idle(RecordDetection().quiet).incidents] == [
        (opened.id, "closed")
    ]


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        (AllowRule(source="198.51.100.0/24"), ["flood"]),
        (AllowRule(class_="Flood"), ["scan"]),
        (AllowRule(destination="192.0.2.20", port=502), ["scan"]),
        (AllowRule(source=SCANNER, class_="flood"), ["scan", "flood"]),
        (AllowRule(source="2001:db8::/32"), ["scan", "flood"]),
    ],
)
def test_allowed_flows_raise_no_incident(rule, left):
    assert [i.class_ for i in latest(detector_of(None, rule).feed(attacked()))] == left


@pytest.mark.parametrize("rule", [{}, {"source": "plc7"}])
def test_a_bad_allow_rule_is_refused(rule):
    with pytest.raises(WheeltapError, match="allow rule"):
        AllowRule(**rule)


def test_a_missing_field_is_said_and_raises_no_alarm():
    detector, records = detector_of(), normal(3000)
    del records.numbers["sent_bytes"]
    assert detector.feed(records).incidents == []
    assert detector.status == "degraded"
    assert "'sent_bytes'" in detector.problems[0]
    detector.feed(normal(1))
    assert detector.problems == []


def test_a_record_with_few_of_the_fields_gets_no_score():
    scores = detector_of().feed(replace(normal(5), numbers={})).scores
    assert np.isnan(scores.score).all()
    assert not scores.anomaly.any()


def test_a_model_that_does_not_fit_the_site_says_so():
    detector = detector_of()
    detector.feed(as_records(first(300, Network().normal(LATER, (CAMERA,)))))
    assert "does not fit this site" in detector.problems[0]


def test_an_attack_is_not_taken_for_a_misfit():
    detector = detector_of()
    detector.feed(normal(300))
    detector.feed(as_records(first(1000, Network().scan(LATER + 60))))
    assert detector.problems == []


def test_numbers_sent_as_text_score_the_same():
    records = normal(50)
    texts = {
        name: np.array(list(map(str, cells)), object) for name, cells in records.numbers.items()
    }
    texts["port"] = np.array([text.removesuffix(".0") for text in texts["port"]], object)
    as_text = replace(records, numbers={}, texts=records.texts | texts)
    scores = [detector_of().feed(form).scores.score for form in (records, as_text)]
    np.testing.assert_array_equal(*scores)


@given(st.floats())
def test_any_number_gives_a_finite_score(shared_detector, number):
    records = normal(1)
    for cells in ("duration", "sent_bytes"):
        records.numbers[cells][:] = number
    assert np.isfinite(shared_detector.feed(records).scores.score).all()


@pytest.fixture(scope="module")
def shared_detector():
    return detector_of()


def test_an_incident_that_the_first_release_had_open_goes_on():
    now = int(LATER * 10**6)
    group = {
        "source": SCANNER,
        "class_": "scan",
        "start": now,
        "last": now,
        "count": 40,
        "open": True,
    }
    group |= {"id": "old", "revision": 2, "samples": [], "peak_score": 9.0, "evidence": []}
    grouping = {"suspects": {SCANNER: {"groups": {"scan": group}}}, "everyone": {"groups": {}}}
    saved = {"type": "records", "clock": {"now": now}, "window": [], "grouping": grouping}
    detector = detector_of()
    detector.restore(msgpack.encode(saved))
    scan, _ = latest(detector.feed(attacked()))
    assert (scan.id, scan.class_, scan.state, scan.traffic.count) == ("old", "scan", "closed", 340)
