from functools import cache
from itertools import groupby, pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import plants
from tests.support.signal_models import (
    AMPS,
    FAST,
    FLOW,
    HEAD,
    HEAT,
    NAMES,
    SETPOINT,
    SLOW,
    TOTAL,
    VALVE,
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
from wheeltap_edge.families.graph import Graph
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import ABSENT, BAD, Samples
from wheeltap_proto.times import DAY, MINUTE, to_micros

FAULT = slice(100, 200)


def daily(rows, first_row=0):
    """Two signals that follow the time of day, every ten minutes."""
    times = (first_row + np.arange(rows)) * 10 * MINUTE
    angle, noise = 2 * np.pi * times / DAY, np.random.default_rng(0).normal(size=(rows, 2))
    return Samples(("a", "b"), times, 0.1 * np.c_[np.sin(angle), np.cos(angle)] + 0.01 * noise)


@cache
def daily_model():
    return trained(daily(2000))


def row_of(moment, samples):
    return int(np.searchsorted(samples.times, to_micros(moment)))


def test_healthy_rows_all_get_a_score_under_the_threshold():
    result = run(one_regime(), pump(5000))
    assert result.incidents == []
    assert 0 < result.scores.score.min() <= np.quantile(result.scores.score, 0.999) < 1


@pytest.mark.parametrize(("name", "by"), [(FLOW, 1.2), (HEAD, -0.25), (AMPS, 0.7), (HEAT, 1e6)])
def test_a_fault_is_one_prompt_incident_that_blames_its_sensor_alone(name, by):
    samples = shifted(pump(300), name, FAULT, by)
    [incident] = incidents(one_regime(), samples)
    [evidence] = incident.signals
    assert evidence.name == name
    assert evidence.observed - evidence.expected == pytest.approx(by, rel=0.35)
    assert 100 < row_of(incident.start, samples) < 110
    assert 200 < row_of(incident.end, samples) < 220
    assert incident.revision <= 5


def test_two_faulty_sensors_are_both_named():
    samples = shifted(shifted(pump(300), FLOW, FAULT, 30), HEAT, FAULT, -3)
    assert blamed(*incidents(one_regime(), samples)) == [FLOW, HEAT]


@pytest.mark.parametrize(("name", "by"), [(SETPOINT, 5), (VALVE, 1)])
def test_a_constant_that_changes_is_reported_by_name(name, by):
    [incident] = incidents(one_regime(), shifted(pump(2000), name, FAULT, by))
    assert (blamed(incident), incident.state) == ([name], "closed")


def test_a_constant_is_expected_to_be_just_that():
    samples = shifted(shifted(pump(300), FLOW, FAULT, 30), VALVE, slice(250, None), 1)
    expected = run(one_regime(), samples).scores.expected
    assert (expected[:, [NAMES.index(SETPOINT), NAMES.index(VALVE)]] == [50, 0]).all()


@pytest.mark.parametrize("wild", [65535, -1e300])
def test_what_was_expected_owes_nothing_to_a_wild_value(wild):
    samples = shifted(daily(200, first_row=3000), "a", slice(100, None), wild)
    [incident] = incidents(daily_model(), samples)
    assert abs(incident.signals[0].expected) < 0.15


@pytest.mark.parametrize("by", [20, 1e300])
def test_a_lone_spike_opens_nothing(by):
    result = run(one_regime(), shifted(pump(300), FLOW, 150, by))
    assert result.incidents == []
    assert 1 < result.scores.score[150] < np.inf


def test_a_lasting_fault_stays_open_with_few_reports():
    watching = detector(one_regime())
    reports = watching.feed(shifted(pump(20_000), HEAT, slice(100, None), 35)).incidents
    assert {(report.id, report.state) for report in reports} == {(reports[0].id, "open")}
    assert len(reports) <= 3
    assert watching.status == "anomaly"


def test_slow_wear_is_caught():
    samples = shifted(pump(10_000), AMPS, slice(None), np.linspace(0, 1.5, 10_000))
    result = run(one_regime(), samples)
    assert blamed(result.incidents[0]) == [AMPS]
    assert result.scores.anomaly[5000:].all()


def test_a_counter_is_judged_by_its_rate_and_may_be_reset():
    reset = shifted(pump(300), TOTAL, slice(150, None), -1e9)
    assert run(one_regime(), reset).incidents == []
    racing = shifted(pump(300), TOTAL, slice(100, None), 20.0 * np.arange(200))
    assert incidents(one_regime(), racing)[0].summary.startswith("total rises by")


def test_rounded_readings_raise_nothing():
    samples = pump(3000)
    samples.values[:, :4] = samples.values[:, :4].round(1)
    assert incidents(one_regime(), samples) == []


@pytest.mark.parametrize(("value", "cause"), [(ABSENT, "missing"), (BAD, "bad"), (7.4, "stuck")])
def test_a_lost_signal_is_a_data_incident_and_the_rest_are_still_watched(value, cause):
    samples = shifted(pump(900), FLOW, slice(400, 500), 3)
    samples.values[100:800, NAMES.index(AMPS)] = value
    result = run(one_regime(), samples)
    data, process = result.incidents
    assert (data.kind, blamed(data), data.state) == ("data", [AMPS], "closed")
    assert data.summary.startswith(cause)
    assert (blamed(process), process.state) == ([FLOW], "closed")
    assert np.isfinite(result.scores.score).all()

    watching = detector(one_regime())
    watching.feed(samples.take(slice(300)))
    assert watching.status == "degraded"
    assert AMPS in watching.problems[0]


def test_a_stop_is_not_taken_for_a_frozen_sensor():
    samples = daily(200, first_row=3000)
    samples.values[55:80, 0] = 0  # within its range, but at a time when it should be near its top
    [incident] = incidents(daily_model(), samples)
    assert (blamed(incident), incident.signals[0].observed) == (["a"], 0)


def test_rows_that_hold_nothing_have_no_score_and_close_no_incident():
    samples = shifted(pump(400), FLOW, slice(100, 300), 5)
    samples.values[150:250] = BAD
    result = run(one_regime(), samples)
    assert np.isnan(result.scores.score[150:250]).all()
    assert [incident.kind for incident in result.incidents] == ["process", "data"]


def test_a_fault_that_spreads_is_one_incident_and_a_repaired_signal_is_no_longer_blamed():
    creep = np.linspace(0, 4, 600).clip(max=1)
    samples = shifted(shifted(pump(900), HEAT, slice(100, 500), 6), AMPS, slice(200, 800), creep)
    reports = detector(one_regime()).feed(samples).incidents
    assert len({report.id for report in reports}) == 1
    assert [names for names, _ in groupby(map(set, map(blamed, reports)))] == [
        {HEAT},
        {HEAT, AMPS},
        {AMPS},
        {HEAT, AMPS},  # the closing report lists both
    ]
    assert "earlier, heat was" in reports[-1].summary


def test_an_old_incident_takes_few_runs_of_the_graph_and_still_shows_a_repair():
    samples = shifted(shifted(pump(9000), HEAT, slice(100, 7000), 20), AMPS, slice(100, None), 4)
    scoring = detector(one_regime())
    *_, report = scoring.feed(samples.take(slice(6000))).incidents
    assert set(blamed(report)) == {HEAT, AMPS}
    with patch.object(Graph, "run", autospec=True, side_effect=Graph.run) as runs:
        *_, report = scoring.feed(samples.take(slice(6000, None))).incidents
    assert set(blamed(report)) == {AMPS}
    assert runs.call_count < 200


def test_the_summary_gives_the_worst_reading():
    samples = shifted(pump(400), HEAT, slice(100, 200), np.linspace(2, 40, 100))
    [incident] = incidents(one_regime(), samples)
    worst = samples.values[199, NAMES.index(HEAT)]
    assert incident.signals[0].observed == pytest.approx(worst, abs=0.5)
    assert incident.peak_score == pytest.approx(run(one_regime(), samples).scores.score.max(), 1e-3)


@pytest.mark.parametrize(("every", "most"), [(30, 4), (100, 9)])
def test_a_fault_that_comes_and_goes_is_soon_held_in_one_incident(every, most):
    samples = shifted(pump(3000), HEAD, np.arange(3000) % every >= every - 5, 2)
    found = incidents(one_regime(), samples)
    assert len(found) <= most
    assert found[-1].state == "open"


def stopped_and_started():
    speed = np.r_[np.full(100, SLOW), np.zeros(100), np.linspace(0, SLOW, 30), np.full(170, SLOW)]
    return shifted(pump(400, speed=speed), AMPS, slice(100, 200), -3)


def test_nothing_is_scored_while_off_or_starting_up():
    result = run(one_regime(), stopped_and_started())
    assert result.incidents == []
    assert np.flatnonzero(np.isnan(result.scores.score)).tolist() == list(range(100, 240))
    watching, statuses = detector(one_regime()), []
    for start, stop in pairwise([0, 150, 220, 300]):
        watching.feed(stopped_and_started().take(slice(start, stop)))
        statuses.append(watching.status)
    assert statuses == ["off", "warming", "normal"]


def long_stop(lost=slice(0), value=ABSENT, seed=1):
    """Off from row 400 to 700."""
    samples = pump(900, seed)
    samples.values[400:700, NAMES.index(AMPS)] = 0
    samples.values[lost, NAMES.index(HEAT)] = value
    return samples


@pytest.mark.parametrize("value", [ABSENT, BAD])
@pytest.mark.parametrize(
    ("lost", "opens"),
    [
        (slice(500, 800), 500),
        (slice(300, 800), 300),  # and stays open through the stop
        (slice(400, 710), None),  # switched off with the machine
        (slice(420, 710), None),
        (slice(400, 800), 740),  # but not on again
    ],
)
def test_a_sensor_lost_in_a_stop_is_reported_unless_it_went_with_the_machine(lost, opens, value):
    samples = long_stop(lost, value)
    found = run(one_regime(), samples).incidents
    assert [(each.kind, blamed(each)) for each in found] == [("data", [HEAT])] * bool(opens)
    for each in found:
        assert opens < row_of(each.start, samples) <= opens + 10
        assert 800 < row_of(each.end, samples) <= 810

    watching, reports = detector(one_regime()), []
    for start in range(0, len(samples), 45):
        reports += watching.feed(samples.take(slice(start, start + 45))).incidents
        snapshot, watching = watching.snapshot(), detector(one_regime())
        watching.restore(snapshot)
    assert [each.end for each in reports[1::2]] == [each.end for each in found]


def test_a_sensor_that_drops_out_late_in_the_stops_of_the_history_may_do_so_again():
    model = trained(long_stop(slice(600, 700), seed=0), off="amps < 1")
    assert incidents(model, long_stop(slice(600, 700)), "data") == []
    assert len(incidents(one_regime(), long_stop(slice(600, 700)), "data")) == 1


def test_a_model_that_noted_no_habits_in_stops_excuses_any_sensor_in_them():
    spec = dict(one_regime().manifest.spec)
    del spec["absent_when_off"]
    model = one_regime().with_manifest(spec=spec)
    assert incidents(model, long_stop(slice(600, 700)), "data") == []


def changing_over(rows, to=FAST):
    speed = np.r_[np.full(100, SLOW), np.linspace(SLOW, to, rows), np.full(300, to)]
    return pump(len(speed), speed=speed)


@pytest.mark.parametrize("rows", [0, 5, 30])
def test_a_changeover_within_the_grace_opens_nothing(rows):
    result = run(two_regimes(), changing_over(rows))
    assert result.incidents == []
    assert result.scores.regime[[50, -1]].tolist() == ["slow", "fast"]


def test_a_steady_state_between_two_regimes_is_an_anomaly():
    samples = changing_over(5, to=(SLOW + FAST) / 2)
    [incident] = incidents(two_regimes(), samples)
    assert incident.state == "open"
    assert row_of(incident.start, samples) < 150


def test_a_fault_does_not_wait_for_the_changeover_grace():
    samples = shifted(pump(300, speed=FAST), HEAD, FAULT, -1)
    [incident] = incidents(two_regimes(), samples)
    assert (row_of(incident.start, samples), incident.regime) == (101, "fast")


def test_nor_does_one_that_points_towards_another_regime():
    def at(level, rows, seed):
        return np.random.default_rng(seed).normal(level, 1, (rows, 3))

    model, later = (
        trained(*(plants.samples(at(x, 300, 0)) for x in (0, [60, 20, 20]))),
        at(0, 300, 1),
    )
    later[FAULT, 0] += 20
    samples = plants.samples(later)
    assert [row_of(incident.start, samples) for incident in incidents(model, samples)] == [101]


def eventful():
    """A fault, a changeover, a stuck signal, a missing one, a stop and a gap."""
    samples = shifted(changing_over(20), HEAD, slice(30, 60), 0.5)
    samples.values[150:220, 0] = samples.values[150, 0]
    samples.values[240:270, 3] = ABSENT
    samples.values[290:300, 2] = 0
    samples.times[350:] += 10 * MINUTE
    return shifted(samples, HEAT, slice(370, None), 2)


def fed(cuts):
    """With a restart from a snapshot at each cut."""
    samples, watching, detections = eventful(), detector(two_regimes()), []
    for start, stop in pairwise([0, *sorted(cuts), len(samples)]):
        detections.append(watching.feed(samples.take(slice(start, stop))))
        snapshot, watching = watching.snapshot(), detector(two_regimes())
        watching.restore(snapshot)
    detections.append(watching.finish())
    scores = [detection.scores for detection in detections if detection.scores]
    reports = [(i.id, i.revision, i.state, blamed(i)) for d in detections for i in d.incidents]
    flags = np.concatenate([part.anomaly for part in scores]).tolist()
    return np.concatenate([part.score for part in scores]), flags, sorted(reports)


@settings(max_examples=10)
@given(st.sets(st.integers(1, 419), max_size=20))
def test_neither_batching_nor_restarts_change_anything(cuts):
    (score, *rest), (whole_score, *whole_rest) = fed(cuts), fed([])
    assert score == pytest.approx(whole_score, rel=1e-3, nan_ok=True)
    assert rest == whole_rest
    assert len({report[0] for report in rest[1]}) == 4


def test_an_incident_outlives_a_model_swap_and_closes_under_its_id():
    samples, old, new = changing_over(0), detector(one_regime()), detector(two_regimes())
    opened = old.feed(samples.take(slice(200))).incidents[0]
    new.restore(old.snapshot())
    detection = new.feed(samples.take(slice(200, None)))
    assert [(i.id, i.state) for i in detection.incidents] == [(opened.id, "closed")]
    assert np.isfinite(detection.scores.score).all()


def test_a_swap_to_a_model_that_reads_the_time_of_day_raises_nothing():
    before = trained(daily(500))
    assert (SignalSpec.of(before.manifest).daily, SignalSpec.of(daily_model().manifest).daily) == (
        False,
        True,
    )
    for row in range(3000, 3144, 12):
        old, new = detector(before), detector(daily_model())
        old.feed(daily(150, first_row=row))
        new.restore(old.snapshot())
        assert new.feed(daily(100, first_row=row + 150)).incidents == []
