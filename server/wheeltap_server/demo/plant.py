"""The simulated plant on MQTT: its pump and its network, and a plain subscriber that looks on."""

import threading
from collections.abc import Callable
from datetime import datetime
from itertools import islice

import msgspec
import paho.mqtt.client as mqtt

from wheeltap_proto.health import AssetState
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import SECOND, to_micros
from wheeltap_proto.topics import Topics
from wheeltap_server.demo.flows import Network, merge
from wheeltap_server.demo.pump import Pump

PUMP, NETWORK = "demo-pump", "demo-network"
TOPIC_OF = {PUMP: "wheeltap/demo/pump", NETWORK: "wheeltap/demo/flows"}

_SCAN_PROBES = 300


class Plant:
    """It runs in real time on a thread of its own, and `run` winds it forward."""

    def __init__(self, client: mqtt.Client, start: int) -> None:
        self._client = client
        self._network = Network(seed=1)
        self._flows = self._network.normal(start / SECOND)
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)
        self.pump = Pump(start, seed=1)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()

    def run(self, seconds: int) -> None:
        with self._lock:
            for sample in self.pump.samples(seconds):
                self._client.publish(TOPIC_OF[PUMP], msgspec.json.encode(sample), qos=1)
            flows = []
            for flow in self._flows:
                flows.append(msgspec.json.encode(flow))
                if flow["ts"] * SECOND >= self.pump.time:
                    break
            self._client.publish(TOPIC_OF[NETWORK], b"\n".join(flows), qos=1)

    def begin_scan(self) -> None:
        with self._lock:
            probes = islice(self._network.scan(self.pump.time / SECOND + 1), _SCAN_PROBES)
            self._flows = merge(self._flows, probes)

    def _keep_running(self) -> None:
        while not self._stopping.wait(1):
            self.run(1)


class Onlooker:
    """Knows only what any MQTT subscriber would."""

    def __init__(self, client: mqtt.Client) -> None:
        self._client = client
        self._topics = Topics()
        self._incidents: dict[str, Incident] = {}
        self.states: dict[str, AssetState] = {}
        self.pump_scored_until = 0
        for asset in (PUMP, NETWORK):
            self._on(self._topics.incident(asset), self._take_incident)
            self._on(self._topics.state(asset), self._take_state)
        self._on(self._topics.score(PUMP), self._take_score)

    def incidents(self, asset: str) -> list[Incident]:
        known = list(self._incidents.values())
        return [each for each in known if each.asset == asset and each.kind != "data"]

    def model_of(self, asset: str) -> str | None:
        return self.states[asset].model if asset in self.states else None

    def _on(self, topic: str, take: Callable[[bytes], None]) -> None:
        def on_message(_client: object, _data: object, message: mqtt.MQTTMessage) -> None:
            if message.payload and not message.retain:
                take(bytes(message.payload))

        self._client.message_callback_add(topic, on_message)
        self._client.subscribe(topic, qos=1)

    def _take_incident(self, payload: bytes) -> None:
        incident = msgspec.json.decode(payload, type=Incident)
        self._incidents[incident.id] = incident

    def _take_state(self, payload: bytes) -> None:
        state = msgspec.json.decode(payload, type=AssetState)
        self.states[state.asset] = state

    def _take_score(self, payload: bytes) -> None:
        time = datetime.fromisoformat(msgspec.json.decode(payload)["time"])
        self.pump_scored_until = to_micros(time)
