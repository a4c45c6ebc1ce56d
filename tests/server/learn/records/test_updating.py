from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from tests.support.traffic import START, as_dataset, first, labelled_model, unlabelled_model
from wheeltap_edge.families.records.encoding import Encoder
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.demo.flows import Conversation, Network
from wheeltap_server.learn.training import forget, learn

# A new protocol, with sizes far beyond any seen, that the classifier takes for a flood.
CAMERA = Conversation("192.0.2.70", "192.0.2.71", 554, "udp", "rtsp", 0.5, 4000, 1370, 0)


def cameras(count, seed):
    return as_dataset(first(count, Network(seed).normal(START, (CAMERA,))), "cameras")


def plant():
    return as_dataset(first(3000, Network(seed=5).normal(START)))


def attack(kind):
    return as_dataset(first(300, getattr(Network(seed=5), kind)(START)), kind)


def scores_of(model, dataset):
    return backtest(model, dataset).scores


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
    assert scores_of(model, cameras(30, 2)).anomaly.mean() < 0.15
    assert scores_of(model, plant()).anomaly.mean() < 0.03
    assert scores_of(model, attack("flood")).anomaly.all()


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
