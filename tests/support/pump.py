"""The demo's pump and network, models of them, and what `wheeltap score` makes of samples."""

import csv
import json

import pytest

from tests.support.processes import WHEELTAP, latest_state, run
from tests.support.shared import made_once
from tests.support.waiting import eventually
from wheeltap_proto.times import DAY, SECOND
from wheeltap_server.demo.flows import Network
from wheeltap_server.demo.pump import Pump, write_csv

START = 20_000 * DAY
FAULT = {"pressure": 0.5}


def new_pump(seed=1):
    return Pump(START + DAY, seed)


def with_faults(pump, faults=1, healthy=200, faulty=60, kinds=(FAULT,)):
    samples = pump.samples(healthy)
    for number in range(faults):
        pump.offsets = kinds[number % len(kinds)]
        samples += pump.samples(faulty)
        pump.offsets = {}
        samples += pump.samples(healthy)
    return samples


@pytest.fixture(scope="session")
def pump_history(shared_folder):
    path = shared_folder / "usual.csv"
    return made_once(path, lambda: write_csv(path, Pump(START).samples(2000)))


@pytest.fixture(scope="session")
def pump_model(pump_history):
    return made_once(pump_history.with_name("pump.wtm"), lambda: trained(pump_history, "pump"))


@pytest.fixture(scope="session")
def network_model(shared_folder):
    return made_once(shared_folder / "network.wtm", lambda: train_on_network(shared_folder))


def train_on_network(folder):
    flows = Network(labelled=True).history(START / SECOND)
    (folder / "flows.log").write_text("".join(f"{json.dumps(flow)}\n" for flow in flows))
    return trained(folder / "flows.log", "network", "--label", "label")


def trained(history, name, *options):
    path = history.with_name(f"{name}.wtm")
    result = run(*WHEELTAP, "train", history, "--out", path, *options)
    assert result.returncode == 0, result.stderr
    return path


def send(client, samples, topic="plant/pump", qos=1):
    for sample in samples:
        client.publish(topic, sample, qos)


def file_scores(model, file, folder):
    result = run(*WHEELTAP, "score", model, file, "--out", folder / "scores.csv")
    assert result.returncode == 0, result.stderr
    with (folder / "scores.csv").open() as scores:
        return list(csv.DictReader(scores))


def assert_same_scores(live, from_file):
    assert [row["anomaly"] for row in live] == [int(row["anomaly"]) for row in from_file]
    wanted = [float(row["score"]) if row["score"] else None for row in from_file]
    assert [row["score"] for row in live] == pytest.approx(wanted, rel=1e-3, abs=1e-4)


def wait_for_problem(plant, text, *, gone=False):
    eventually(lambda: (text in " ".join(latest_state(plant, "pump")["problems"])) != gone)


def assert_catches_a_fault(plant, pump):
    """Say how many samples that took."""

    def closed():
        reports = plant.json("wheeltap/assets/pump/incident")
        return {r["id"] for r in reports if (r["kind"], r["state"]) == ("process", "closed")}

    before = len(closed())
    # Each return of the fault lengthens the off-delay, which begins at a few rows.
    samples = with_faults(pump) + pump.samples(min(8 << before, 3600))
    send(plant, samples)
    eventually(lambda: len(closed()) == before + 1)
    return len(samples)
