from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import wheeltap
from tests.support.traffic import START, as_dataset, first, labelled_model, unlabelled_model
from wheeltap_edge.families.records.encoding import Encoder
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.demo.flows import PLANT, Conversation, Network
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.records.rows import encoded
from wheeltap_server.learn.training import forget, learn

# A new protocol, with sizes far beyond any seen, that the classifier takes for a flood.
CAMERA = Conversation("192.0.2.70", "192.0.2.71", 554, "udp", "rtsp", 0.5, 4000, 1370, 0)
# A new protocol too, with the sizes of the others.
METER = PLANT[0]._replace(source="192.0.2.80", port=4059, service="dlms")
RELEASED = Path(__file__).parents[3] / "formats" / "1" / "records.wtm"


def cameras(count, seed):
    return as_dataset(first(count, Network(seed).normal(START, (CAMERA,))), "cameras")


def plant():
    return as_dataset(first(3000, Network(seed=5).normal(START)))


def attack(kind):
    return as_dataset(first(300, getattr(Network(seed=5), kind)(START)), kind)


def scores_of(model, dataset):
    return backtest(model, dataset).scores


def lessons_of(model):
    """The names of each expert's lessons."""
    return [[each.regime for each in own] for own in RecordMixture.of(model).memories]


def meters():
    return as_dataset(first(1000, Network(seed=2).normal(START, (METER,))))


def with_meters():
    return as_dataset(first(1000, Network(seed=3).normal(START, (*PLANT, METER))), "week 2")


@pytest.fixture(scope="module")
def adjoined():
    return learn(unlabelled_model(), [with_meters()], TrainOptions())


@pytest.fixture(scope="module")
def updated():
    faults = [attack("flood")]
    return learn(
        labelled_model(), [cameras(400, 1)], TrainOptions(), checks=[plant()], faults=faults
    )


def test_new_traffic_becomes_normal_and_is_known_by_its_regime(updated):
    assert scores_of(labelled_model(), cameras(1000, 2)).anomaly.all()
    result = backtest(updated, cameras(1000, 2))
    assert result.scores.anomaly.mean() < 0.03
    assert [incident.severity for incident in result.incidents] == ["low"]  # no plant in the log
    assert set(result.scores.regime) == {"cameras"}


def test_the_classifier_itself_learns_the_new_traffic_and_agents_run_only_that_one(updated):
    mixture = RecordMixture.of(updated)
    values = encoded([cameras(1000, 2)], mixture.spec, torch.device("cpu"))
    assert mixture.original.flags(values).float().mean() > 0.9
    assert mixture.classifier.flags(values).float().mean() < 0.02
    assert b"original" not in updated.graph


def test_old_traffic_and_attacks_score_as_before(updated):
    for dataset in (plant(), attack("scan"), attack("flood")):
        before, after = (scores_of(model, dataset) for model in (labelled_model(), updated))
        assert np.mean(before.classes == after.classes) > 0.99


def test_the_verdict_says_which_evidence_was_real(updated):
    checks = updated.manifest.lineage[-1].verdict.checks
    assert {(check.subject, check.evidence) for check in checks} >= {
        ("cameras", "real"),
        ("plant", "generated"),
        ("plant", "real"),
        ("scan", "generated"),
        ("flood", "real"),
    }
    assert all(check.passed for check in checks)


def test_forgetting_restores_the_old_scores(updated):
    restored = forget(updated, "cameras")
    for dataset in (plant(), cameras(100, 2)):
        wanted = scores_of(labelled_model(), dataset).score
        np.testing.assert_allclose(scores_of(restored, dataset).score, wanted, rtol=1e-5)


def test_the_first_regime_can_be_forgotten_too(updated):
    model = forget(updated, "plant")
    assert scores_of(model, plant()).anomaly.mean() > 0.95
    assert scores_of(model, cameras(1000, 2)).anomaly.mean() < 0.03
    assert set(scores_of(model, attack("flood")).classes) == {"flood"}


def test_learning_a_known_attack_is_refused():
    with pytest.raises(UpdateRefusedError, match="generated rows of 'scan'"):
        learn(labelled_model(), [attack("scan")], TrainOptions())


def test_learning_a_confirmed_fault_is_refused_without_a_classifier_too():
    with pytest.raises(UpdateRefusedError, match="real rows of 'flood'"):
        learn(unlabelled_model(), [attack("flood")], TrainOptions(), faults=[attack("flood")])


