"""The filters in the agent's session at the broker, which outlives a connection and a restart."""

from collections.abc import Iterable
from typing import Any

import msgspec
import paho.mqtt.client as mqtt
from paho.mqtt.reasoncodes import ReasonCode

from wheeltap_edge.mqtt.filters import Copies, widest
from wheeltap_edge.state.history import AGENT, History
from wheeltap_proto.assets import is_topic_filter

_PART = "subscriptions"


class Subscriptions:
    def __init__(self, history: History) -> None:
        self._history = history
        self._inputs: set[str] = set()
        self._invalid: list[str] = []  # a broker would drop the connection for one of them
        self._wanted: set[str] = set()
        # MQTT cannot list a session's filters, so each is remembered until it is seen to go.
        held = msgspec.json.decode(history.load(AGENT, _PART) or b"[]", type=set[str])
        self._held = set(filter(is_topic_filter, held))
        self._subscribing: dict[int | None, str] = {}  # by message id
        self._unsubscribing: dict[int | None, set[str]] = {}
        self._denied: set[str] = set()
        self.copies = Copies(())

    @property
    def problems(self) -> list[str]:
        return [
            f"ignoring {topic!r}, which is no topic filter: correct it" for topic in self._invalid
        ] + [
            f"the broker denied the subscription to {topic}: let this user read it"
            for topic in sorted(self._denied & self._inputs)
        ]

    def change(self, inputs: set[str], echoes: set[str], client: mqtt.Client | None) -> None:
        """Without a client, the change waits for the next connection."""
        before, self._inputs = self._wanted, inputs
        self._wanted = widest(set(filter(is_topic_filter, inputs | echoes)))
        if self._wanted != before:
            self.copies = Copies(self._wanted)
        self._invalid = sorted(topic for topic in inputs if not is_topic_filter(topic))
        self._hold(self._held | self._wanted)
        if client:
            self._ask(client, self._wanted - before)

    def renew(self, client: mqtt.Client) -> None:
        """Ask for all again on a new connection, as the broker may have forgotten the session."""
        self._subscribing, self._unsubscribing, self._denied = {}, {}, set()
        client.on_subscribe, client.on_unsubscribe = self._on_subscribe, self._on_unsubscribe
        self._ask(client, self._wanted)

    def _ask(self, client: mqtt.Client, added: Iterable[str]) -> None:
        for topic in added:
            self._subscribing[client.subscribe(topic, qos=1)[1]] = topic
        if stale := self._held - self._wanted:
            self._unsubscribing[client.unsubscribe(list(stale))[1]] = stale

    def _hold(self, filters: set[str]) -> None:
        if filters != self._held:
            self._held = filters
            self._history.save(AGENT, _PART, msgspec.json.encode(filters))

    def _on_subscribe(self, _c: Any, _data: Any, mid: int, codes: list[ReasonCode], _: Any) -> None:
        topic = self._subscribing.pop(mid, None)
        if topic and codes[0].is_failure:
            self._denied.add(topic)

    def _on_unsubscribe(self, _client: Any, _data: Any, mid: int, *_: Any) -> None:
        self._hold((self._held - self._unsubscribing.pop(mid, set())) | self._wanted)
