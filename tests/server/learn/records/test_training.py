from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.support.traffic import START, as_dataset, first, labelled_model
from wheeltap_edge.families.records.connections import COUNTS
from wheeltap_edge.families.records.spec import Endpoints, RecordSpec
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.readings import Records
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.demo.flows import PLANT, Conversation, Network
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.fit import Schedule
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.fields import choose_fields
from wheeltap_server.learn.records.rows import thinned
from wheeltap_server.learn.records.training import RecordTrainer
from wheeltap_server.learn.training import train


def table(labels, seed=0):
    """Heavy-tailed sizes with gaps. Class "big" sends more, and "ping" uses its own protocol."""
    chance, labels = np.random.default_rng(seed), np.array(labels, object)
    size = chance.lognormal(6, 1, len(labels)) * np.where(labels == "big", 300, 1)
    wait = np.where(chance.random(len(labels)) < 0.1, np.nan, chance.exponential(size=len(labels)))
    protocol = np.where(labels == "ping", "icmp", chance.choice(["tcp", "udp"], len(labels)))
    numbers = {"size": size, "wait": wait, "flag": np.zeros(len(labels))}
    records = Records(len(labels), None, numbers, {"protocol": protocol.astype(object)})
    return Dataset("table", records, labels)


def briefly_trained(dataset):
    brief = Schedule(steps=200, batch=128, rate=8e-3)
    trainer = RecordTrainer(RecordConfig(schedule=brief, classifier_schedule=brief))
    return train([dataset], TrainOptions(), trainer=trainer)


@pytest.fixture(scope="module")
def model():
    labels = ["normal"] * 2000 + ["big"] * 100 + ["ping"] * 30 + ["once"]
    return train([table(labels)], TrainOptions())


def test_rare_classes_are_named_within_the_budget(model):
    result = backtest(model, table(["normal"] * 5000 + ["big", "ping"] * 200, seed=1))
    assert result.figures.false_alarms <= 0.03
    assert np.mean(result.scores.classes[5000:] == ["big", "ping"] * 200) > 0.95
    assert "'once'" in " ".join(model.manifest.findings)


def test_probabilities_are_calibrated(model):
    dataset = table(["normal"] * 4000 + ["big"] * 200 + ["ping"] * 60, seed=2)
    scores = backtest(model, dataset).scores
    stated = np.isfinite(scores.probability)
    right = (scores.classes == dataset.labels)[stated]
    assert scores.probability[stated].mean() == pytest.approx(right.mean(), abs=0.02)


@pytest.mark.parametrize(("field", "value"), [("wait", 1e6), ("flag", 1.0), ("protocol", "gre")])
def test_what_no_class_did_is_flagged_and_its_field_named(model, field, value):
    dataset = table(["normal"] * 200, seed=3)
    (dataset.readings.numbers | dataset.readings.texts)[field][:] = value
    scores = backtest(model, dataset).scores
    assert scores.anomaly.mean() > 0.9
    assert np.mean(scores.top_signal == field) > 0.9


def test_rows_without_times_or_sources_raise_an_incident_that_closes(model):
    labels = ["normal"] * 500 + ["big"] * 50 + ["normal"] * 1000
    [incident] = backtest(model, table(labels, seed=4)).incidents
    assert (incident.class_, incident.state, incident.traffic.source) == ("big", "closed", None)
    assert incident.signals[0].name == "size"


def test_one_seed_gives_one_model_even_from_few_rows():
    dataset = table(["normal"] * 20 + ["big"])
    assert briefly_trained(dataset).to_bytes() == briefly_trained(dataset).to_bytes()


def test_awkward_fields_train_and_score_alike_in_any_batch():
    dataset, chance = table(["normal"] * 300 + ["big"] * 30), np.random.default_rng(0)
    dataset.readings.numbers.update(
        far_from_zero=1.7e9 + chance.normal(0, 300, 330),
        tiny=chance.normal(0, 1e-30, 330),
        huge=chance.normal(0, 1e300, 330),
        attacks_only=np.where(dataset.labels == "big", 1.0, np.nan),
    )
    model = briefly_trained(dataset)
    detector = open_detector(model, AssetConfig(name="table"))
    rows = (dataset.readings.take(slice(row, row + 1)) for row in range(330))
    singly = [detector.feed(row).scores.score[0] for row in rows]
    assert np.isfinite(singly).all()
    np.testing.assert_allclose(singly, backtest(model, dataset).scores.score, rtol=1e-4)


def test_a_large_table_is_thinned_throughout_and_keeps_its_rare_classes():
    dataset = table(["normal"] * 60_000 + ["ping"] * 7 + ["big"] * 40_000)
    dataset.readings.numbers["flag"][:] = np.arange(len(dataset.readings))
    [kept] = thinned([dataset], most=10_000)
    assert Counter(kept.labels) == {"normal": 5500, "ping": 7, "big": 3700}
    assert np.diff(kept.readings.numbers["flag"]).max() < 1100


def test_labels_without_a_normal_class_are_refused_with_the_way_out():
    with pytest.raises(WheeltapError, match="--normal which of 'ok', 'big'"):
        train([table(["ok"] * 50 + ["big"] * 5)], TrainOptions())


def test_addresses_are_counted_and_never_features():
    spec = RecordSpec.of(labelled_model().manifest)
    assert spec.endpoints == Endpoints(source="source", destination="destination", port="port")
    assert not {"source", "destination", "source_port", "uid"} & set(spec.names)
    assert tuple(field.name for field in spec.fields if field.counted) == COUNTS


def test_a_tables_identifiers_addresses_and_labels_are_left_out():
    records = table(["normal"] * 100).readings
    numbers = {"No.": np.arange(100.0), "label": np.zeros(100), "Dst Port": np.full(100, 80.0)}
    texts = {
        "Src IP": np.full(100, "192.0.2.1", object),
        "session": np.array([f"s{row}" for row in range(100)], object),
    }
    choice = choose_fields(replace(records, numbers=records.numbers | numbers, texts=texts))
    assert choice.names == ["size", "wait", "flag", "Dst Port"]
    assert choice.endpoints == Endpoints(source="Src IP", port="Dst Port")


def test_a_host_with_rare_traffic_of_its_own_raises_no_incident():
    backup = Conversation("192.0.2.80", "192.0.2.81", 22, "tcp", "ssh", 12.0, 900, 1200, 20)
    history, later = (
        as_dataset(first(6000, Network(seed).normal(START, (*PLANT, backup)))) for seed in (0, 1)
    )
    assert backtest(train([history], TrainOptions()), later).incidents == []
