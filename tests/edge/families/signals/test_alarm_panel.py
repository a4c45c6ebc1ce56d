"""A second fault, while the incident of a first one stands."""

from functools import cache
from itertools import cycle, pairwise

import numpy as np
import pytest

from tests.support import like_machines as like
from tests.support import plants
from tests.support.signal_models import (
    AMPS,
    FLOW,
    HEAD,
    HEAT,
    NAMES,
    blamed,
    detector,
    incidents,
    one_regime,
    pump,
    run,
    shifted,
    trained,
    two_regimes,
)
from wheeltap_edge.families.signals.alarm_panel import MAX_OPEN
from wheeltap_edge.families.signals.explanation import MAX_BLAMED
from wheeltap_proto.times import to_micros
from wheeltap_proto.training import Tuning
from wheeltap_server.learn.signals.tuning import tune

WIDTH = 20


def standing(rows=900, by=30):
    return shifted(pump(rows), HEAT, slice(100, None), by)


def rows_of(incident, samples):
    moments = filter(None, [incident.start, incident.end])
    return np.searchsorted(samples.times, [*map(to_micros, moments)]).tolist()


def wide(rows, seed=1, width=WIDTH):
    return plants.samples(np.random.default_rng(seed).normal(size=(rows, width)))


@cache
def wide_model():
    return trained(wide(1000, seed=0))


@cache
def narrow_model():
    return trained(wide(1000, seed=0, width=2))


@pytest.mark.parametrize("by", [3, 30, 1e6])
@pytest.mark.parametrize("rows", [slice(150, 154), slice(600, 603), slice(400, 700)])
def test_a_second_fault_is_reported_as_if_it_were_alone(by, rows):
    [alone] = incidents(one_regime(), shifted(pump(900), AMPS, rows, 1.5))
    [undisturbed] = incidents(one_regime(), standing(by=by))
    samples = shifted(standing(by=by), AMPS, rows, 1.5)
    first, second = incidents(one_regime(), samples)
    assert (blamed(second), second.start, second.state) == ([AMPS], alone.start, "closed")
    assert rows_of(second, samples) == pytest.approx(rows_of(alone, samples), abs=4)
    assert second.peak_score == pytest.approx(alone.peak_score, rel=0.3)
    assert (blamed(first), first.state) == ([HEAT], "open")
    assert first.peak_score == pytest.approx(undisturbed.peak_score, rel=0.1)


def test_each_of_three_faults_closes_when_it_is_mended():
    spans = {HEAT: (100, 500), AMPS: (200, 800), FLOW: (300, 650)}
    samples = pump(900)
    for name, span in spans.items():
        shifted(samples, name, slice(*span), 6)
    result = run(one_regime(), samples)
    assert [blamed(each) for each in result.incidents] == [[name] for name in spans]
    for incident, (start, stop) in zip(result.incidents, spans.values(), strict=True):
        assert rows_of(incident, samples) == [start + 1, pytest.approx(stop + 20, abs=20)]
    assert result.scores.anomaly[101:800].all()
    errors = (result.scores.observed - result.scores.expected)[400]
    assert errors[[NAMES.index(name) for name in spans]] == pytest.approx([6] * 3, abs=1.5)


@pytest.mark.parametrize(
    "offsets", [np.full(4, 20), np.linspace(0, 8, 400)], ids=["brief", "creeping"]
)
def test_a_fault_in_more_signals_than_an_incident_names_hides_no_other(offsets):
    samples = wide(900)
    samples.values[100:, :8] += 50
    samples.values[500 : 500 + len(offsets), 10] += offsets
    _, second = incidents(wide_model(), samples)
    assert blamed(second) == ["s10"]


def test_a_signal_that_was_mended_is_watched_again():
    samples = wide(1200)
    samples.values[100:, 0] += 50
    samples.values[100:200, 1] += 50
    samples.values[1000:1004, 1] += 20
    assert [blamed(each) for each in incidents(wide_model(), samples)] == [["s0"], ["s1"]]


def test_a_second_fault_that_comes_and_goes_is_soon_held_in_one_incident():
    samples = shifted(
        standing(3000), HEAD, (np.arange(3000) % 30 >= 25) & (np.arange(3000) > 200), 2
    )
    reports = detector(one_regime()).feed(samples).incidents
    assert len({report.id for report in reports}) <= 1 + 4
    assert len(reports) <= 20


