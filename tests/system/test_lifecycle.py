"""The life of a model, by the command line alone."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support import site as network
from tests.support.mosquitto import Mosquitto
from tests.support.processes import WHEELTAP, Server, error_line, latest_state, run
from tests.support.pump import FAULT, START, new_pump, send, with_faults
from tests.support.traffic import as_lines
from tests.support.waiting import eventually
from wheeltap_server.api import operations as ops
from wheeltap_server.demo.pump import HIGH_FLOW, Pump, write_csv


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with (
        Mosquitto(folder / "mosquitto") as broker,
        Server(folder / "server") as server,
        server.agent("a", folder, broker.url),
        server.agent("b", folder, broker.url),
        server.agent("c", folder, broker.url),
    ):
        yield SimpleNamespace(server=server, plant=broker.client("wheeltap/#"), ask=server.ask)


def incidents(site, asset, count, state=None):
    """Wait until the asset has this many process incidents, and return the latest."""
    query = ops.ListIncidents(asset, state, "process")
    eventually(lambda: len(site.server.perform(query)) == count)
    return site.ask("incident", "list", "--asset", asset, "--kind", "process")[0]


def watched(site, asset, model, agent="a"):
    site.server.add_asset(asset, agent)
    site.ask("model", "import", asset, model, "--wait")


def test_from_a_new_asset_through_feedback_and_shadow_to_rollback(site):
    pump = new_pump()

    def run_pump(seconds):
        send(site.plant, pump.samples(seconds), "plant/new")

    site.server.add_asset("new", "a", "--baseline", "3s")
    latest_state(site.plant, "new", status="waiting")
    run_pump(2000)
    site.server.wait_until_deployed("new")

    run_pump(200)
    pump.mode = HIGH_FLOW
    run_pump(800)
    change = incidents(site, "new", 1)
    latest_state(site.plant, "new", scored=1000)
    site.ask("incident", "accept", change["id"][:6], "--regime", "high", "--shadow", "--wait")
    run_pump(400)
    eventually(lambda: site.server.perform(ops.ListVersions("new"))[1].comparison.rows == 400)
    live, candidate = site.ask("model", "list", "new")
    assert (live["live_on"], candidate["shadow_on"], candidate["parent"]) == (["new"], ["new"], 1)
    assert candidate["comparison"]["flagged_by_live"] == 400
    assert candidate["comparison"]["flagged_by_shadow"] < 100

    site.ask("model", "promote", "new", "--wait")
    run_pump(200)
    assert incidents(site, "new", 1, "closed")["judgement"] == "normal"
    latest_state(site.plant, "new", status="normal", regime="high", model=candidate["model"])

    site.ask("model", "rollback", "new", "--wait")
    run_pump(200)
    assert incidents(site, "new", 2)["model"] == live["model"]
    state = latest_state(site.plant, "new", received=3800)
    assert state["scored"] == 1800  # all since the baseline: no swap lost a message
    acts = [entry["action"] for entry in site.ask("audit")]
    assert acts[:4] == ["roll-back", "promote", "deploy", "accept-incident"]


def test_a_confirmed_fault_cannot_be_accepted(site, pump_model, tmp_path):
    watched(site, "worn", pump_model)
    pump = new_pump()
    samples = with_faults(pump, faulty=100)
    send(site.plant, samples, "plant/worn")
    site.ask("incident", "confirm", incidents(site, "worn", 1, "closed")["id"])

    refused = site.server.attempt("asset", "accept", "worn", "--from", samples[0]["time"])
    assert (refused.returncode, "confirmed fault 1" in error_line(refused)) == (3, True)

    pump.offsets = FAULT  # the same fault at another time is known by its rows
    again = write_csv(tmp_path / "again.csv", pump.samples(600))
    refused = site.server.attempt("asset", "accept", "worn", again, "--wait")
    assert (refused.returncode, "confirmed fault 1" in error_line(refused)) == (3, True)
    assert [version["live_on"] for version in site.ask("model", "list", "worn")] == [["worn"]]


def test_updates_to_one_asset_build_on_each_other(site, pump_model, tmp_path):
    watched(site, "busy", pump_model)
    pump, jobs = new_pump(), []
    for speed in (0.5, 1.1):
        pump.mode = pump.mode._replace(speed=speed)
        file = write_csv(tmp_path / f"at-{speed}.csv", pump.samples(600))
        files = site.server.client.upload_all([file], ops.TableOptions())
        jobs.append(site.server.perform(ops.AcceptRows("busy", files)))
    jobs.append(site.server.perform(ops.ForgetRegime("busy", "usual")))
    assert site.ask("job", "show", jobs[-1].id, "--wait")["version"] == 4
    assert site.ask("model", "list", "busy")[-1]["regimes"] == ["at-0.5", "at-1.1"]
    assert list(site.server.data.uploads.iterdir()) == []
    with closing(sqlite3.connect(site.server.data.database)) as database:
        assert database.execute("SELECT * FROM checks WHERE regime = 'at-0.5'").fetchall()


def test_a_dozen_assets_from_one_file(site, tmp_path):
    tables = []
    for number in range(12):
        samples = [
            {name: sample[name] for name in ("time", "flow", "amps")}
            for sample in Pump(START, number).samples(3 if number == 7 else 400)
        ]
        write_csv(tmp_path / f"{number}.csv", samples)
        tables.append(
            f'[[assets]]\nname = "p{number}"\nagent = "{"abc"[number % 3]}"\n'
            f'topics = ["plant/p{number}"]\nhistory = ["{number}.csv"]\n'
        )
    (tmp_path / "assets.toml").write_text("\n".join(tables))
    complaint = error_line(
        site.server.attempt("asset", "apply", tmp_path / "assets.toml", "--wait")
    )
    assert complaint.count("failed") == 1
    assert "p7" in complaint
    assets = {asset["name"]: asset for asset in site.ask("asset", "list")}
    assert [n for n in range(12) if not assets[f"p{n}"]["is_deployed"]] == [7]
    assert "rows" in assets["p7"]["problems"][-1]
    assert [job["asset"] for job in site.ask("asset", "apply", tmp_path / "assets.toml")] == ["p7"]


def test_a_shared_model_is_promoted_in_stages(site, pump_model):
    def running():
        return [site.server.perform(ops.GetAsset(f"twin-{agent}")).model for agent in "abc"]

    watched(site, "twin-a", pump_model)
    for agent in "bc":
        site.server.add_asset(f"twin-{agent}", agent, "--model-of", "twin-a", "--wait")
    site.ask("model", "import", "twin-a", pump_model)
    assert running() == [2, 1, 1]
    site.ask("model", "promote", "twin-a", "--agent", "b")
    assert running() == [2, 2, 1]
    site.ask("model", "promote", "twin-a", "--everywhere", "--wait")
    assert running() == [2, 2, 2]
    site.ask("model", "rollback", "twin-b", "--everywhere")
    assert running() == [1, 1, 1]


def test_a_pattern_makes_an_asset_of_each_match(site, pump_model, tmp_path):
    (tmp_path / "found.toml").write_text(
        '[[assets]]\nname = "fan-{asset}"\ntopics = ["fans/{asset}/#"]'
    )
    site.ask("asset", "apply", tmp_path / "found.toml", "--agent", "b")
    site.ask("model", "import", "fan-{asset}", pump_model, "--wait")
    site.server.add_asset("sentinel", "b")  # assignments come in order
    latest_state(site.plant, "sentinel")
    for fan in "12":
        send(site.plant, with_faults(new_pump()), f"fans/{fan}/data")
    for fan in "12":
        incidents(site, f"fan-{fan}", 1, "closed")
        latest_state(site.plant, f"fan-{fan}", scored=460)

    site.server.perform(ops.RemoveAsset("fan-1"))
    eventually(lambda: site.plant.payloads("wheeltap/assets/fan-1/state")[-1] == b"")
    for fan in "12":
        send(site.plant, new_pump().samples(1), f"fans/{fan}/data")
    latest_state(site.plant, "fan-2", received=461)
    assert site.plant.payloads("wheeltap/assets/fan-1/state")[-1] == b""


def test_maintenance_holds_an_alarm_back_only_while_it_lasts(site, pump_model):
    site.server.add_asset("serviced", "c")
    site.ask("asset", "maintenance", "serviced", "--for", "1h")
    site.ask("model", "import", "serviced", pump_model, "--wait")
    pump = new_pump()
    samples = with_faults(pump)
    pump.offsets = FAULT
    send(site.plant, samples + pump.samples(60), "plant/serviced")
    lasting = incidents(site, "serviced", 2)
    assert lasting["quiet_until"]
    assert site.plant.json("wheeltap/assets/serviced/incident") == []
    site.ask("asset", "maintenance", "serviced", "--end")
    alarms = eventually(lambda: site.plant.json("wheeltap/assets/serviced/incident"))
    assert {alarm["id"] for alarm in alarms} == {lasting["id"]}

    assert site.ask("incident", "acknowledge", lasting["id"])["acknowledged_by"]
    assert (
        site.ask("incident", "shelve", lasting["id"], "--for", "2d")["quiet_until"]
        > lasting["quiet_until"]
    )
    site.ask("asset", "remove", "serviced")
    assert site.ask("incident", "show", lasting["id"])["state"] == "closed"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("asset add x --agent a --topic t --history nowhere.csv", "cannot read nowhere.csv"),
        ("asset add x --agent a --topic t --history HISTORY --label kind --wait", "'kind'"),
        ("asset add y --agent a", "has no input"),
        ("model list nothing", "there is no asset 'nothing'"),
        ("model import x HISTORY", "is damaged or is not a wheeltap model"),
        ("incident show ffff0", "no incident's id begins"),
        ("job cancel 9999", "there is no job 9999"),
    ],
)
def test_a_mistake_gives_one_clear_line(site, pump_history, command, cause):
    words = [pump_history if word == "HISTORY" else word for word in command.split()]
    assert cause in error_line(site.server.attempt(*words))


def test_a_port_or_folder_in_use_gives_one_clear_line(site, tmp_path):
    taken = run(*WHEELTAP, "serve", "--data", tmp_path, "--listen", site.server.port)
    assert "Address already in use" in error_line(taken)
    assert "another server is using" in error_line(site.server.attempt("serve"))
    assert "no server is running" in error_line(run(*WHEELTAP, "job", "list", "--data", tmp_path))


def test_accepting_a_new_master_approves_just_its_conversation(site, tmp_path):
    log, history, model = (tmp_path / name for name in ("modbus.log", "history.log", "plant.wtm"))
    history.write_bytes(as_lines([network.request(time) for time in network.every(10)]))
    run(*WHEELTAP, "train", history, "--out", model)
    log.touch()
    site.ask("asset", "add", "net", "--agent", "a", "--follow", log)
    site.ask("model", "import", "net", model, "--wait")

    def polled(time, *targets):
        lines = [network.request(time, network.NEW, target) for target in targets]
        with log.open("ab") as file:
            file.write(as_lines([*lines, *(network.request(time + n) for n in range(1, 30))]))

    def listed(count):
        eventually(lambda: len(site.server.perform(ops.ListIncidents("net"))) == count)
        return site.server.perform(ops.ListIncidents("net"))[0]

    polled(network.END, network.PLC)
    first = listed(1)
    site.ask("incident", "accept", first.id, "--wait")
    polled(network.END + 30)
    eventually(lambda: listed(1).state == "closed")
    polled(network.END + 60, network.PLC, network.OTHER_PLC)
    assert [each.destination for each in listed(2).traffic.conversations] == [network.OTHER_PLC]
    assert network.NEW in [
        host.address for host in site.server.perform(ops.GetInventory("net")).hosts
    ]


def test_a_limit_is_set_on_a_running_asset_and_its_history_is_backtested(site, pump_model):
    pump = new_pump()
    watched(site, "limited", pump_model)
    send(site.plant, pump.samples(100), "plant/limited")
    latest_state(site.plant, "limited", scored=100)
    site.ask("model", "tune", "limited", "--limit", "amps < 1", "--unit", "amps=A", "--wait")
    send(site.plant, pump.samples(20), "plant/limited")
    assert "A, over its limit of 1 A" in incidents(site, "limited", 1)["summary"]
    found = site.ask("model", "backtest", "limited", "--budget", "1/day")
    assert [(each["budget"], each["in_alarm"]) for each in found["results"]] == [
        ("1/week", 1),
        ("1/day", 1),
    ]
