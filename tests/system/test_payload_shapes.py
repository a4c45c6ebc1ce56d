"""What plants send, through a real broker to a real agent."""

import json
import subprocess
import time
import tomllib

import numpy as np
import pytest

from tests.support.history import pump, pump_model, write_csv
from tests.support.processes import WHEELTAP_EDGE, Agent, error_line, latest_state, run
from tests.support.pump import assert_same_scores, file_scores
from tests.support.shapes import payload_shapes, scores_through_each_shape
from tests.support.waiting import eventually
from wheeltap_edge.formats.sparkplug import AWAITING_BIRTH
from wheeltap_proto.sparkplug.payload_pb2 import Payload

RUN = pump(200, seed=1, fault=slice(100, 140))


@pytest.fixture
def model(tmp_path):
    pump_model().save(tmp_path / "pump.wtm")
    return tmp_path / "pump.wtm"


def test_one_run_scores_as_its_file_does_through_every_shape(broker, model, tmp_path):
    wanted = file_scores(model, write_csv(tmp_path / "run.csv", RUN), tmp_path)
    assert any(row["anomaly"] == "1" for row in wanted)
    for shape, scores in scores_through_each_shape(broker, model, RUN, tmp_path).items():
        assert_same_scores(scores, wanted)
        if shape not in ("bare", "zigbee2mqtt"):  # these carry no time
            assert [row["time"] for row in scores] == [row["time"] for row in wanted], shape


@pytest.mark.parametrize("allowed", [True, False])
def test_late_joiners_ask_a_sparkplug_node_once_for_its_births_if_allowed(
    broker, model, tmp_path, allowed
):
    birth, *changes = payload_shapes(RUN)["sparkplug"][1]
    plant, node = broker.client("wheeltap/#"), broker.client("spBv1.0/Mill/NCMD/gw1")
    asset = f'topics = ["spBv1.0/Mill/#"]\npayload.rebirth = {str(allowed).lower()}\n'
    config = tmp_path / "assets.toml"
    config.write_text("".join(f'[[assets]]\nname = "{name}"\n{asset}' for name in ("pump", "twin")))
    with Agent(tmp_path / "agent", broker.url, "--model", model, "--config", config):
        latest_state(plant, "pump")
        for message in changes[:5]:
            node.publish(*message, qos=0)
        eventually(lambda: latest_state(plant, "pump")["reasons"] == {AWAITING_BIRTH: 5})
        requests = [(m.qos, Payload.FromString(m.payload).metrics[0]) for m in node.messages]
        asked = [(qos, metric.name, metric.boolean_value) for qos, metric in requests]
        assert asked == [(0, b"Node Control/Rebirth", True)] * allowed
        for message in (birth, *changes):
            node.publish(*message, qos=0)
        latest_state(plant, "pump", scored=len(RUN))


def test_no_bytes_stop_the_agent_or_make_it_emit_invalid_json(broker, model, tmp_path):
    random = np.random.default_rng(0)
    sound = [payload for _, sent in payload_shapes(RUN).values() for _, payload in sent[:40]]
    splices = [
        b"nan",
        b"1e999",
        b"1e300",
        b"-",
        b'"',
        b"\\ud800",
        b"\n\x1b[2J",
        b"\xff",
        b"null",
        b"{",
    ]
    plant = broker.client("wheeltap/#")
    options = "--model", model, "--topic", "plant/pump", "--asset", "pump", "--publish-scores"
    with Agent(tmp_path / "agent", broker.url, *options) as agent:
        latest_state(plant, "pump")
        for payload in sound * 3:
            at, splice = random.integers(len(payload)), splices[random.integers(len(splices))]
            plant.publish("plant/pump", payload[:at] + splice + payload[at + random.integers(4) :])
        state = latest_state(plant, "pump", received=3 * len(sound))
        assert state["scored"] > 0
        assert not any("internal" in reason for reason in state["reasons"])
        assert agent.stop() == 0
    for payload in plant.payloads("wheeltap/assets/#"):
        json.loads(payload, parse_constant=pytest.fail)
    assert "\x1b" not in agent.log


def test_discover_writes_a_configuration_that_runs(broker, model, tmp_path):
    plant, shapes, config = (
        broker.client("wheeltap/#"),
        payload_shapes(RUN),
        tmp_path / "found.toml",
    )
    heard = [
        message for name in ("kepware", "bare", "sparkplug") for message in shapes[name][1][:3]
    ]
    heard += [(f"hall/pump{number}/data", shapes["flat"][1][0][1]) for number in range(3)]
    command = [
        *WHEELTAP_EDGE,
        "discover",
        "--broker",
        broker.url,
        "--seconds",
        "1",
        "--out",
        config,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as discover:
        while discover.poll() is None:
            for topic, payload in [*heard, ("plant/motd", b"\x1b[2J hello")]:
                plant.publish(topic, payload, qos=0)
            time.sleep(0.1)
        shown = discover.stdout.read()
    assert all(text in shown for text in ("Kepware", "Sparkplug B", "bare value", "'flow'", "/s"))
    assets = {
        table["name"]: table["topics"][0] for table in tomllib.loads(config.read_text())["assets"]
    }
    assert assets == {
        "pump7": "spBv1.0/Mill/+/gw1/pump7",
        "{asset}": "hall/{asset}/data",
        "pump7-2": "iotgateway/pump7",
        "bare": "plant/bare/+",
    }
    with Agent(tmp_path / "agent", broker.url, "--config", config, "--model", model):
        latest_state(plant, "bare")
        for topic, payload in heard:
            plant.publish(topic, payload)
        for name, rows in {"pump7": 3, "pump7-2": 3, "bare": 1, "pump2": 1}.items():
            latest_state(plant, name, scored=rows)


def test_discover_says_so_when_it_hears_nothing(broker):
    result = run(*WHEELTAP_EDGE, "discover", "--broker", broker.url, "--seconds", "0.1")
    assert "no readings came" in error_line(result)