def test_a_limit_is_told_of_by_the_incident_of_its_signal():
    model = tune(one_regime(), Tuning(limit=["heat < 90", "amps < 20"]))
    samples = shifted(shifted(standing(), HEAT, slice(600, None), 30), AMPS, 400, 30)
    first, second = incidents(model, samples)
    limits = [[(each.name, each.limit) for each in i.signals] for i in (first, second)]
    assert limits == [[(HEAT, 90)], [(AMPS, 20)]]
    assert (rows_of(second, samples)[0], second.state) == (400, "closed")


def test_a_limit_that_stays_broken_hides_no_fault():
    model = tune(one_regime(), Tuning(limit=["heat < 40"]))
    found = incidents(model, shifted(pump(400), AMPS, slice(200, 204), 1.5))
    assert [blamed(each) for each in found] == [[HEAT], [AMPS]]


def test_a_stop_ends_them_all():
    samples = shifted(standing(), AMPS, slice(200, None), 3)
    samples.values[400:, NAMES.index(AMPS)] = 0
    found = incidents(one_regime(), samples)
    assert [rows_of(each, samples) for each in found] == [[101, 400], [201, 400]]


@pytest.mark.parametrize("number", [102, 108, 110])
def test_a_new_machine_keeps_its_wider_limits_beside_a_standing_incident(number):
    """Its offsets are not learned during a fault, so they stay unsure for as long."""
    samples = shifted(like.pump(number, 900, seed=1), "heat", slice(3, None), 30)
    assert len(incidents(like.model(), samples)) == 1


def test_faults_without_number_share_the_last_incident_and_each_of_the_others_still_closes():
    samples = wide(1800)
    for column in range(WIDTH - 1):
        samples.values[100 + 50 * column : 1600, column] += 50
    samples.values[1300:1600, 0] -= 50
    first, *others, last = incidents(wide_model(), samples.take(slice(1300)))
    assert [blamed(each) for each in (first, *others)] == [[f"s{n}"] for n in range(MAX_OPEN - 1)]
    assert len(blamed(last)) == MAX_BLAMED
    first, *others = incidents(wide_model(), samples)
    assert rows_of(first, samples) == [101, pytest.approx(1320, abs=20)]
    assert [rows_of(each, samples)[1] for each in others] == [pytest.approx(1620, abs=20)] * 7


def troubled(seed):
    """A model, and rows with a few faults and dropouts, which are all over by row 600."""
    rng = np.random.default_rng(seed)
    limited = tune(one_regime(), Tuning(limit=["heat < 60", "amps < 12"]))
    model, samples = (limited, pump(800, seed)) if seed % 2 else (wide_model(), wide(800, seed))
    samples.values[100:600, 3] += 8
    for start in rng.integers(20, 500, 4):
        rows = samples.values[start : min(600, start + rng.choice([3, 100, 500])), rng.integers(3)]
        shapes = 1, 1, np.linspace(0, 1, len(rows)), rng.normal(size=len(rows)), np.nan
        rows += rng.choice([-8, 8, 30, 1e4]) * shapes[rng.integers(len(shapes))]
    return model, samples


def reports_of(models, samples, cuts):
    """At each cut, the next of the models goes on from a snapshot."""
    snapshot, reports = None, []
    for model, rows in zip(cycle(models), pairwise([0, *sorted(cuts), len(samples)])):
        watching = detector(model)
        if snapshot:
            watching.restore(snapshot)
        reports += watching.feed(samples.take(slice(*rows))).incidents
        snapshot = watching.snapshot()
    return [each for each in reports if each.kind == "process"]


def cuts_for(seed):
    return set(np.random.default_rng(seed).integers(1, 700, 12).tolist())


@pytest.mark.parametrize("seed", range(8))
def test_neither_batching_nor_restarts_change_anything(seed):
    model, samples = troubled(seed)
    whole, cut = (
        sorted((i.start, i.revision, i.end, i.severity, blamed(i)) for i in reports)
        for reports in (reports_of([model], samples, cuts) for cuts in ([], cuts_for(seed)))
    )
    assert cut == whole
    assert whole


@pytest.mark.parametrize("seed", range(8))
def test_each_incident_is_told_in_order_and_closes_though_the_model_keeps_changing(seed):
    model, samples = troubled(seed)
    reports = reports_of(
        [model, two_regimes() if seed % 2 else narrow_model()], samples, cuts_for(seed)
    )
    assert reports
    for id_ in {each.id for each in reports}:
        own = [each for each in reports if each.id == id_]
        assert [each.revision for each in own] == list(range(1, len(own) + 1))
        assert [each.state for each in own] == ["open"] * (len(own) - 1) + ["closed"]
