"""Models of cycles, from training to the incidents that a user gets."""

import json
import re
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.gateway import Gateway
from tests.support.press import PERIOD, START, only, press, press_model, sensed
from wheeltap_edge.blocks.stages import stage_of, without_stage
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.incidents.latch import OffDelay
from wheeltap_edge.readings import ABSENT, Samples, join_samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.compatibility import Capabilities, Requirements
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.times import MINUTE, SECOND, to_iso, to_micros
from wheeltap_proto.training import TrainOptions, Tuning
from wheeltap_server.backtest import backtest
from wheeltap_server.cli import files
from wheeltap_server.learn.blocks.cycle_survey import first_spec, hint
from wheeltap_server.learn.blocks.cycles import Cut
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.tuning import tune
from wheeltap_server.learn.training import forget, learn, train
from wheeltap_server.tables.options import TableOptions


def incidents(model, samples):
    return backtest(model, Dataset("press", samples)).incidents


def changed(samples, name, rows, value):
    values = samples.values.copy()
    values[rows, samples.names.index(name)] = value
    return replace(samples, values=values)


def steady(cycles, seed=0, **faults):
    return only(press(cycles, seed, stretch="nothing", **faults), "position", "force")


@cache
def steady_model():
    return train([Dataset("normal", steady(80))], TrainOptions(cycle="10s"))


def test_cycles_of_differing_length_raise_nothing():
    result = backtest(press_model(), Dataset("press", sensed(300, 1)))
    assert result.incidents == []
    assert np.isfinite(result.scores.score).mean() > 0.99


def test_a_second_fault_has_its_own_incident_which_outlasts_the_first_and_restarts():
    samples = sensed(200, 1, dents=range(90, 170))
    cycle, _, _, oil = samples.values.T
    oil[(cycle > 10) & (cycle <= 120)] += 3
    reports, statuses, snapshot = {}, [], None
    for first in range(1, 200, 10):
        detector = open_detector(press_model(), AssetConfig(name="press"))
        if snapshot:
            detector.restore(snapshot)
        found = detector.feed(samples.take((first <= cycle) & (cycle < first + 10))).incidents
        reports |= {each.id: each for each in found}
        statuses.append(detector.status)
        snapshot = detector.snapshot()
    told = [([each.name for each in i.signals], i.state) for i in reports.values()]
    assert told == [(["oil"], "closed"), (["force"], "closed")]
    assert (set(statuses[1:17]), statuses[-1]) == ({"anomaly"}, "normal")


@pytest.mark.parametrize("at", [0.1, 0.62, 0.85, 0.9])
def test_one_dent_is_one_incident_placed_in_its_phase(at):
    samples = sensed(20, 2, dents=[8], at=at)
    result = backtest(press_model(), Dataset("press", samples), explain=True)
    [incident] = result.incidents
    [force], (first, last) = incident.signals, incident.overlay.span
    assert (force.name, incident.state) == ("force", "closed")
    assert 25 < force.expected - force.observed < 50
    assert (first, last) == pytest.approx((100 * at, 100 * at + 5), abs=3)
    assert f"at {first:.0f}-{last:.0f}% of the cycle" in incident.summary
    assert to_micros(incident.start) == samples.times[samples.values[:, 0] == 9][0]
    middle = round(100 * at + 2)
    assert incident.overlay.observed[middle] < incident.overlay.low[middle] - 15
    errors = np.abs(result.scores.observed - result.scores.expected)[:, 1]
    assert np.nanmedian(errors) < 5


@pytest.mark.parametrize("restart", [False, True], ids=["batches", "restarts"])
@pytest.mark.parametrize("is_steady", [False, True], ids=["id", "length"])
@settings(max_examples=3)
@given(cuts=st.lists(st.integers(0, 1500), min_size=1, max_size=6))
def test_the_result_does_not_depend_on_where_the_input_is_cut(is_steady, restart, cuts):
    model = steady_model() if is_steady else press_model()
    samples = (steady if is_steady else sensed)(18, 3, dents=[5, 6]).take(slice(37, None))

    def outcome(cuts):
        detector, parts = open_detector(model, AssetConfig(name="press")), []
        for rows in pairwise([0, *sorted(cuts), len(samples)]):
            if restart:
                snapshot, detector = (
                    detector.snapshot(),
                    open_detector(model, AssetConfig(name="press")),
                )
                detector.restore(snapshot)
            parts.append(detector.feed(samples.take(slice(*rows))))
        parts.append(detector.finish())
        reports = [(i.id, i.revision, i.end, i.overlay) for part in parts for i in part.incidents]
        return np.concatenate([part.scores.score for part in parts if part.scores]), reports

    (scores, reports), (whole_scores, whole_reports) = outcome(cuts), outcome([])
    assert len(scores) == len(samples)
    assert scores == pytest.approx(whole_scores, rel=1e-3, nan_ok=True)
    assert reports == whole_reports != []


