"""An agent with a model file, a real broker and no server."""

import json
import time

import pytest

from tests.support.mosquitto import Mosquitto
from tests.support.processes import WHEELTAP_EDGE, Agent, error_line, latest_state, run
from tests.support.pump import assert_same_scores, file_scores, new_pump, send, with_faults
from tests.support.waiting import eventually, free_port
from wheeltap_server.demo.pump import write_csv


@pytest.fixture
def agent(broker, plant, pump_model, tmp_path):
    options = "--model", pump_model, "--topic", "plant/pump", "--asset", "pump", "--name", "gw"
    with Agent(tmp_path / "agent", broker.url, *options, "--publish-scores") as running:
        latest_state(plant, "pump")
        yield running


def test_live_scores_equal_the_files_however_they_are_batched(broker, plant, pump_model, tmp_path):
    samples = with_faults(new_pump())
    wanted = file_scores(pump_model, write_csv(tmp_path / "run.csv", samples), tmp_path)
    options = "--model", pump_model, "--topic", "plant/{asset}/#", "--publish-scores"
    with Agent(tmp_path / "agent", broker.url, *options, "--name", "gw"):
        eventually(lambda: plant.payloads("wheeltap/agents/gw/status"))
        for sample in samples:
            plant.publish("plant/singly/data", sample, qos=0)
            time.sleep(0.006)  # longer than the agent gathers a batch
        send(plant, samples, "plant/burst/data")
        send(plant, [samples[i : i + 64] for i in range(0, len(samples), 64)], "plant/arrays/data")
        for asset in ("singly", "burst", "arrays"):
            latest_state(plant, asset, scored=len(samples))
            topic = f"wheeltap/assets/{asset}"
            eventually(lambda t=topic: len(plant.payloads(f"{t}/score")) == len(samples))
            assert_same_scores(plant.json(f"{topic}/score"), wanted)
            reports = plant.json(f"{topic}/incident")
            assert len({report["id"] for report in reports}) == 1
            assert (reports[0]["state"], reports[-1]["state"]) == ("open", "closed")
            assert reports[0]["signals"][0]["name"] == "pressure"


def test_a_bad_message_is_counted_and_explained(agent, plant):
    send(plant, [b"\xff\x00", b"{broken", b"[" * 100_000, *new_pump().samples(50)])
    state = latest_state(plant, "pump", received=53)
    assert (state["scored"], state["rejected"]) == (50, 3)
    assert all(reason in agent.log for reason in state["reasons"])


def test_status_is_up_then_down_after_a_stop_or_a_kill(agent, plant):
    def statuses():
        return plant.payloads("wheeltap/agents/gw/status")

    assert agent.stop() == 0
    latest_state(plant, "pump", status="stopped")
    agent.start()
    eventually(lambda: len(statuses()) == 3)
    agent.kill()
    eventually(lambda: statuses() == [b"up", b"down", b"up", b"down"])


def test_it_never_scores_its_own_output(broker, plant, pump_model, tmp_path):
    options = "--model", pump_model, "--topic", "#", "--asset", "pump", "--publish-scores"
    with Agent(tmp_path / "agent", broker.url, *options):
        latest_state(plant, "pump")
        send(plant, new_pump().samples(50))
        assert latest_state(plant, "pump", scored=50)["received"] == 50


def test_a_retained_fault_raises_nothing_on_restarts(agent, plant):
    pump = new_pump()
    send(plant, pump.samples(100))
    latest_state(plant, "pump", scored=100)
    agent.stop()
    plant.publish("plant/pump", pump.sample() | {"pressure": 99}, qos=0, retain=True)
    for _ in range(3):
        agent.start()
        assert latest_state(plant, "pump", status="normal", received=1)["scored"] == 0
        agent.stop()
        latest_state(plant, "pump", status="stopped")
    assert not [r for r in plant.json("wheeltap/assets/pump/incident") if r["kind"] == "process"]


def test_messages_sent_while_it_is_down_are_scored_once_each(agent, plant):
    agent.stop()
    samples = new_pump().samples(100)
    send(plant, samples + samples[-10:])
    agent.start()
    assert latest_state(plant, "pump", received=110)["scored"] == 100
    eventually(lambda: len(plant.payloads("wheeltap/assets/pump/score")) == 100)


def test_it_resubscribes_at_a_broker_that_has_forgotten_it(agent, broker, plant):
    broker.stop()
    (broker.folder / "mosquitto.db").unlink()
    agent.wait_for_log("lost the broker")
    broker.start()
    agent.wait_for_log("no problems remain")
    fresh = broker.client("wheeltap/#")
    send(fresh, new_pump().samples(20))
    latest_state(fresh, "pump", scored=20)


