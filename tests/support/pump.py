"""The demo's pump, a model of it, and what `wheeltap score` makes of its samples."""

import csv

import pytest

from tests.support.processes import WHEELTAP, run
from wheeltap_proto.times import DAY
from wheeltap_server.demo.pump import Pump, write_csv

START = 20_000 * DAY
FAULT = {"pressure": 0.5}


def new_pump(seed=1):
    return Pump(START + DAY, seed)


def with_faults(pump, faults=1, healthy=200, faulty=60):
    samples = pump.samples(healthy)
    for _ in range(faults):
        pump.offsets = FAULT
        samples += pump.samples(faulty)
        pump.offsets = {}
        samples += pump.samples(healthy)
    return samples


@pytest.fixture(scope="session")
def pump_history(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("pump") / "usual.csv", Pump(START).samples(2000))


@pytest.fixture(scope="session")
def pump_model(pump_history):
    path = pump_history.with_name("pump.wtm")
    result = run(*WHEELTAP, "train", pump_history, "--out", path)
    assert result.returncode == 0, result.stderr
    return path


def file_scores(model, file, folder):
    result = run(*WHEELTAP, "score", model, file, "--out", folder / "scores.csv")
    assert result.returncode == 0, result.stderr
    with (folder / "scores.csv").open() as scores:
        return list(csv.DictReader(scores))


def assert_same_scores(live, from_file):
    assert [row["anomaly"] for row in live] == [int(row["anomaly"]) for row in from_file]
    wanted = [float(row["score"]) if row["score"] else None for row in from_file]
    assert [row["score"] for row in live] == pytest.approx(wanted, rel=1e-3, abs=1e-4)