def test_a_fixed_length_keeps_in_step_with_a_machine_that_runs_a_little_fast():
    samples = steady(100, 4, dents=[80]).take(slice(43, None))
    samples = replace(samples, times=START + (samples.times - START) * 998 // 1000)
    [incident] = incidents(steady_model(), samples)
    assert incident.overlay.span == pytest.approx((60, 65), abs=3)


def test_a_cycle_that_never_ends_is_an_incident_until_one_does():
    samples = sensed(30, 5)
    hung = (samples.values[:, 0] > 10) & (samples.values[:, 0] < 16)
    result = backtest(press_model(), Dataset("press", changed(samples, "cycle", hung, 10)))
    [incident] = result.incidents
    assert "a cycle has not ended after" in incident.summary
    assert to_micros(incident.end) == samples.times[hung][-1] + PERIOD
    assert np.count_nonzero(np.diff(result.scores.anomaly)) == 2


@pytest.mark.parametrize(("value", "cause"), [(ABSENT, "missing"), (5, "stuck")])
def test_a_lost_signal_is_told_by_its_name_and_the_others_are_still_judged(value, cause):
    samples = sensed(30, 6, dents=[15])
    lost = (samples.values[:, 0] > 5) & (samples.values[:, 0] < 24)
    data, process = incidents(press_model(), changed(samples, "position", lost, value))
    assert (data.kind, data.summary) == ("data", f"{cause}: 'position'")
    assert process.signals[0].name == "force"


def test_holes_in_every_cycle_are_told_and_one_hole_is_no_fault():
    samples = sensed(20, 7)
    rows = np.arange(len(samples))
    assert incidents(press_model(), samples.take((rows < 520) | (rows > 550))) == []
    [incident] = incidents(press_model(), samples.take(rows % 60 > 15))
    assert "cycles go unjudged" in incident.summary


def test_an_agent_scores_cycles_through_a_restart_and_is_never_silent_within_one(tmp_path):
    samples, gateway = sensed(14, 8, dents=[6]), Gateway(tmp_path, START)
    assignment = [gateway.assigned(press_model())]
    gateway.assign(assignment)
    for start in range(0, len(samples), 10):
        part = samples.take(slice(start, start + 10))
        gateway.wait(1)
        rows = (dict(zip(part.names, row, strict=True)) for row in part.values.tolist())
        gateway.send(*(row | {"time": to_iso(t)} for row, t in zip(rows, part.times, strict=True)))
        if start == 650:
            gateway.restart()
            gateway.assign(assignment)
    [live], [expected] = gateway.incidents(), incidents(press_model(), samples)
    assert (live.start, live.end, live.overlay) == (expected.start, expected.end, expected.overlay)


def test_an_agent_without_the_stage_is_not_sent_the_model():
    needs = Requirements.of(press_model())
    assert not Capabilities(format=needs.format, pipeline=2).can_run(needs)


def test_a_heavier_and_slower_product_is_learned_and_forgotten_and_dents_stay_caught():
    def heavier(samples):
        slower = replace(samples, times=START + PERIOD * np.arange(2 * len(samples)))
        slower = replace(slower, values=samples.values.repeat(2, 0))
        return changed(slower, "force", slice(None), 1.3 * slower.values[:, 2])

    later = heavier(sensed(12, 10))
    assert incidents(press_model(), later)
    both = learn(press_model(), [Dataset("heavy", heavier(sensed(60, 9)))], TrainOptions())
    assert incidents(both, later) == []
    assert len(incidents(both, sensed(12, 11, dents=[5]))) == 1
    assert stage_of(forget(both, "heavy").manifest) == stage_of(press_model().manifest)


def test_a_shape_that_would_hide_a_confirmed_fault_is_refused():
    dented = Dataset("dented", sensed(45, 9, dents=range(45)))
    fault = Dataset("dent", sensed(12, 10, dents=[5, 6]))
    with pytest.raises(UpdateRefusedError, match="real rows of 'dent'"):
        learn(press_model(), [dented], TrainOptions(), faults=[fault])


@pytest.mark.parametrize("options", [{"cycle": "10s"}, {"rpm": 1480}])
def test_an_update_cannot_change_how_cycles_are_cut(options):
    with pytest.raises(WheeltapError, match=f"--{next(iter(options))}, which only a new model"):
        learn(press_model(), [Dataset("more", sensed(45, 9))], TrainOptions(**options))


def test_a_limit_on_a_signal_holds_for_each_reading_and_one_on_a_feature_for_each_cycle():
    model = tune(
        press_model(), Tuning(limit=("oil < 46", "cycle duration < 13"), unit={"oil": "°C"})
    )
    samples = changed(sensed(12, 12), "oil", [250, 340], [46.5, 46.7])
    result = backtest(model, Dataset("press", samples))
    [incident] = [each for each in result.incidents if each.signals[0].limit]
    assert incident.summary == "oil has reached 46.7 °C, over its limit of 46 °C"
    assert (to_micros(incident.start), incident.state) == (samples.times[250], "closed")
    assert result.scores.anomaly[250:600].all()
    assert incidents(tune(model, Tuning(drop_limit=("oil",))), sensed(12, 12)) == []
    slow = incidents(tune(model, Tuning(limit=("cycle duration < 11",))), sensed(12, 12))
    assert "s, over its limit of 11 s" in slow[0].summary


@pytest.mark.parametrize("batch", [70, 1200])
def test_a_fault_that_breaks_a_limit_is_one_incident_from_that_reading_on(batch):
    samples = sensed(12, 12, dents=[4], depth=-60)
    detector = open_detector(
        tune(press_model(), Tuning(limit=("force < 440",))), AssetConfig(name="press")
    )
    parts = (samples.take(slice(row, row + batch)) for row in range(0, len(samples), batch))
    first, *_, last = reports = [each for part in parts for each in detector.feed(part).incidents]
    assert [(each.id, each.revision) for each in reports] == [
        (first.id, 1 + n) for n in range(len(reports))
    ]
    assert to_micros(last.start) == samples.times[(samples.values[:, 2] >= 440).argmax()]
    assert re.search(r"over its limit of 440; force is [\d.]+ at 6", last.summary)
    assert ([each.limit for each in last.signals], last.state) == ([440], "closed")


def test_an_input_is_never_blamed_and_a_direction_holds_for_the_band_too():
    options = TrainOptions(
        cycle="cycle", input=("oil",), falling=("force",), exclude_when="cycle = 7"
    )
    model = train([Dataset("normal", sensed(60, dents=[6]))], options)
    assert "a dent alarms from about: 'position'" in "".join(model.manifest.findings)
    assert not re.search(r"out of band' \d", "".join(model.manifest.findings))
    warmer = changed(
        sensed(12, 13, dents=[5], depth=-40), "oil", slice(None), sensed(12, 13).values[:, 3] + 2
    )
    assert incidents(model, warmer) == []
    [incident] = incidents(model, sensed(12, 13, dents=[5]))
    assert incident.signals[0].name == "force"


def test_oil_that_wandered_in_a_short_history_may_drift_far_but_not_jump():
    def with_oil(samples, course):
        cycle = samples.values[:, 0]
        return changed(samples, "oil", slice(None), course(cycle) + samples.values[:, 3] / 10)

    history = with_oil(sensed(100), lambda cycle: 0.1 * np.sin(cycle / 9))
    model = train([Dataset("normal", history)], TrainOptions(cycle="cycle"))
    assert incidents(model, with_oil(sensed(200, 1), lambda cycle: cycle / 150)) == []
    [jump] = incidents(model, with_oil(sensed(30, 1), lambda cycle: 1.0 * (cycle > 20)))
    assert jump.signals[0].name == "oil"


def test_an_off_delay_grows_for_chatter_but_not_for_faults_that_last():
    def factors(lasting):
        delay = OffDelay()
        for start in range(0, 3 * (lasting + 50), lasting + 50):
            yield delay.begin(start * MINUTE, 3 * MINUTE, MINUTE)
            delay.ended = (start + lasting) * MINUTE

    assert [*factors(5)] == [1, 2, 4]
    assert [*factors(80)] == [1, 1, 1]


def test_every_cycle_is_judged_though_they_come_faster_than_in_training():
    detector = open_detector(without_stage(press_model()), AssetConfig(name="press"))
    spec = stage_of(press_model().manifest)
    features = Cut.of(Dataset("press", sensed(5, 14)), spec, None).features(spec).readings
    fast = replace(features.take(np.arange(2100) % 3), times=np.arange(2100) * SECOND)
    assert len(detector.feed(fast).scores) == 2100


def test_a_hold_that_varies_by_itself_is_aligned_and_steps_cut_the_cycles():
    def by_step(*args, **faults):
        return only(press(*args, stretch="hold", **faults), "step", "position", "force")

    model = train([Dataset("normal", by_step(70))], TrainOptions(cycle="step"))
    [incident] = incidents(model, by_step(50, 1, dents=[30]))
    assert incident.overlay.span == pytest.approx((60, 65), abs=5)


def test_a_wait_of_any_length_in_step_zero_is_between_cycles():
    parts, start = [], START
    for cycle, wait in enumerate([5, 400, 20, 90, 7, 1000, 30]):
        samples = only(press(1, cycle, start=start), "step", "force")
        rest = samples.times[-1] + PERIOD * np.arange(1, wait + 1)
        parts += [samples, Samples(samples.names, rest, np.zeros((wait, 2)))]
        start = rest[-1] + PERIOD
    spec = first_spec([join_samples(parts)], TrainOptions(cycle="step"))
    assert (spec.cut, spec.rest, spec.first_step) == ("step", 0, 1)


def test_a_file_with_a_cycle_on_each_row(tmp_path):
    for name, samples in {"normal": steady(60), "later": steady(20, 1, dents=[9])}.items():
        np.savetxt(tmp_path / f"{name}.txt", samples.values[:, 1].reshape(-1, 100), "%.2f", "\t")
    model, found, report = (tmp_path / name for name in ("model", "found.jsonl", "report.html"))
    files.train([tmp_path / "normal.txt"], model, TrainOptions(cycle="row"), TableOptions())
    files.score(model, [tmp_path / "later.txt"], tmp_path / "scores", TableOptions(), report, found)
    [incident] = map(json.loads, found.read_text().splitlines())
    assert incident["start"] == to_iso(9 * SECOND)
    assert incident["overlay"]["span"] == pytest.approx([60, 65], abs=2)
    assert 'class="normal-band" d="M' in report.read_text()


def test_training_points_out_a_cycle():
    assert hint(steady(30)).endswith("--cycle 10s.")
    assert hint(sensed(30)).endswith("--cycle 'cycle'.")
    noise = np.random.default_rng(0).normal(size=(3000, 2))
    assert hint(replace(steady(30), values=noise)) is None


@pytest.mark.parametrize(
    ("cycle", "cycles", "message"),
    [
        ("cycel", 50, "'cycel' \\(nearest: 'cycle'\\)"),
        ("cycle", 10, "has 8 whole normal cycles, and learning needs 40"),
        ("200ms", 50, "a cycle needs 8 of them"),
        ("row", 50, "numbered columns"),
    ],
)
def test_a_cycle_that_does_not_fit_the_data_is_refused(cycle, cycles, message):
    with pytest.raises(WheeltapError, match=message):
        train([Dataset("normal", sensed(cycles))], TrainOptions(cycle=cycle))


def test_a_dent_is_an_incident_of_its_own_while_the_oil_stays_hot():
    samples = sensed(70, 2, dents=[50])
    samples.values[samples.values[:, 0] > 5, samples.names.index("oil")] += 20
    hot, dent = incidents(press_model(), samples)
    assert ([each.name for each in hot.signals], hot.state) == (["oil"], "open")
    assert ([each.name for each in dent.signals], dent.state) == (["force"], "closed")
    assert dent.overlay.span == pytest.approx((60, 65), abs=3)
