import re
from functools import cache

import numpy as np
import pytest
import safetensors.numpy

from tests.support import plants
from tests.support.signal_models import (
    FAST,
    HEAD,
    NAMES,
    SLOW,
    blamed,
    incidents,
    one_regime,
    pump,
    run,
    shifted,
    trained,
    two_regimes,
)
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Samples
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import forget, learn


def faulty(speed=SLOW):
    return shifted(pump(400, seed=5, speed=speed), HEAD, slice(200, 300), 0.6)


def taught(model, samples, **options):
    return learn(model, [Dataset("more", samples)], TrainOptions(), **options)


def test_a_new_regime_becomes_normal_and_its_faults_are_caught():
    assert run(one_regime(), pump(400, speed=FAST)).scores.anomaly[1:].all()
    [incident] = incidents(two_regimes(), faulty(FAST))
    assert (blamed(incident), incident.regime) == ([HEAD], "fast")


def test_an_old_regime_scores_as_it_did():
    before, after = (run(model, faulty()).scores for model in (one_regime(), two_regimes()))
    assert after.score == pytest.approx(before.score, rel=1e-3)


def test_the_lineage_holds_a_verdict_that_tells_generated_evidence_from_real():
    first, second = two_regimes().manifest.lineage
    assert (first.action, second.parent) == ("train", one_regime().version)
    assert {(c.subject, c.measure, c.evidence, c.passed) for c in second.verdict.checks} == {
        ("fast", "false alarms", "real", True),
        ("slow", "false alarms", "generated", True),
        ("slow", "faults caught", "generated", True),
    }


def test_a_regime_is_extended_by_a_few_rows():
    model = taught(two_regimes(), pump(200, speed=0.75), regime="slow")
    assert [(r.name, r.rows) for r in model.manifest.regimes] == [("slow", 1700), ("fast", 500)]
    for speed in (SLOW, 0.75):
        result = run(model, pump(500, seed=9, speed=speed))
        assert (result.incidents, result.scores.regime[-1]) == ([], "slow")


def climbing(part, seed=0, rows=500):
    """A pump whose speed rises from one part to the next."""
    return pump(rows, seed + part, speed=np.linspace(0.6, 0.64, rows) + 0.04 * part)


@cache
def extended():
    return taught(
        taught(trained(climbing(0)), climbing(1), regime="file0"), climbing(2), regime="file0"
    )


def test_an_extension_retrains_the_one_vae_and_the_graph_does_not_grow():
    assert len(SignalSpec.of(extended().manifest).experts) == 1
    assert len(extended().graph) <= len(one_regime().graph)
    for part in range(3):
        samples = shifted(climbing(part, seed=10), HEAD, slice(300, 400), 0.4)
        assert [blamed(each) for each in incidents(extended(), samples)] == [[HEAD]]


def twins(seed, rows=800):
    """Seven pairs of sensors that agree closely: more causes than the VAE has room for."""
    rng = np.random.default_rng(seed)
    return plants.samples(rng.normal(size=(rows, 7)).repeat(2, 1) + rng.normal(0, 0.03, (rows, 14)))


def test_sensors_that_agree_closely_still_do_when_they_are_replayed():
    first = trained(twins(0))
    model = forget(taught(first, twins(1, rows=200)), "more")  # so it has only replayed rows
    before, after = (SignalSpec.of(each.manifest).sensitivity for each in (first, model))
    assert max(after[name][0] / before[name][0] for name in before) < 1.5


def test_rows_that_go_back_and_forth_between_a_regimes_experts_join_them():
    model = trained(pump(1000, speed=np.repeat([SLOW, FAST], 500)))
    assert len(SignalSpec.of(model.manifest).experts) == 2
    shifts = np.tile(np.repeat([SLOW, FAST], 40), 12)
    model = taught(model, pump(len(shifts), seed=1, speed=shifts), regime="file0")
    assert len(SignalSpec.of(model.manifest).experts) == 1
    later = shifted(pump(len(shifts), seed=2, speed=shifts), HEAD, slice(405, 435), 0.6)
    assert [blamed(each) for each in incidents(model, later)] == [[HEAD]]


def test_rows_that_need_more_room_get_it_and_that_is_said_first():
    shaky = shifted(pump(600), HEAD, slice(None), np.random.default_rng(0).normal(0, 0.15, 600))
    first, *_ = taught(one_regime(), shaky, regime="slow").manifest.findings
    assert re.match(
        r"The new rows need more room, .* in 'slow' grows: .*'head' from 0.\d+ to", first
    )


