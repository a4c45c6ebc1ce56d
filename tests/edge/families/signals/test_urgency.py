"""Limits that the user sets, trends, forecasts and severity, through the detector."""

from functools import cache
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import plants
from tests.support.signal_models import (
    AMPS,
    FAST,
    HEAD,
    HEAT,
    NAMES,
    SLOW,
    TOTAL,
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
from wheeltap_edge.incidents.forecast import bins_until
from wheeltap_edge.readings import BAD
from wheeltap_proto.times import to_datetime
from wheeltap_proto.training import Tuning
from wheeltap_server.learn.signals.tuning import tune


@cache
def limited(*limits, model=one_regime):
    return tune(model(), Tuning(limit=limits, unit={HEAT: "°C"}))


def first_over(samples, name, limit):
    return to_datetime(samples.times[(samples.values[:, NAMES.index(name)] >= limit).argmax()])


def reports_of(model, samples):
    return detector(model).feed(samples).incidents


def test_a_reading_beyond_a_limit_opens_at_once_though_the_model_finds_it_normal():
    samples = pump(300)
    highest = samples.values[:, NAMES.index(HEAT)].max()
    limit = round(highest - 0.001, 3)
    assert incidents(one_regime(), samples) == []
    result = run(limited(f"heat < {limit}"), samples)
    [incident] = result.incidents
    assert (incident.start, incident.severity) == (first_over(samples, HEAT, limit), "high")
    assert (blamed(incident), incident.signals[0].limit) == ([HEAT], limit)
    assert incident.summary.endswith(f"°C, over its limit of {limit} °C")
    assert result.scores.top_signal[result.scores.anomaly][0] == HEAT


def test_a_fault_that_passes_a_limit_stays_one_incident():
    samples = shifted(pump(400), HEAT, slice(100, 300), np.linspace(0, -20, 200))
    [incident] = incidents(limited("30 < heat < 60"), samples)
    assert (blamed(incident), incident.signals[0].limit) == ([HEAT], 30)
    assert "expected 4" in incident.summary
    assert "under its limit of 30 °C" in incident.summary


def test_a_limit_holds_in_a_changeover_and_in_a_regime_that_is_normal():
    speed = np.r_[np.full(100, SLOW), np.linspace(SLOW, FAST, 30), np.full(200, FAST)]
    samples = pump(len(speed), speed=speed)
    [incident] = incidents(limited("heat < 52", model=two_regimes), samples)
    assert (incident.start, incident.state) == (first_over(samples, HEAT, 52), "open")


def test_a_limit_on_a_counter_is_on_its_count():
    samples = pump(300)
    [incident] = incidents(limited("total < 1000006000"), samples)
    assert incident.start == first_over(samples, TOTAL, 1_000_006_000)


def test_neither_a_stop_nor_a_bad_reading_breaks_a_limit():
    samples = pump(300)
    samples.values[100:150, :3], samples.values[250:253, 3] = 0, BAD
    assert incidents(limited("head > 1", "heat < 60"), samples) == []


@pytest.mark.parametrize(
    ("limit", "start"),
    [
        ("heat < 60", 110),
        ("heat < 60 while running", None),
        ("head > 1 always", 100),
        ("amps < 20", 151),  # starting up
        ("1 < amps < 20 WHILE RUNNING", None),
    ],
)
def test_an_upper_limit_holds_in_a_stop_and_a_start_unless_it_says_otherwise(limit, start):
    samples = shifted(pump(300), AMPS, 151, 40)
    samples.values[100:150, :3] = 0
    samples.values[110:140:2, NAMES.index(HEAT)] = 65  # it hovers there, and stays one incident
    found = incidents(limited(limit, "flow > 5"), samples)
    assert [each.start for each in found] == ([to_datetime(samples.times[start])] if start else [])
    assert all((blamed(i), i.state) == (limit.split()[:1], "closed") for i in found)


@pytest.mark.parametrize(
    ("offsets", "trends"),
    [
        (np.full(900, 3), ["steady"]),
        (np.linspace(2, 40, 900), ["worsening"]),
        (np.linspace(2, 200, 900).clip(max=20), ["worsening", "steady"]),
    ],
)
def test_an_open_incident_says_whether_it_is_getting_worse(offsets, trends):
    reports = reports_of(one_regime(), shifted(pump(1000), HEAT, slice(100, None), offsets))
    told = [trend for trend, _ in groupby(report.trend for report in reports) if trend]
    assert told[-len(trends) :] == trends
    assert ("worsening" in told) == ("worsening" in trends)
    words = "; not getting worse" if trends[-1] == "steady" else "; getting worse"
    assert reports[-1].summary.endswith(words)


def wearing(rows=800):
    return shifted(pump(rows), HEAT, slice(100, None), 0.03 * np.arange(rows - 100))


def test_the_time_to_a_limit_is_a_range_that_holds_it_and_narrows():
    reports = reports_of(limited("heat < 62"), wearing())
    truth = first_over(wearing(), HEAT, 62)
    ranges = [r.forecast for r in reports if r.forecast and r.forecast.latest]
    assert np.mean([each.earliest <= truth <= each.latest for each in ranges]) >= 0.5
    widths = [each.latest - each.earliest for each in ranges]
    assert widths[-1] < max(widths) / 5
    assert any("heat may reach its limit of 62 °C in " in report.summary for report in reports)
    assert (reports[-1].signals[0].limit, bool(reports[-1].forecast)) == (62, False)
    assert len(reports) < 40


def test_the_range_holds_for_wear_that_slows_down():
    rng, held = np.random.default_rng(0), []
    for seen in range(100, 300, 5):
        wear = np.sqrt(np.arange(-30, seen, 3).clip(0) / 330)
        if ends := bins_until(wear + rng.normal(0, 0.02, len(wear)), 1):
            held.append(ends[0] <= (330 - seen) / 3 <= ends[1])
    assert sum(held) >= 32  # of 40


def test_wear_that_is_smaller_than_the_swings_of_the_load_gets_a_forecast():
    rng = np.random.default_rng(0)
    values = np.tanh(plants.wander(rng, 2600, 15)) * [1, 1, 10] + rng.normal(0, 0.03, (2600, 3))
    values[2100:, 2] += 0.01 * np.arange(500)
    model = trained(plants.samples(values[:2000]), limit=("s2 < 16",))
    last = reports_of(model, plants.samples(values[2000:]))[-1]
    assert (last.trend, last.forecast.signal) == ("worsening", "s2")


def test_a_step_that_stays_short_of_a_limit_gets_no_forecast():
    reports = reports_of(limited("heat < 55"), shifted(pump(1500), HEAT, slice(100, None), 4))
    assert not any(report.forecast for report in reports)


def test_a_slight_fault_is_low_until_it_lasts():
    def severities(by, rows):
        samples = shifted(pump(150 + rows), HEAD, slice(100, 100 + rows), by)
        return [report.severity for report in reports_of(one_regime(), samples)]

    by = next(by for by in np.geomspace(0.02, 1, 60) if severities(by, 4))
    assert set(severities(by, 4)) == {"low"}
    assert severities(by, 200)[-1] != "low"


@pytest.mark.parametrize(("step", "word"), [(5, "noisier"), (0.01, "smoother")])
def test_an_alarm_about_noise_says_so(step, word):
    later = plants.samples(5.1 + step / 2 * (-1.0) ** np.arange(400)[:, None], names=("x",))
    last = incidents(noise_model(), later)[-1]
    assert last.summary.startswith(f"x is {word} than usual, with steps of {step} from row to row")
    assert last.signals[0].expected == pytest.approx(0.95, rel=0.2)  # the median, for such noise


@cache
def noise_model():
    history = plants.samples(np.random.default_rng(0).normal(5.1, 1, (1000, 1)), names=("x",))
    return trained(history)


def test_a_zero_reads_as_zero():
    samples = pump(200)
    samples.values[100:, NAMES.index(HEAD)] = 0
    [incident] = incidents(one_regime(), samples)
    assert incident.summary.startswith("head is 0, expected ")
    assert len(str(incident.signals[0].expected)) <= 5


@cache
def told(cuts):
    """With a restart at each cut."""
    samples, watching, reports = wearing(500), detector(limited("heat < 55")), []
    for start, stop in pairwise([0, *sorted(cuts), len(samples)]):
        reports += watching.feed(samples.take(slice(start, stop))).incidents
        snapshot, watching = watching.snapshot(), detector(limited("heat < 55"))
        watching.restore(snapshot)
    return [(each.revision, each.severity, each.trend, each.forecast) for each in reports]


@settings(max_examples=5)
@given(st.frozensets(st.integers(1, 499), max_size=10))
def test_neither_batching_nor_restarts_change_a_forecast(cuts):
    assert any(forecast for *_, forecast in told(frozenset()))
    assert told(cuts) == told(frozenset())
