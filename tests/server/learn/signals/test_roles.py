"""Inputs, and signals for which only one direction is a fault."""

from functools import cache

import numpy as np
import pytest

from tests.support import plants
from tests.support.signal_models import blamed, detector, incidents, run, shifted, trained
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import MINUTE
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import learn


def fan(load, seed=1):
    """Power follows the cube of the load. Both bearings warm with it."""
    values = np.c_[load, load**3 / 1000, 30 + load / 2, 25 + load / 2]
    noise = np.random.default_rng(seed).normal(size=values.shape) * [0.05, 1, 0.1, 0.1]
    return plants.samples(values + noise, MINUTE, names=("load", "power", "front", "rear"))


def usual_load(rows, seed=1):
    return 60 + 10 * np.tanh(plants.wander(np.random.default_rng(seed), rows, 30)[:, 0])


@cache
def model():
    return trained(fan(usual_load(1200, 0), 0), input="Load", rising="front", falling="power")


def test_an_input_beyond_its_range_makes_the_asset_unsure_and_raises_no_incident():
    load = usual_load(900)
    load[300:700] = 85
    result = run(model(), fan(load))
    assert not result.incidents
    assert np.array_equal(np.flatnonzero(result.scores.regime == "unsure"), np.arange(300, 700))

    live = detector(model())
    live.feed(fan(load[:400]))
    assert live.status == "degraded"
    assert live.problems[0].startswith("unsure, as load is outside its known range of 49.")


def test_a_large_fault_still_alarms_while_the_asset_is_unsure():
    load = usual_load(600)
    load[300:] = 75
    [incident] = incidents(model(), shifted(fan(load), "rear", slice(400, None), 25))
    assert blamed(incident) == ["rear"]


def test_signals_may_jump_with_the_input_that_explains_them():
    assert not incidents(model(), fan(np.tile(np.repeat([52.0, 68.0], 200), 2)))


def test_an_input_is_never_blamed():
    found = incidents(model(), shifted(fan(usual_load(600)), "load", slice(300, 400), 4))
    assert "load" not in {name for incident in found for name in blamed(incident)}
    assert "load" not in run(model(), fan(usual_load(600))).scores.top_signal


@pytest.mark.parametrize(("name", "step"), [("front", 2), ("front", 30), ("power", -60)])
def test_only_the_named_direction_alarms_and_the_other_casts_no_blame_elsewhere(name, step):
    def stepped(by):
        return incidents(model(), shifted(fan(usual_load(600)), name, slice(300, 500), by))

    assert [blamed(incident) for incident in stepped(step)] == [[name]]
    assert not stepped(-step)


def test_learning_keeps_the_roles_and_refuses_new_ones():
    more = [Dataset("more", fan(usual_load(300, 2), 2))]
    with pytest.raises(WheeltapError, match="trained without --rising for 'rear'"):
        learn(model(), more, TrainOptions(rising="rear"))
    updated = learn(model(), more, TrainOptions(input="load"), regime="file0")
    assert not incidents(updated, shifted(fan(usual_load(600)), "front", slice(300, 500), -5))
    assert incidents(updated, shifted(fan(usual_load(600)), "front", slice(300, 500), 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": "lode"}, "--input names 'lode'.*'load'"),
        ({"rising": "rear", "falling": "rear"}, "give 'rear' only one of"),
        ({"input": ["load", "power", "front", "rear"]}, "none is watched"),
    ],
)
def test_roles_that_make_no_sense_are_refused(options, message):
    with pytest.raises(WheeltapError, match=message):
        trained(fan(usual_load(100)), **options)