def test_a_lesson_that_joined_another_regimes_expert_can_be_forgotten():
    samples = pump(400, seed=3)
    model = taught(one_regime(), samples)
    assert len(SignalSpec.of(model.manifest).experts) == 1
    assert taught(model, samples) is model
    model = forget(model, "slow")
    assert [(r.name, r.rows) for r in model.manifest.regimes] == [("more", 400)]
    [incident] = incidents(model, faulty())
    assert (blamed(incident), incident.regime) == ([HEAD], "more")


def test_a_range_that_starts_early_leaves_the_old_regime_as_sharp():
    speed = np.r_[np.full(30, SLOW), np.linspace(SLOW, FAST, 10), np.full(400, FAST)]
    model = taught(one_regime(), pump(len(speed), speed=speed))
    assert "rows of a known regime, or of a changeover" in " ".join(model.manifest.findings)
    assert run(model, faulty()).scores.anomaly[202:300].all()
    assert incidents(model, pump(300, speed=(SLOW + FAST) / 2))


def test_a_forgotten_regime_alarms_again_and_the_other_stays():
    model = forget(two_regimes(), "slow")
    assert run(model, pump(100)).scores.anomaly[1:].all()
    before, after = (run(m, faulty(FAST)).scores.score for m in (two_regimes(), model))
    assert after == pytest.approx(before, rel=1e-3)


@pytest.mark.parametrize(("regime", "message"), [("idle", "no regime"), ("slow", "only regime")])
def test_what_cannot_be_forgotten_is_explained(regime, message):
    with pytest.raises(WheeltapError, match=message):
        forget(one_regime(), regime)


def test_making_a_confirmed_fault_normal_is_refused_unless_forced():
    worn, faults = shifted(pump(300), HEAD, slice(None), 0.6), [Dataset("worn seal", faulty())]
    with pytest.raises(UpdateRefusedError, match=r"faults caught .* real rows of 'worn seal'"):
        taught(one_regime(), worn, faults=faults)
    forced = taught(one_regime(), worn, faults=faults, force=True)
    assert len(forced.manifest.lineage[-1].verdict.objections) == 1


def test_an_update_that_goes_blind_is_refused():
    noisy = pump(400)
    noisy.values[:, :6] += np.random.default_rng(0).normal(size=(400, 6)) * [5, 1, 1.5, 5, 5, 1]
    with pytest.raises(
        UpdateRefusedError,
        match=r"smallest step that alarms in 'slow' would grow: 'flow' from 0.\d+ to",
    ):
        taught(one_regime(), noisy)


def test_other_signals_are_refused_with_the_difference():
    samples = pump(100)
    renamed = Samples(("flow_m3h", *NAMES[1:]), samples.times, samples.values)
    with pytest.raises(WheeltapError, match=r"lacks 'flow' \(nearest: 'flow_m3h'\).*--rename"):
        taught(one_regime(), renamed)


def test_rows_at_a_slower_pace_are_refused_with_the_cause():
    with pytest.raises(WheeltapError, match="too slowly for a model trained on one every 1s"):
        taught(one_regime(), pump(3000).take(slice(None, None, 10)))


def test_a_model_file_holds_no_training_row():
    model, rows = one_regime(), pump(1500, seed=0).values
    spec, state = SignalSpec.of(model.manifest), safetensors.numpy.load(model.state)
    from_origin = rows - spec.origin
    scaled = (from_origin - spec.experts[0].centre) / spec.experts[0].scale
    content = model.graph + model.state
    stored = np.concatenate([*(tensor.ravel() for tensor in state.values()), spec.origin])
    triples = np.lib.stride_tricks.sliding_window_view(stored, 3)
    for form in (rows, from_origin, scaled):
        for row in form[:, :3]:
            assert not (np.abs(triples - row) < 1e-5).all(1).any()
            assert row.astype(np.float32).tobytes() not in content


def test_a_regime_with_inflated_limits_does_not_claim_the_faults_of_another():
    rng = np.random.default_rng(0)
    calm, bursty, later = (rng.normal(size=(rows, 3)) for rows in (600, 3000, 300))
    bursty[:, 0] += 30
    bursty[np.arange(3000) % 500 > 497, 0] += 60
    later[100:200, 0] += 70
    model = trained(plants.samples(calm))
    model = learn(model, [Dataset("bursty", plants.samples(bursty))], TrainOptions(), force=True)
    assert run(model, plants.samples(later)).scores.anomaly[165:200].all()  # after the grace
    assert run(model, plants.samples(bursty[:100])).scores.regime[-1] == "bursty"