def test_a_restart_with_another_asset_leaves_nothing_of_the_old_one(pump_model, tmp_path):
    def watching(asset):
        options = "--model", pump_model, "--topic", f"plant/{asset}", "--asset", asset
        return Agent(tmp_path / "agent", broker.url, *options)

    with Mosquitto(tmp_path / "mosquitto", "allow_anonymous true\nlog_type all") as broker:
        plant = broker.client("wheeltap/#")
        with watching("pump"):
            latest_state(plant, "pump")
            send(plant, with_faults(new_pump())[:260])
            latest_state(plant, "pump", status="anomaly")
        with watching("fan"):
            eventually(lambda: plant.json("wheeltap/assets/pump/incident")[-1]["end"])
            eventually(lambda: plant.payloads("wheeltap/assets/pump/state")[-1] == b"")
            plant.publish("plant/pump", "for nobody")
            send(plant, new_pump().samples(1), "plant/fan")
            latest_state(plant, "fan", received=1)
    sent = [line for line in (broker.folder / "log").read_text().splitlines() if "Sending" in line]
    assert sum("'plant/pump'" in line for line in sent) == 260


def test_a_missing_broker_is_a_visible_retry(pump_model, tmp_path):
    broker = Mosquitto(tmp_path / "mosquitto")
    with Agent(tmp_path / "agent", broker.url, "--model", pump_model, "--topic", "t") as agent:
        agent.wait_for_log(f"cannot reach the broker {broker.url}")
        assert "trying again" in agent.log
        with broker:
            latest_state(broker.client("wheeltap/#"), "pump")


def test_a_configuration_file_runs_many_assets(broker, plant, pump_model, tmp_path):
    config = tmp_path / "agent.toml"
    assets = (f'[[assets]]\nname = "p{n}"\ntopics = ["plant/p{n}"]\n' for n in range(3))
    config.write_text(f"model = {json.dumps(str(pump_model))}\n" + "".join(assets))
    options = "--config", config, "--where", "line=2"
    with Agent(tmp_path / "agent", broker.url, *options, WHEELTAP_PREFIX="wheeltap/x"):
        eventually(lambda: plant.payloads("wheeltap/x/assets/p2/state"))
        samples = new_pump().samples(60)
        send(
            plant, [each | {"line": str(1 + n // 30)} for n, each in enumerate(samples)], "plant/p1"
        )
        assert latest_state(plant, "p1", "wheeltap/x", received=60)["scored"] == 30
        assert plant.json("wheeltap/x/assets/p0/state")[-1]["received"] == 0


def test_a_second_agent_cannot_share_the_state_folder(agent):
    assert "another agent is using" in error_line(run(*agent.command))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--model missing.wtm --topic t", "cannot read the model missing.wtm"),
        ("--model DAMAGED --topic t", "is damaged"),
        ("--model MODEL --topic a/#/b", "is not a topic filter"),
        ("--model MODEL --topic t --asset a/b", "cannot name an asset"),
        ("--model MODEL --topic t --broker localhost", "the broker is not a URL"),
        ("--topic t --asset pump", "give one with --model"),
        ("--server 127.0.0.1:1 --timezone Europe/Berlin", "a server gives an agent its assets"),
        ("--server 127.0.0.1:1", "has not joined a server"),
        ("--server 127.0.0.1:1 --token wt1.abcd", "token is incomplete"),
    ],
)
def test_a_mistake_gives_one_clear_line(options, cause, pump_model, tmp_path):
    damaged = tmp_path / "damaged.wtm"
    damaged.write_bytes(pump_model.read_bytes()[:-200])
    paths = {"MODEL": pump_model, "DAMAGED": damaged}
    result = run(
        *(*WHEELTAP_EDGE, "run", "--state", tmp_path / "state"),
        *("--broker", f"mqtt://127.0.0.1:{free_port()}"),
        *(paths.get(word, word) for word in options.split()),
    )
    assert cause in error_line(result)


def test_a_discovered_asset_without_a_model_is_read_and_says_so(broker, plant, tmp_path):
    (tmp_path / "found.toml").write_text('[[assets]]\nname = "pump"\ntopics = ["plant/pump"]\n')
    with Agent(tmp_path / "agent", broker.url, "--config", tmp_path / "found.toml"):
        latest_state(plant, "pump", status="waiting")
        send(plant, new_pump().samples(5))
        state = latest_state(plant, "pump", status="collecting", received=5)
    assert "it has no model" in state["problems"][0]


def test_a_message_that_two_filters_match_counts_once(broker, plant, pump_model, tmp_path):
    topics = "--topic", "plant/pump/#", "--topic", "plant/+/data"
    options = "--model", pump_model, "--asset", "pump", "--mqtt-version", "5", *topics
    with Agent(tmp_path / "agent", broker.url, *options):
        latest_state(plant, "pump")
        send(plant, new_pump().samples(50), "plant/pump/data")
        assert latest_state(plant, "pump", scored=50)["received"] == 50
