"""Machines that repeat a cycle, whose faults stay within the range of every signal."""

from functools import cache

import numpy as np
import pytest

from tests.support import plants
from tests.support.signal_models import blamed, incidents, run, trained
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.times import MINUTE, SECOND
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.cycle import cycle_of
from wheeltap_server.learn.training import forget, learn

LENGTH, FAULT = 37.3, slice(600, 750)


def turns(rows, seed, wander=0.0):
    rng = np.random.default_rng(seed)
    return rng.random() + np.cumsum(1 + wander * plants.wander(rng, rows, 300)[:, 0]) / LENGTH


def press(turn, seed=0):
    """The ram's travel and its force, and the oil's heat, which knows nothing of the cycle."""
    angle, noise = 2 * np.pi * turn, np.random.default_rng(seed).normal(0, 0.03, (len(turn), 3))
    return np.c_[np.sin(angle), np.sin(angle + 1) + 0.4 * np.sin(3 * angle), 0 * angle] + noise


def force(turn, seed=0):
    return press(turn, seed)[:, 1]


@cache
def model_of(machine, wander=0.0):
    return trained(plants.samples(machine(turns(3000, 0, wander))))


@pytest.mark.parametrize("length", [5, 12.5, LENGTH, 100, 250])
@pytest.mark.parametrize("shape", [np.sin, lambda a: np.sin(a) > 0.7], ids=["wave", "pulse"])
def test_the_length_is_found_though_it_is_no_whole_number_of_rows(shape, length):
    values = shape(2 * np.pi * (np.arange(4000) + 0.1) / length)[:, None]
    values = values + np.random.default_rng(0).normal(0, 0.02, values.shape)
    assert cycle_of(values, SECOND, SignalConfig()) == pytest.approx(length, rel=0.02)


@pytest.mark.parametrize("memory", [1, 10, 300])
def test_signals_that_only_wander_have_no_cycle(memory):
    assert (
        cycle_of(plants.wander(np.random.default_rng(0), 4000, memory, 20), SECOND, SignalConfig())
        == 0
    )


@pytest.mark.parametrize(("hours", "rows"), [(24, 0), (8, 0), (12.42, 74.5)])
def test_what_keeps_step_with_the_day_is_no_machine_cycle(hours, rows):
    values = np.sin(2 * np.pi * np.arange(4000) / (6 * hours))[:, None]
    assert cycle_of(values, 10 * MINUTE, SignalConfig()) == pytest.approx(rows, rel=0.01)


def test_training_says_which_signals_follow_the_cycle():
    said = " ".join(model_of(press).manifest.findings)
    assert "Judged by their place in a cycle of 37s: 's0', 's1'." in said
    assert not SignalSpec.of(model_of(press).manifest).daily


@pytest.mark.parametrize(
    "faulty",
    [lambda t: 0.6 * force(t), lambda t: np.sin(2 * np.pi * t + 1), lambda t: force(1.5 * t)],
    ids=["weaker", "smoother", "faster"],
)
def test_another_shape_in_a_lone_signal_is_one_incident(faulty):
    values = force(turn := turns(1200, 1), 1)
    values[FAULT] = faulty(turn)[FAULT]
    samples = plants.samples(values)
    [incident] = incidents(model_of(force), samples)
    start, end = (
        each.timestamp() - samples.times[0] / 1e6 for each in (incident.start, incident.end)
    )
    assert FAULT.start <= start < FAULT.start + LENGTH
    assert end < FAULT.stop + 3 * LENGTH


def test_the_signal_that_lost_its_shape_is_blamed():
    values = press(turn := turns(1200, 1), 1)
    values[FAULT, 1] -= 0.4 * np.sin(6 * np.pi * turn[FAULT])
    [incident] = incidents(model_of(press), plants.samples(values))
    assert blamed(incident) == ["s1"]


def test_a_pace_that_wanders_as_it_always_did_is_no_fault():
    assert incidents(model_of(press, 0.02), plants.samples(press(turns(4000, 1, 0.02), 1))) == []


@pytest.mark.parametrize("lost", [1, 7, 30, 100])
@pytest.mark.parametrize("signals", [[0, 1, 2], [0], [1]], ids=str)
def test_lost_readings_do_not_throw_it_out_of_step(signals, lost):
    values = press(turns(3000, 1), 1)
    for start in range(300, 3000, 211):
        values[start : start + lost, signals] = np.nan
    assert not run(model_of(press), plants.samples(values)).scores.anomaly.any()


def test_a_history_with_lost_rows_still_shows_the_shape():
    history, later = force(turns(3000, 0)), force(turn := turns(1200, 1), 1)
    history[np.random.default_rng(0).random(3000) < 0.01] = np.nan
    later[FAULT] = np.sin(2 * np.pi * turn[FAULT] + 1)
    anomaly = run(trained(plants.samples(history)), plants.samples(later)).scores.anomaly
    assert anomaly[FAULT][37:].all()
    assert not anomaly[: FAULT.start].any()


def test_a_lesson_at_another_pace_is_learned_and_can_be_forgotten():
    def fast(seed):
        return plants.samples(press(1.7 * turns(2000, seed), seed))

    both = learn(model_of(press), [Dataset("fast", fast(2))], TrainOptions(), regime="fast")
    usual = plants.samples(press(turns(2000, 1), 1))
    assert incidents(both, fast(3)) == incidents(both, usual) == []
    assert incidents(forget(both, "fast"), fast(3))