def test_a_regime_is_extended_by_few_rows():
    model = learn(unlabelled_model(), [cameras(30, 1)], TrainOptions(), regime="plant")
    assert [(regime.name, regime.rows) for regime in model.manifest.regimes] == [("plant", 2530)]
    assert lessons_of(model) == [["plant"], ["plant"]]  # one expert for both would be duller
    assert scores_of(model, cameras(30, 2)).anomaly.mean() < 0.15
    assert scores_of(model, plant()).anomaly.mean() < 0.03
    assert scores_of(model, attack("flood")).anomaly.all()


def test_records_that_adjoin_a_regime_retrain_its_expert(adjoined):
    assert lessons_of(adjoined) == [["plant", "week 2"]]
    assert "reported under that name" in " ".join(adjoined.manifest.findings)
    assert len(adjoined.graph) < 1.5 * len(unlabelled_model().graph)
    assert scores_of(adjoined, meters()).anomaly.mean() < 0.05
    assert scores_of(adjoined, plant()).anomaly.mean() < 0.03
    for kind in ("scan", "flood"):
        assert scores_of(adjoined, attack(kind)).anomaly.all()


def test_a_lesson_that_retrained_an_expert_is_forgotten_from_a_notebook(adjoined, tmp_path):
    adjoined.save(path := tmp_path / "plant.wtm")
    wheeltap.forget(wheeltap.load(path), "week 2").save(path)
    model = Model.load(path)
    assert lessons_of(model) == [["plant"]]
    assert scores_of(model, meters()).anomaly.all()
    assert scores_of(model, plant()).anomaly.mean() < 0.03
    assert scores_of(model, attack("flood")).anomaly.all()


def test_the_same_records_twice_change_nothing(adjoined):
    trained_on = as_dataset(first(2500, Network().normal(START)))
    for files in ([with_meters()], [trained_on], [with_meters(), trained_on, with_meters()]):
        assert learn(adjoined, files, TrainOptions(seed=1)) is adjoined


def test_a_further_lesson_keeps_what_the_classifier_learned_from_the_last(updated):
    faster = CAMERA._replace(port=8554)
    lesson = as_dataset(first(200, Network(3).normal(START, (faster,))))
    model = learn(updated, [lesson], TrainOptions(), regime="cameras", faults=[attack("flood")])
    unseen = as_dataset(first(1000, Network(4).normal(START, (CAMERA, faster))))
    assert scores_of(model, unseen).anomaly.mean() < 0.04


def test_a_released_model_has_no_memories_and_still_learns_and_forgets():
    old = Model.load(RELEASED)
    model = learn(old, [cameras(100, 1)], TrainOptions())
    assert lessons_of(model) == [[], ["cameras"]]
    before, after = (scores_of(each, plant()).score for each in (old, model))
    assert np.mean((before > 1) == (after > 1)) > 0.98
    assert scores_of(model, cameras(1000, 2)).anomaly.mean() < 0.1
    for kind in ("scan", "flood"):
        assert set(scores_of(model, attack(kind)).classes) == {kind}
    restored = scores_of(forget(model, regime="cameras"), plant()).score
    np.testing.assert_allclose(restored, before, rtol=1e-3)


def test_other_fields_are_refused_with_the_difference():
    dataset = cameras(50, 1)
    dataset.readings.numbers["durations"] = dataset.readings.numbers.pop("duration")
    with pytest.raises(WheeltapError, match=r"'duration' \(nearest: 'durations'\)"):
        learn(labelled_model(), [dataset], TrainOptions())


def test_damaged_weights_are_a_clear_error():
    model = labelled_model()
    with pytest.raises(WheeltapError, match="weights are damaged"):
        learn(replace(model, state=model.state[:999]), [cameras(50, 1)], TrainOptions())


def test_the_model_holds_no_training_row(updated):
    fields = [field for field in RecordSpec.of(updated.manifest).fields if field.categories is None]
    rows = Encoder([field for field in fields if not field.counted]).encode(
        cameras(400, 1).readings
    )
    tensors = safetensors.numpy.load(updated.state).values()
    stored = np.concatenate([tensor.ravel() for tensor in tensors if tensor.dtype == np.float32])
    assert not np.isin(rows, stored).all(1).any()
