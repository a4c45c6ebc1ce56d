"""Trouble between agent and server leaves the agent scoring, and saying what is wrong."""

import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.processes import WHEELTAP, Server, error_line, latest_state, run
from tests.support.pump import assert_catches_a_fault, new_pump, send, wait_for_problem, with_faults
from tests.support.relay import Relay
from tests.support.waiting import eventually
from wheeltap_proto.model import Model
from wheeltap_proto.times import DAY
from wheeltap_server.api import operations as ops


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hardship")
    with Server(folder / "server", "--silent-after", "8s", trains=False) as running:
        running.add_asset("pump", "gw")
        yield running


@pytest.fixture
def link(server):
    with Relay(server.port) as relay:
        yield relay


@pytest.fixture
def agent(server, link, broker, plant, pump_model, tmp_path):
    with server.agent("gw", tmp_path, broker.url, port=link.port) as running:
        server.ask("model", "import", "pump", pump_model, "--wait")
        # The server may still hold the last test's state. This one follows the subscription.
        latest_state(plant, "pump", model=Model.load(pump_model).version)
        yield running


def test_a_transfer_that_is_cut_off(server, link, agent, plant, pump_model, tmp_path):
    old, new = Model.load(pump_model), another_version(pump_model, tmp_path)
    link.bytes_left = len(old.for_agent().to_bytes()) // 2
    server.ask("model", "import", "pump", new)
    wait_for_problem(plant, "trying again")
    assert_catches_a_fault(plant, new_pump())
    latest_state(plant, "pump", model=old.version)
    link.mend()
    latest_state(plant, "pump", model=Model.load(new).version)


def test_a_model_that_fails_to_load(server, agent, plant, pump_model, tmp_path):
    good = Model.load(pump_model)
    broken = replace(good, graph=good.graph[:100])
    agent.stop()
    file = another_version(pump_model, tmp_path, "to be broken")
    server.ask("model", "import", "pump", file)
    server.stop()
    swap_stored_model(server, Model.load(file).version, broken)
    server.start()
    for _ in range(2):  # the last good model is also the one that it restarts with
        agent.start()
        eventually(lambda: latest_state(plant, "pump")["status"] != "stopped")
        wait_for_problem(plant, f"refused the model {broken.version}")
        latest_state(plant, "pump", model=good.version)
        eventually(lambda: "refused" in " ".join(server.perform(ops.GetAsset("pump")).problems))
        agent.stop()
        latest_state(plant, "pump", status="stopped")
    agent.start()
    assert_catches_a_fault(plant, new_pump(seed=2))


def test_a_frozen_link_is_noticed_at_both_ends(server, link, agent, plant):
    def silences(state):
        return server.perform(ops.ListIncidents(kind="data", state=state))

    link.is_frozen = True
    eventually(lambda: any(i.class_ == "silent agent" for i in silences("open")))
    assert server.perform(ops.GetAsset("pump")).status == "offline"
    wait_for_problem(plant, "no connection to the server")
    link.mend()
    eventually(lambda: not any(i.class_ == "silent agent" for i in silences("open")))


def test_an_incident_stays_open_through_a_restart_but_not_past_the_agents_memory(
    server, agent, plant
):
    def is_open():
        return server.perform(ops.GetIncident(incident.id)).state == "open"

    pump = new_pump()
    pump.time += DAY  # or its incident would be a repeat of another test's
    send(plant, with_faults(pump)[:260])
    [incident] = eventually(lambda: server.perform(ops.ListIncidents(kind="process", state="open")))
    agent.stop()
    (agent.folder / "assignment.json").write_text("{damaged")
    agent.start()
    eventually(lambda: server.perform(ops.GetAsset("pump")).status == "anomaly")
    assert "is up" in error_line(server.attempt("incident", "close", incident.id))
    assert is_open()
    agent.stop()
    (agent.folder / "state.db").write_bytes(b"\x55" * 8192)
    agent.start()
    eventually(lambda: not is_open())


def another_version(path, folder, mark="another"):
    model = Model.load(path)
    model.with_manifest(findings=(mark,)).save(folder / "another.wtm")
    return folder / "another.wtm"


def swap_stored_model(server, version, model):
    """The server refuses to import a model that does not load, but a gateway may differ from it."""
    with closing(sqlite3.connect(server.data.database)) as database, database:
        statement = "UPDATE models SET model = ?, for_agents = ? WHERE model = ?"
        database.execute(statement, (model.version, model.to_bytes(), version))
        statement = "UPDATE documents SET body = CAST(replace(body, ?, ?) AS BLOB)"
        database.execute(statement, (version, model.version))
        database.execute("UPDATE documents SET key = ? WHERE key = ?", (model.version, version))


def test_a_backup_under_load_restores_to_a_server_that_agents_rejoin(
    broker, plant, pump_model, tmp_path
):
    def stored(server):
        return {i.id for i in server.perform(ops.ListIncidents(kind="process", state="closed"))}

    pump, backup = new_pump(), tmp_path / "backup.zip"
    with (
        Server(tmp_path / "old", trains=False) as old,
        old.agent("gw", tmp_path, broker.url) as agent,
    ):
        old.add_asset("pump", "gw")
        old.ask("model", "import", "pump", pump_model, "--wait")
        send(plant, with_faults(pump, faults=2))
        eventually(lambda: len(stored(old)) == 2)
        before = stored(old)
        backing_up = subprocess.Popen([*WHEELTAP, "backup", backup, "--data", old.data.root])
        while backing_up.poll() is None:
            assert_catches_a_fault(plant, pump)
        assert backing_up.returncode == 0
        assert "is using" in error_line(old.attempt("restore", backup))
        old.add_asset("mill", "gw")  # which the backup lacks
        old.ask("model", "import", "mill", another_version(pump_model, tmp_path), "--wait")
        old.kill()

        agent.stop()
        agent.start()  # it starts and scores with no server
        assert_catches_a_fault(plant, pump)
        while_away = plant.json("wheeltap/assets/pump/incident")[-1]["id"]
        send(plant, with_faults(new_pump()), "plant/mill")
        of_the_mill = eventually(lambda: plant.json("wheeltap/assets/mill/incident"))[0]["id"]
        assert run(*WHEELTAP, "restore", backup, "--data", tmp_path / "new").returncode == 0
        with Server(tmp_path / "new", trains=False, port=old.port) as new:
            eventually(lambda: "awaits `wheeltap agent approve`" in agent.log)
            assert stored(new) >= before
            assert while_away not in stored(new)
            new.ask("agent", "approve", "gw")
            eventually(lambda: {while_away, of_the_mill} <= stored(new))
            assert new.perform(ops.ListAgents())[0].surplus == ("the asset mill",)

            assert new.ask("agent", "keep", "gw") == ["mill"]
            new.wait_until_deployed("mill")
            assert new.perform(ops.ConfirmIncident(of_the_mill)).rows > 60  # its history is there
            assert new.perform(ops.ListAgents())[0].surplus == ()
