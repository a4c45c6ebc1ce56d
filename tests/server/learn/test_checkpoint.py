"""A model keeps the values that it was made with, and its weights open in later releases."""

import json
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from tests.support.signal_models import FAST, HEAD, pump, run, shifted
from wheeltap_edge.families.signals.spec import SignalDetection
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.checkpoint import Checkpoint
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.signals.training import SignalTrainer
from wheeltap_server.learn.training import learn, train

HERE = Path(__file__).parent
FORMAT_1 = HERE.parents[1] / "formats" / "1"
TRAINER = SignalTrainer(
    SignalConfig(hidden=(12,), windows=(2, 8, 30), baseline=20, folds=3), SignalDetection(delay=5)
)


@pytest.fixture(scope="module")
def model():
    return train([Dataset("slow", pump(300))], TrainOptions(), trainer=TRAINER)


def test_a_model_stores_every_value_even_at_its_default(model):
    config = Checkpoint.of(model, SignalMixture.migrations).config
    assert tuple(config) == SignalConfig.__struct_fields__
    assert tuple(model.manifest.spec["detection"]) == SignalDetection.__struct_fields__


def test_learning_and_scoring_use_the_models_own_values(model):
    updated = learn(model, [Dataset("fast", pump(300, speed=FAST))], TrainOptions())
    mixture = SignalMixture.of(updated)
    assert (mixture.config, mixture.spec.memory) == (TRAINER.config, 68)
    anomaly = run(updated, shifted(pump(200, seed=2), HEAD, slice(100, 150), 3)).scores.anomaly
    assert np.flatnonzero(anomaly)[0] == 104


@pytest.mark.parametrize("mixture_type", [SignalMixture, RecordMixture])
def test_a_model_of_format_1_gets_the_values_that_made_it(mixture_type):
    """It stores none, so a new default for one of these needs a migration that writes it in."""
    kind = mixture_type.kind
    mixture = mixture_type.of(Model.load(FORMAT_1 / f"{kind}.wtm"))
    now = json.loads(msgspec.json.encode([mixture.config, mixture.spec.detection]))
    then = json.loads((HERE / "format_1_values.json").read_text())[kind]
    assert [{key: new[key] for key in old} for new, old in zip(now, then, strict=True)] == then


def test_weights_of_a_later_release_are_refused_with_the_remedy(model):
    with pytest.raises(WheeltapError, match=r"format 99.*upgrade"):
        SignalMixture.of(replace(model, state=Checkpoint(format=99).to_bytes()))


def test_damaged_weights_are_a_clear_error(model):
    with pytest.raises(WheeltapError, match="weights are damaged"):
        SignalMixture.of(replace(model, state=model.state[:999]))
