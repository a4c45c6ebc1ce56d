"""The files in deploy/, each put to the program that reads it."""

from pathlib import Path

import paho.mqtt.client as mqtt
import pytest

from tests.support.mosquitto import Mosquitto
from tests.support.processes import run
from tests.support.waiting import eventually, program

DEPLOY = Path(__file__).parents[2] / "deploy"
MESSAGES = 3000  # three times what Mosquitto keeps by default


@pytest.mark.parametrize("qos", [0, 1])
def test_the_broker_keeps_what_an_absent_agent_missed_across_a_restart(qos, tmp_path):
    broker = Mosquitto(tmp_path)
    (tmp_path / "mosquitto.conf").write_text(
        (DEPLOY / "mosquitto/queues.conf").read_text()
        + "".join(
            line
            for line in (tmp_path / "mosquitto.conf").read_text().splitlines(keepends=True)
            if line.startswith(("user", "persistence_location", "listener", "allow"))
        )
    )
    with broker:
        agent, sensor = broker.client("plant/#"), broker.client()
        agent.close()
        for number in range(MESSAGES):
            sensor.publish("plant/pump", number, qos)
        sensor.publish("done", "", 1).wait_for_publish()
        broker.stop()
        broker.start()
        assert agent.paho.reconnect() == mqtt.MQTT_ERR_SUCCESS
        agent.paho.loop_start()
        eventually(lambda: len(agent.messages) >= MESSAGES, timeout=20)
    assert agent.json() == list(range(MESSAGES))


@pytest.mark.parametrize("name", ["wheeltap-edge.service", "wheeltap-server.service"])
def test_systemd_accepts_a_unit_and_finds_it_well_confined(name, tmp_path):
    unit, analyse = tmp_path / name, program("systemd-analyze")
    installed = (DEPLOY / "systemd" / name).read_text()
    unit.write_text(installed.replace("ExecStart=", "ExecStart=/bin/true "))
    verdict = run(analyse, "verify", unit)
    assert (verdict.returncode, verdict.stderr) == (0, "")
    exposure = run(analyse, "security", "--offline=true", "--threshold=20", unit)  # of 100
    assert exposure.returncode == 0, exposure.stdout
