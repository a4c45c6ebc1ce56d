"""What a broker may do to an agent costs none of its assets their scoring, or else is told."""

import json
import shutil
import time

import psutil
import pytest

from tests.support.mosquitto import Mosquitto
from tests.support.processes import Agent, latest_state
from tests.support.pump import assert_catches_a_fault, new_pump, send, wait_for_problem, with_faults
from tests.support.waiting import eventually
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError


def alone(folder, broker, model, *options):
    return Agent(folder, broker.url, "--model", model, "--topic", "plant/pump", *options)


def test_a_giant_message_is_refused_without_being_kept(broker, plant, pump_model, tmp_path):
    with alone(tmp_path / "gw", broker, pump_model) as agent:
        latest_state(plant, "pump", received=0)
        process = psutil.Process(agent.popen.pid)
        room = process.memory_info().vms + (100 << 20)
        process.rlimit(psutil.RLIMIT_AS, (room, room))
        send(plant, [bytes(120 << 20), *new_pump().samples(10)])
        reasons = latest_state(plant, "pump", scored=10)["reasons"]
    assert reasons == {"larger than the limit of 4 MB": 1}


def test_twins_that_share_a_session_part(broker, plant, pump_model, tmp_path):
    with alone(tmp_path / "gw", broker, pump_model):
        latest_state(plant, "pump", received=0)
    shutil.copytree(tmp_path / "gw", tmp_path / "twin")
    first, twin = (alone(tmp_path / name, broker, pump_model) for name in ("gw", "twin"))
    with first, twin:
        eventually(lambda: "takes a new one" in first.log + twin.log)
        pump = new_pump()

        def both_see_a_fault():  # what is sent before the new session has subscribed is lost
            send(plant, with_faults(pump))
            time.sleep(1)
            return all("pump: closed: pressure" in each.log for each in (first, twin))

        eventually(both_see_a_fault)


def test_an_incident_that_an_access_list_discards_is_noticed(pump_model, tmp_path):
    rules = "topic read #\ntopic write plant/#\ntopic write wheeltap/+/+/state\n"
    (tmp_path / "access").write_text(rules)
    settings = f"allow_anonymous true\nacl_file {tmp_path}/access"
    with Mosquitto(tmp_path / "mosquitto", settings) as broker:
        plant = broker.client("wheeltap/#")
        with alone(tmp_path / "gw", broker, pump_model):
            latest_state(plant, "pump", received=0)
            send(plant, with_faults(new_pump()))
            wait_for_problem(plant, "wheeltap/assets/pump/incident did not come back")


def test_a_message_too_long_for_the_broker_is_shortened(pump_model, tmp_path):
    settings = "allow_anonymous true\nmax_packet_size 600"
    with Mosquitto(tmp_path / "mosquitto", settings) as broker:
        plant = broker.client("wheeltap/#")
        with alone(tmp_path / "gw", broker, pump_model):
            latest_state(plant, "pump", received=0)
            renamed = {f"{'long ' * 10}{name}": 1 for name in ("flow", "pressure", "speed")}
            send(plant, [json.dumps(renamed)])
            wait_for_problem(plant, "max_packet_size")
            assert_catches_a_fault(plant, new_pump())


@pytest.mark.parametrize("topic", ["a\r", "a\x85b", "a\ufffe", "a\udc80", "a/" * 200 + "b"])
def test_a_topic_that_a_broker_would_hang_up_on_is_refused(topic):
    with pytest.raises(WheeltapError, match="not a topic filter"):
        AssetConfig(name="fan", topics=(topic,)).check()
