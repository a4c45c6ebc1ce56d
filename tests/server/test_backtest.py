import csv
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import signal_models
from tests.support.history import NAMES, pump, pump_model
from wheeltap_edge.families.detector import Scores
from wheeltap_edge.readings import ABSENT, Samples
from wheeltap_proto.times import to_micros
from wheeltap_server.backtest import backtest
from wheeltap_server.figures import measure
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.scores_file import write_scores


def scores_of(values, text=""):
    score, texts = np.array(values), np.full(len(values), text, object)
    return Scores(None, score, score > 1, texts, texts, texts)


def test_tags_at_their_own_times_get_a_row_each_from_the_past_alone():
    run = pump(100, seed=1, fault=slice(50, 80))
    values = np.where(np.tile(np.eye(3, dtype=bool), (100, 1)), run.values.repeat(3, 0), ABSENT)
    apart = Samples(NAMES, (run.times[:, None] + [-2000, -1000, 0]).ravel(), values)
    whole, joined = (backtest(pump_model(), Dataset("run", form)).scores for form in (run, apart))
    assert len(joined) == 300
    assert np.isnan(joined.score[:2]).all()
    assert_allclose(joined.score[2::3], whole.score, rtol=1e-5)
    assert_array_equal(joined.score[3::3], joined.score[2:-1:3])


def test_a_file_at_a_much_slower_rate_is_scored_and_says_what_is_not_watched():
    result = backtest(pump_model(), Dataset("run", pump(1000).take(slice(None, None, 10))))
    assert np.isfinite(result.scores.score).all()
    [incident] = result.incidents
    assert (incident.kind, "too slowly" in incident.summary) == ("data", True)


def test_a_hole_in_a_file_is_a_data_incident_with_its_span():
    samples = pump(1000).take(np.r_[:300, 700:1000])
    [hole] = backtest(pump_model(), Dataset("run", samples)).incidents
    assert (hole.kind, hole.state) == ("data", "closed")
    assert [to_micros(hole.start), to_micros(hole.end)] == samples.times[299:301].tolist()


def test_with_hold_an_export_of_changes_scores_as_the_full_one_does():
    full, changes = (signal_models.pump(300) for _ in range(2))
    changes.values[1:][np.diff(full.values, axis=0) == 0] = ABSENT
    model = signal_models.one_regime()
    assert backtest(model, Dataset("run", changes)).incidents[0].summary.startswith("missing")
    held = backtest(model, Dataset("run", changes), hold=True)
    assert held.incidents == []
    assert_allclose(held.scores.score, backtest(model, Dataset("run", full)).scores.score, 1e-3)


def test_figures_on_a_case_worked_by_hand():
    figures = measure(scores_of([3, 2, 0.5, 0.5, np.nan]), np.array([1, 0, 1, 0, 0], bool))
    assert (figures.caught, figures.false_alarms, figures.precision, figures.f1) == (
        0.5,
        1 / 3,
        0.5,
        0.5,
    )
    assert (figures.average_precision, figures.auc) == (0.75, 4.5 / 6)


def test_figures_that_labels_leave_undefined_are_not_shown():
    shown = measure(scores_of([0.5, 2]), np.zeros(2, bool)).as_text()
    assert shown["False alarms (FAR)"] == "50.0%"
    assert not {"Faults caught", "F1", "AUC"} & set(shown)


@pytest.mark.parametrize(
    ("text", "written"),
    [("=1+1", "'=1+1"), ("@cmd", "'@cmd"), (" -2", "' -2"), ('a,"b"\nc', 'a,"b"\nc')],
)
def test_users_text_stays_text_in_the_scores_file(tmp_path, text, written):
    scores = replace(scores_of([np.nan, 2], text), times=np.array([0, 250_000]))
    write_scores(tmp_path / "scores.csv", scores, scores.classes)
    with (tmp_path / "scores.csv").open(newline="") as file:
        _, warming, scored = csv.reader(file)
    assert warming[:3] == ["1970-01-01T00:00:00.000Z", "", "0"]
    assert scored == ["1970-01-01T00:00:00.250Z", "2.0", "1", *[written] * 4]
