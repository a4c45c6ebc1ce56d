"""What the agent tells MQTT subscribers, and in which order."""

import time
from datetime import datetime

import msgspec
from msgspec import Struct

from wheeltap_edge.families.detector import Scores
from wheeltap_edge.mqtt.connection import MqttConnection
from wheeltap_edge.mqtt.echo import Echo
from wheeltap_edge.state.outbox import Outbox, Queue
from wheeltap_proto.health import AgentHealth
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import to_datetime
from wheeltap_proto.topics import Topics

_ON_THEIR_WAY = 100  # messages handed to paho, whose own queue has no bound and no disk
_REQUEST_PAUSE_SECONDS = 60

_encode = msgspec.json.Encoder().encode


class _ScoredRow(Struct, gc=False):
    time: datetime | None
    score: float  # NaN is written as null
    anomaly: int


class MqttSink:
    def __init__(
        self, link: MqttConnection, outbox: Outbox, topics: Topics, all_scores: bool
    ) -> None:
        self._link = link
        self._outbox = outbox
        self._topics = topics
        self._connection = 0
        self._sent_up_to: dict[Queue, int] = {}
        self._unconfirmed: dict[int, int] = {}  # message id to parcel id
        self._withdrawn: set[str] = set()
        self._goodbye: int | None = None
        self._next_request: dict[str, float] = {}  # by topic
        self.wants_all_scores = all_scores
        self.echo = Echo()
        self.echo_topic: str | None = None

    @property
    def is_busy(self) -> bool:
        return self._link.is_up and bool(self._unconfirmed or self._goodbye)

    def incident(self, incident: Incident) -> None:
        self._outbox.put("incidents", incident.asset, _encode(incident))

    def scores(self, asset: str, scores: Scores, *, reliably: bool) -> None:
        times = [None] * len(scores) if scores.times is None else map(to_datetime, scores.times)
        topic = self._topics.score(asset)
        for row in map(_ScoredRow, times, scores.score.tolist(), map(int, scores.anomaly)):
            if reliably:
                self._outbox.put("scores", asset, _encode(row))
            elif self._link.publish(topic, _encode(row), 0) is None:
                self._outbox.dropped[asset] += 1

    def echo_state_of(self, asset: str | None) -> None:
        self.echo_topic = asset and self._topics.state(asset)

    def say_goodbye(self) -> None:
        self._goodbye = self._link.announce("down")

    def states(self, health: AgentHealth) -> None:
        if self._link.take_refused() & self._unconfirmed.keys():
            self.start_over()  # here, so that it is tried again only every few seconds
        while self._withdrawn and self._link.is_up:
            self._link.publish(self._topics.state(self._withdrawn.pop()), b"", 1, retain=True)
        for state in health.assets:
            # On MQTT an asset's state is all that there is, so it carries the agent's trouble too.
            told = msgspec.structs.replace(state, problems=health.problems + state.problems)
            topic, payload = self._topics.state(state.asset), _encode(told)
            is_probe = topic == self.echo_topic
            if self._link.publish(topic, payload, int(is_probe), retain=True) and is_probe:
                self.echo.sent(payload, time.monotonic())

    def request(self, topic: str, payload: bytes) -> None:
        """Write to a topic of the plant's, which only an asset's configuration can allow.

        The pause is kept here, since many assets may ask one Sparkplug node for its births.
        """
        now = time.monotonic()
        if now >= self._next_request.get(topic, now) and self._link.publish(topic, payload, 0):
            self._next_request[topic] = now + _REQUEST_PAUSE_SECONDS

    def withdraw_state(self, asset: str) -> None:
        self._withdrawn.add(asset)

    def deliver(self) -> None:
        """Send what the outbox has committed, incidents first."""
        if self._connection != self._link.connections:
            self._connection = self._link.connections
            self.start_over()
            self.echo = Echo()
        if delivered := self._link.take_delivered():
            if self._goodbye in delivered:
                self._goodbye = None
            confirmed = self._unconfirmed.keys() & delivered
            self._outbox.remove([self._unconfirmed.pop(mid) for mid in confirmed])
        if self._link.is_up:
            self._send("incidents", 2 * _ON_THEIR_WAY)  # scores cannot take all the room
            self._send("scores", _ON_THEIR_WAY)

    def start_over(self) -> None:
        self._sent_up_to = {"incidents": 0, "scores": 0}
        self._unconfirmed.clear()
        self._outbox.rewind()

    def _send(self, lane: Queue, room: int) -> None:
        topic_of = self._topics.incident if lane == "incidents" else self._topics.score
        for parcel in self._outbox.peek(
            lane, self._sent_up_to[lane], room - len(self._unconfirmed)
        ):
            if mid := self._link.publish(topic_of(parcel.asset), parcel.payload, 1):
                self._unconfirmed[mid] = self._sent_up_to[lane] = parcel.id
