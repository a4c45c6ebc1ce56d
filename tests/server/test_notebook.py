import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import wheeltap
from tests.support import history, signal_models
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset

ROWS = history.pump(seed=1, fault=slice(300, 360))
COLUMNS = dict(zip(ROWS.names, ROWS.values.T, strict=True))
TIMES = ROWS.times.view("datetime64[us]")


@pytest.fixture
def model(tmp_path):
    history.pump_model().save(tmp_path / "pump.wtm")
    return wheeltap.load(str(tmp_path / "pump.wtm"))


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/guides/notebooks.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], names := {})
    assert names["model"].regimes == ("usual", "high flow")
    [incident] = names["result"].incidents
    assert incident.signals[0].name == "pressure"
    assert not names["result"].scores["anomaly"][:300].any()


def test_a_frame_scores_as_the_same_readings_do(model):
    shuffled = pl.DataFrame({"time": TIMES, **COLUMNS}).sample(fraction=1, shuffle=True, seed=0)
    scores = wheeltap.score(model, shuffled).scores
    wanted = backtest(model, Dataset("data", ROWS)).scores
    np.testing.assert_array_equal(scores["score"].to_numpy(), wanted.score)
    assert scores["time"].dt.epoch("us").to_list() == ROWS.times.tolist()
    assert scores["anomaly"][320]


def test_pandas_goes_in_and_comes_out(model):
    pd = pytest.importorskip("pandas")  # which is not a dependency
    index = pd.DatetimeIndex(TIMES, tz="UTC").tz_convert("Asia/Tokyo").as_unit("s")
    frame = pd.DataFrame(COLUMNS, index).astype({"amps": "Float64", "flow": "string"})
    frame = frame.assign(note=None, batch=pd.array([1, None] * 200), on=True)
    scores = wheeltap.score(model, frame).scores
    np.testing.assert_array_equal(scores["score"], backtest(model, Dataset("a", ROWS)).scores.score)
    assert list(scores["time"]) == list(index)


def test_a_mistake_is_named(model):
    with pytest.raises(wheeltap.WheeltapError, match="lacks 'amps'"):
        wheeltap.score(model, pl.DataFrame({"time": TIMES, **COLUMNS}).drop("amps"))
    with pytest.raises(wheeltap.WheeltapError, match="give a pandas or Polars DataFrame"):
        wheeltap.train(ROWS.values)
    with pytest.raises(wheeltap.WheeltapError, match="'noise', which the model does not know"):
        wheeltap.learn(model, pl.DataFrame({"time": TIMES, **COLUMNS, "noise": COLUMNS["amps"]}))


def test_labelled_records_are_scored_row_for_row():
    random = np.random.default_rng(0)
    is_flood = np.arange(600) % 5 == 0
    frame = pl.DataFrame(
        {
            "packets": random.poisson(np.where(is_flood, 400, 10)),
            "seconds": random.exponential(size=600),
            "kind": np.where(is_flood, "flood", "normal"),
        }
    )
    table = wheeltap.TableOptions(label="kind")
    result = wheeltap.score(wheeltap.train(frame, table=table), frame, table=table)
    assert result.scores["time"].null_count() == 600
    assert np.mean((result.scores["class"] == "flood").to_numpy() == is_flood) > 0.95
    assert result.figures.caught > 0.95


def test_forget_takes_a_regime_away(tmp_path):
    signal_models.two_regimes().save(tmp_path / "two.wtm")
    assert wheeltap.forget(wheeltap.load(tmp_path / "two.wtm"), "fast").regimes == ("slow",)


def test_a_fault_is_named_from_a_frame_and_forgotten(model):
    frame = pl.DataFrame({"time": TIMES, **COLUMNS})
    named = wheeltap.name(model, {"last May": frame}, fault="rubbing")
    [incident] = wheeltap.score(named, frame).incidents
    assert (incident.class_, incident.earlier_case.source) == ("rubbing", "last May")
    assert wheeltap.forget(named, fault="rubbing").faults == ()
