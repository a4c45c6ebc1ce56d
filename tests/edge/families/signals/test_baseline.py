"""Machines that share one model, each with its own offsets."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs

from tests.support import like_machines as like
from tests.support.signal_models import blamed, shifted
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import ABSENT, Machine, pack, unpack
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.naming.residuals import sighting_of
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.screening import screen
from wheeltap_server.learn.signals.series import normal_samples, series_of
from wheeltap_server.learn.training import learn

NEW, HEAT = 100, like.NAMES.index("heat")


def detector(name="new", model=None):
    return open_detector(model or like.model(), AssetConfig(name=name))


def run(samples, name="new", model=None):
    return backtest(model or like.model(), Dataset(name, samples), explain=True)


def machines(model=None):
    return SignalSpec.of((model or like.model()).manifest).machines


def test_new_machines_are_scored_from_their_first_rows_and_raise_nothing():
    result = backtest(like.model(), like.dataset({n: like.pump(n, 600) for n in range(100, 110)}))
    assert np.isfinite(result.scores.score).all()
    assert (result.incidents, result.problems) == ([], [])


def test_the_offsets_are_the_sensors_own_and_not_the_load_of_the_moment():
    learned = [detector().feed(like.pump(n, 300)).offsets for n in (NEW, NEW + 1)]
    apart = [learned[0].get(name, 0) - learned[1].get(name, 0) for name in like.NAMES[:-1]]
    errors = apart - (like.offsets(NEW) - like.offsets(NEW + 1))[:-1]
    assert (np.abs(errors) < 0.4 * like.SPREAD[:-1]).all()


@pytest.mark.parametrize(("number", "row"), [(3, 2), (NEW, 40), (NEW, 400)])
def test_a_fault_smaller_than_the_machines_differ_is_caught_and_never_learned(number, row):
    healthy = like.pump(number, 900, seed=1)
    faulty = shifted(like.pump(number, 900, seed=1), "heat", slice(row, None), like.SPREAD[HEAT])
    [incident] = run(faulty, str(number)).incidents
    assert (incident.asset, incident.state, blamed(incident)) == (str(number), "open", ["heat"])
    [heat] = incident.signals
    at = np.abs(faulty.values[:, HEAT] - heat.observed).argmin()
    assert heat.observed == pytest.approx(faulty.values[at, HEAT], abs=0.05)
    assert heat.expected == pytest.approx(healthy.values[at, HEAT], abs=1)


def test_a_machine_that_is_faulty_from_its_first_row_alarms_until_it_is_repaired():
    samples = shifted(like.pump(NEW, 1600), "heat", slice(600), 2 * machines().bound[HEAT])
    before = run(samples.take(slice(600)))
    assert before.scores.anomaly[5:].all()
    assert blamed(before.incidents[0])[0] == "heat"
    assert "'heat' unlike any machine" in before.problems[0]
    after = run(samples)
    assert [incident.state for incident in after.incidents] == ["closed"]
    assert not after.problems


def test_a_sensor_that_was_dead_in_the_baseline_gets_its_offset_later():
    samples = like.pump(NEW, 1400)
    samples.values[:300, HEAT] = ABSENT
    assert not run(samples).scores.anomaly[-400:].any()


@pytest.mark.parametrize("fault", [slice(0), slice(30, 90), slice(300)])
def test_neither_batches_nor_restarts_change_the_result(fault):
    samples = shifted(like.pump(NEW, 700), "heat", fault, 40)
    whole, last, parts = detector().feed(samples), detector(), []
    for start, stop in pairwise([0, 1, 2, 7, 50, 51, 255, 256, 400, 700]):
        snapshot, last = last.snapshot(), detector()
        last.restore(snapshot)
        parts.append(last.feed(samples.take(slice(start, stop))))
    scores = np.concatenate([part.scores.score for part in parts])
    assert scores == pytest.approx(whole.scores.score, rel=5e-3)
    assert [i.id for part in parts for i in part.incidents] == [i.id for i in whole.incidents]
    assert parts[-1].offsets == whole.offsets


def test_under_a_model_of_other_machines_the_offsets_come_from_the_same_baseline():
    """A fault that began in between would be learned by a new one."""
    samples, old = shifted(like.pump(NEW, 700), "heat", slice(400, None), 3), detector()
    before = old.feed(samples.take(slice(400))).offsets
    spec = SignalSpec.of(like.model().manifest)
    others = structs.replace(machines(), spread=tuple(1.1 * s for s in machines().spread))
    new = detector(
        model=like.model().with_manifest(spec=structs.replace(spec, machines=others).stored())
    )
    new.restore(old.snapshot())
    after = new.feed(samples.take(slice(400, None)))
    assert after.offsets == pytest.approx(before, abs=0.05)
    assert after.scores.anomaly[5:].all()


def test_stored_rows_bring_their_offsets_so_a_fault_shows_without_its_baseline():
    offsets = detector().feed(like.pump(NEW, 300)).offsets
    faulty = shifted(like.pump(NEW, 100, seed=1), "heat", slice(None), 3)
    stored = unpack(pack(replace(faulty, machine=Machine("new", offsets))))
    assert detector("check").feed(stored).scores.anomaly[5:].all()


def test_a_lesson_serves_all_the_machines_and_an_odd_one_blinds_no_other():
    def fast(number, rows=400):
        return like.pump(number, rows, seed=2, speed=2.5, swing=0.05)

    def hot(number):
        return shifted(like.pump(number, 300, seed=3), "heat", slice(None), 50)

    pumps = {1: fast(1), 2: fast(2), 3: fast(3), "hot": hot(NEW)}
    model = learn(like.model(), [like.dataset(pumps, "fast")], TrainOptions())
    assert machines(model).known.items() > machines().known.items()
    assert any("'hot' reads 'heat' unlike" in text for text in model.manifest.findings)
    before, after = detector("hot"), detector("hot", model)
    before.feed(hot(NEW))
    after.restore(before.snapshot())
    assert (len(before.problems), after.problems) == (1, [])
    later = like.dataset({4: fast(4), NEW + 1: fast(NEW + 1), "hot": hot(NEW), 5: hot(5)})
    assert {incident.asset for incident in backtest(model, later).incidents} == {"5"}


def test_a_fault_to_be_named_is_seen_with_its_own_machines_offsets():
    pumps = {1: like.pump(1, 100), 2: shifted(like.pump(2, 100), "heat", slice(60, None), 3)}
    seen = sighting_of(like.model(), like.dataset(pumps), None)
    assert seen.times[0] >= pumps[2].times[60]
    assert np.abs(seen.normalised).mean(0).max(0).argmax() == HEAT


def test_a_stop_that_reads_zero_on_every_machine_is_left_out_whatever_their_offsets():
    pumps = {number: like.pump(number, 1000) for number in like.KNOWN}
    for samples in pumps.values():
        samples.values[400:420, like.NAMES.index("amps")] = 0
    [parts] = normal_samples([like.dataset(pumps)], None)
    spec = SignalSpec.of(like.model().manifest)
    [stop] = screen(series_of("pumps", parts, spec, 0), spec.origin, SignalConfig())
    assert (spec.names[stop.column], stop.reason) == ("amps", "a stop or an error code")
    assert stop.rows.sum() == pytest.approx(20 * len(pumps), abs=8)
