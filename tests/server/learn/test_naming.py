"""Teaching a model the names of faults, and what its incidents then say."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import history, press
from tests.support.history import named_model, pump_model, with_fault
from tests.support.motor import motor, recording
from tests.support.signal_models import detector, incidents, run
from wheeltap_edge.blocks.stages import stage_of
from wheeltap_edge.families.graph import Graph
from wheeltap_edge.families.signals.outputs import CHANGE
from wheeltap_edge.readings import Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND, to_datetime
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.blocks.waveforms import as_rows
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.naming.memory import Memory
from wheeltap_server.learn.naming.training import forget_name, inherited, name, remember
from wheeltap_server.learn.training import forget, learn, train


def class_of(model, samples):
    [incident] = incidents(model, samples)
    return incident.class_


def reports(model, samples, cuts=(), *, restart=False):
    watching, found = detector(model), []
    for start, stop in pairwise([0, *sorted(cuts), len(samples)]):
        if restart:
            snapshot, watching = watching.snapshot(), detector(model)
            watching.restore(snapshot)
        found.append(watching.feed(samples.take(slice(start, stop))))
    found.append(watching.finish())
    told = [(r.revision, r.class_, r.probability) for each in found for r in each.incidents]
    return told, [class_ for each in found if each.scores for class_ in each.scores.classes]


@pytest.mark.parametrize("size", [1.2, 2, 5])
def test_one_example_names_a_later_fault_of_another_size_and_cites_itself(size):
    agents_copy = Model.from_bytes(named_model().for_agent().to_bytes())
    result = run(agents_copy, with_fault("amps", size))
    [incident] = result.incidents
    assert (incident.class_, incident.earlier_case.source) == ("rubbing", "rubbing in May")
    assert incident.earlier_case.start == to_datetime(history.START + 300 * SECOND)
    assert 0.7 < incident.probability < 1
    assert incident.summary.startswith(f"looks like rubbing ({incident.probability:.0%}): amps is")
    assert set(result.scores.classes[320:360]) == {"rubbing"}
    assert set(result.scores.classes[~result.scores.anomaly]) == {""}
    assert class_of(agents_copy, with_fault("amps", -size)) == "dry running"


@pytest.mark.parametrize("fault", [("pressure", 1), ("pressure", -2), ("amps", [2, -2] * 30)])
def test_a_fault_that_was_never_taught_is_unknown(fault):
    [incident] = incidents(named_model(), with_fault(*fault))
    assert incident.class_ == "unknown"
    assert not incident.probability
    assert not incident.earlier_case


def test_rows_that_only_begin_like_a_fault_never_get_its_name():
    told, classes = reports(named_model(), with_fault("amps", [2] * 6 + [-2, 2] * 27))
    assert {class_ for _, class_, _ in told} == {"unknown"} == set(classes) - {""}


def test_a_first_name_leaves_doubt():
    told, _ = reports(named_model(), with_fault("amps", 2))
    assert 0.5 < next(probability for *_, probability in told if probability) < 0.95


def test_a_damaged_race_is_known_by_its_impacts_and_never_taken_for_the_other():
    def knocking(order, seed):
        samples = np.append(motor(3, seed), motor(12, seed + 1, knocks=order))
        return as_rows(recording(samples), stage_of(model.manifest).analysis)

    model = train([recording(motor(45))], TrainOptions())
    model = name(model, [remember(model, knocking(4.947, 1), "inner race")])
    assert class_of(model, knocking(4.9, 3).readings) == "inner race"
    told, classes = reports(model, knocking(3.053, 5).readings, [9, 12], restart=True)
    assert {class_ for _, class_, _ in told} == {"unknown"} == set(classes) - {""}


def test_names_change_no_score_and_cost_no_run_while_all_is_well(monkeypatch):
    faulty = with_fault("amps", 2)
    plain, named = (run(model, faulty).scores for model in (pump_model(), named_model()))
    assert plain.score.tolist() == named.score.tolist()
    assert class_of(pump_model(), faulty) is None
    runs, unpatched, counts = [], Graph.run, []
    monkeypatch.setattr(Graph, "run", lambda *a, **k: runs.append(1) or unpatched(*a, **k))
    for model in (pump_model(), named_model()):
        runs.clear()
        reports(model, history.pump(seed=1))
        counts.append(len(runs))
    assert counts[0] == counts[1] > 0


@settings(max_examples=8, deadline=None)
@given(cuts=st.lists(st.integers(290, 400), max_size=6), restart=st.booleans())
def test_names_do_not_depend_on_batches_or_restarts(cuts, restart):
    samples = with_fault("amps", np.repeat([1.5, -3], [20, 60]), rows=slice(300, 380))
    told, classes = reports(named_model(), samples)
    assert {"rubbing", "dry running"} <= {class_ for _, class_, _ in told}
    assert [revision for revision, *_ in told] == list(range(1, len(told) + 1))
    assert reports(named_model(), samples, cuts, restart=restart) == (told, classes)


def test_an_established_name_outlasts_what_the_fault_leads_to():
    samples = history.pump(rows=1000, seed=1)
    samples.values[100:, 1] += 2
    samples.values[280:, 2] -= np.geomspace(0.01, 1e5, 720).clip(max=5)
    assert class_of(named_model(), samples) == "rubbing"
    assert class_of(named_model(), samples.take(slice(600, None))) == "unknown"


@pytest.mark.parametrize(("pause", "opens_as"), [(30, "rubbing"), (100, "unknown")])
def test_a_fault_that_returns_after_a_lull_keeps_its_name(pause, opens_as):
    samples = with_fault("amps", 2, rows=slice(200, 280))
    samples.values[280 + pause :, 1] += 2
    told = detector(named_model()).feed(samples).incidents
    assert [each.class_ for each in told if each.revision == 1] == ["unknown", opens_as]


def test_a_second_fault_is_named_as_if_it_were_alone():
    samples = with_fault("amps", 2, rows=slice(300, 380))
    samples.values[100:, 2] -= 5
    result = backtest(named_model(), Dataset("pump", samples))
    assert [incident.class_ for incident in result.incidents] == ["unknown", "rubbing"]
    assert result.scores.classes[[290, 370, -1]].tolist() == ["unknown", "rubbing", "unknown"]


def test_a_file_that_begins_with_its_fault_shows_the_same_change():
    whole = with_fault("amps", 2)
    (_, usual), (_, cut) = (
        remember(pump_model(), Dataset("file", samples), "rubbing")
        for samples in (whole, whole.take(slice(300, None)))
    )
    change, change_when_cut = (memory.mean[0, CHANGE, 1].item() for memory in (usual, cut))
    assert change > 0.1
    assert change_when_cut == pytest.approx(change, rel=0.6)


def test_an_open_incident_gets_a_name_that_is_taught_meanwhile():
    samples, before, after = with_fault("amps", 2), detector(pump_model()), detector(named_model())
    opened = before.feed(samples.take(slice(330))).incidents[-1]
    after.restore(before.snapshot())
    latest = after.feed(samples.take(slice(330, 350))).incidents[-1]
    assert (latest.id, latest.class_, latest.state) == (opened.id, "rubbing", "open")


def test_names_outlast_learning_and_forgetting_and_hold_in_the_new_regime():
    def busy(samples):
        return Samples(samples.names, samples.times, samples.values * 2 + [20, 10, 5])

    learned = learn(named_model(), [Dataset("busy", busy(history.pump(seed=2)))], TrainOptions())
    assert class_of(learned, with_fault("amps", 2)) == "rubbing"
    assert class_of(learned, busy(with_fault("amps", -2))) == "dry running"
    assert class_of(forget(learned, "duty"), busy(with_fault("amps", 2))) == "rubbing"


def test_a_new_model_inherits_the_examples_that_it_can_see():
    def trained_on(*names):
        return train([Dataset("new", only(history.pump(seed=3), names))], TrainOptions())

    def only(samples, names):
        columns = {"heat": np.cos(np.arange(len(samples)) ** 2.0)}
        columns |= dict(zip(samples.names, samples.values.T, strict=True))
        return Samples(names, samples.times, np.column_stack([columns[n] for n in names]))

    model = trained_on(*(names := ("heat", "pressure", "flow", "amps")))
    kept, lost = inherited(named_model(), model)
    assert class_of(name(model, kept), only(with_fault("amps", -2), names)) == "dry running"
    assert not lost
    kept, lost = inherited(named_model(), trained_on("flow", "pressure"))
    assert (kept, [each.fault for each in lost]) == ([], ["rubbing", "dry running"])


def test_a_wrong_name_is_forgotten_and_the_others_stay():
    model = forget_name(named_model(), " Rubbing")
    assert class_of(model, with_fault("amps", 2)) == "unknown"
    assert class_of(model, with_fault("amps", -2)) == "dry running"
    with pytest.raises(WheeltapError, match="no fault named 'rubbing': give one of 'dry running'"):
        forget_name(model, "rubbing")
    bare = forget_name(model, "dry running")
    assert (bare.faults, bare.namer, class_of(bare, with_fault("amps", 2))) == ((), b"", None)


def test_the_same_rows_count_once_and_two_names_for_one_fault_are_pointed_out():
    model, known = named_model(), Dataset("again", with_fault("amps", 2, seed=5))
    assert name(model, [remember(model, known, "rubbing")]) is model
    lessons = [
        remember(model, known, "worn impeller"),
        remember(model, Dataset("June", with_fault("amps", 2, seed=6)), "tight gland"),
    ]
    model = name(model, lessons)
    assert model.faults == ("worn impeller", "dry running", "tight gland")
    assert "'worn impeller' and 'tight gland' look alike" in model.manifest.findings[-1]


def test_a_model_of_cycles_takes_names_too():
    def dented(seed, depth):
        return press.sensed(30, seed, dents=range(15, 25), depth=depth)

    model = press.press_model()
    model = name(model, [remember(model, Dataset("May", dented(1, 40)), "sticking valve")])
    [incident] = incidents(model, dented(2, 60))
    assert incident.class_ == "sticking valve"
    assert re.match(r"looks like sticking valve \(\d+%\): force is", incident.summary)


def test_with_labels_only_the_faulty_rows_are_the_example():
    samples = with_fault("amps", 2)
    samples.values[100:140, 2] += 2
    labels = np.where(np.arange(400) >= 300, "1", "0").astype(object)
    example, _ = remember(pump_model(), Dataset("two", samples, labels), "rubbing")
    assert example.case.start == to_datetime(history.START + 300 * SECOND)
    assert example.rows == pytest.approx(60, abs=3)


@pytest.mark.parametrize(
    ("samples", "fault", "error"),
    [
        (history.pump(seed=1), "leak", "finds no incident in the rows of file"),
        (with_fault("amps", 2, rows=slice(398, 400)), "leak", "too short an incident"),
        (replace(history.pump(), names=("flow", "amps", "heat")), "leak", "lacks 'pressure'"),
        (with_fault("amps", 2), "  ", "1 to 80 printable characters"),
        (with_fault("amps", 2), "Unknown", "has no name"),
    ],
)
def test_what_cannot_be_an_example_is_refused(samples, fault, error):
    with pytest.raises(WheeltapError, match=error):
        remember(pump_model(), Dataset("file", samples), fault)


@pytest.mark.parametrize("rows", [4, 7, 8, 100, 20_000])
def test_a_memory_sums_up_several_rows_in_each_phase(rows):
    memory = Memory.of(torch.randn(rows, 3, 2), torch.ones(3, 2))
    lengths = np.diff(memory.ends, prepend=0)
    assert (lengths.min() >= 4, len(lengths) <= 32, lengths.sum()) == (True, True, rows)
