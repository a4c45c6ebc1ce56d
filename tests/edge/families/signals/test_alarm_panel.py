"""A second fault, while the incident of a first one stands."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
)
from wheeltap_proto.times import to_micros
from wheeltap_proto.training import Tuning
from wheeltap_server.learn.signals.tuning import tune


def standing(rows=900, by=30):
    return shifted(pump(rows), HEAT, slice(100, None), by)


def rows_of(incident, samples):
    moments = filter(None, [incident.start, incident.end])
    return np.searchsorted(samples.times, [*map(to_micros, moments)]).tolist()


def wide(rows, seed=1):
    return plants.samples(np.random.default_rng(seed).normal(size=(rows, 12)))


@cache
def wide_model():
    return trained(wide(1000, seed=0))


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


def reports_when_cut(cuts):
    samples = shifted(shifted(standing(500), AMPS, slice(150, 400), 3), FLOW, slice(250, 255), 9)
    watching, reports = detector(one_regime()), []
    for rows in pairwise([0, *sorted(cuts), len(samples)]):
        reports += watching.feed(samples.take(slice(*rows))).incidents
        snapshot, watching = watching.snapshot(), detector(one_regime())
        watching.restore(snapshot)
    return sorted((i.start, i.revision, i.end, blamed(i)) for i in reports)


@settings(max_examples=8)
@given(st.sets(st.integers(100, 499), max_size=20))
def test_neither_batching_nor_restarts_change_anything(cuts):
    reports = reports_when_cut(cuts)
    assert reports == reports_when_cut([])
    assert len({start for start, *_ in reports}) == 3
