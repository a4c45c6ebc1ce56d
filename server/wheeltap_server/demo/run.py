"""Setting the demo's stage, and clearing it."""

import signal
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from paho.mqtt.client import Client as MqttClient

from wheeltap_edge.mqtt.broker import BrokerOptions, connected
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import wall_time
from wheeltap_proto.topics import Topics
from wheeltap_server.api import operations as ops
from wheeltap_server.api.client import Client
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.api.users import AddUser, CreateLink
from wheeltap_server.demo.plant import Onlooker, Plant
from wheeltap_server.demo.stage import Stage
from wheeltap_server.demo.story import AGENT_OF, PLANT_TIME, Story

_USER = "demo"


def run_demo(broker: str | None, *, check: bool) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wheeltap-demo-")))
        stage = stack.enter_context(closing(Stage(folder)))
        print("Starting a server with Ray, a broker and two agents ...", flush=True)
        data = DataFolder(folder / "server")
        stage.start(
            "server", "wheeltap_server", "serve", data=str(data.root), listen="0", console="0"
        )
        url = broker or _start_broker(stage)
        mqtt = stack.enter_context(connected(BrokerOptions(url)))
        stack.callback(_stop_agents, stage, mqtt)
        onlooker = Onlooker(mqtt)
        stage.wait_for("the server", data.address.exists)
        server = Client(data)
        server.perform(AddUser(_USER, "operator"))
        _print_console(server, "Follow it in the console")
        for agent in AGENT_OF.values():
            stage.start(
                *(agent, "wheeltap_edge", "run"),
                server=data.address.read_text(),
                token=server.perform(ops.CreateToken(agent)),
                broker=url,
                state=agent,
            )
        plant = stack.enter_context(closing(Plant(mqtt, wall_time() - PLANT_TIME)))
        story = Story(stage, server, plant, onlooker)
        story.tell()
        if story.surprises and check:
            raise WheeltapError(f"the demo did not go as it should: {'; '.join(story.surprises)}")
        if not story.surprises:
            print("\nAn MQTT subscriber and the server both saw each step.", flush=True)
        if sys.stdout.isatty() and not check:
            story.hand_over()
            _print_console(server, "The plant runs on until Ctrl-C. Open the console")
            _stay_up(stage)


def _print_console(server: Client, invitation: str) -> None:
    link = server.perform(CreateLink(_USER, valid_for="1d"))
    print(f"\n{invitation}; this link signs you in:\n    {link}", flush=True)


def _stay_up(stage: Stage) -> None:
    with suppress(KeyboardInterrupt):
        while True:
            stage.check_all_run()
            time.sleep(1)


def _start_broker(stage: Stage) -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    stage.start("broker", "wheeltap_server.demo.broker", str(address[1]))

    def is_listening() -> bool:
        with socket.socket() as visitor:
            return visitor.connect_ex(address) == 0

    stage.wait_for("the broker", is_listening)
    return f"mqtt://127.0.0.1:{address[1]}"


def _stop_agents(stage: Stage, mqtt: MqttClient) -> None:
    """And take back what they left retained, as the broker may be the user's own."""
    stage.stop(*AGENT_OF.values())
    topics = Topics()
    for asset, agent in AGENT_OF.items():
        for topic in (topics.state(asset), topics.agent_status(agent)):
            if mqtt.is_connected():
                mqtt.publish(topic, b"", qos=1, retain=True).wait_for_publish(2)
