"""What the agent tells MQTT subscribers, and in which order."""

import time
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.context import Context
from wheeltap_edge.families.detector import Scores
from wheeltap_edge.sinks.sink import Sink
from wheeltap_edge.state.outbox import SCORES
from wheeltap_proto.health import AgentHealth, AssetState
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import to_datetime

_ON_THEIR_WAY = 100  # messages handed to paho, whose own queue has no bound and no disk
_BEHIND_SECONDS = 0.1  # in which a broker that works answers
_BRIEF = 120  # characters of a text that are kept, where the broker refuses a whole message

_encode = msgspec.json.Encoder().encode


class _ScoredRow(Struct, gc=False):
    time: datetime | None
    score: float  # NaN is written as null
    anomaly: int


class MqttSink(Sink):
    def __init__(self, context: Context, _address: str) -> None:
        super().__init__(context.state.outbox, "incidents")
        self._link, self._topics = context.broker, context.topics
        self._epoch: object = None  # what was on its way before it changed is sent again
        self._sent_up_to: dict[str, int] = {}
        self._unconfirmed: dict[int, int] = {}  # from MQTT's message id to the outbox's
        self._withdrawn: set[str] = set()
        self._goodbye: int | None = None
        self._behind_until = 0.0

    @property
    def is_behind(self) -> bool:
        return time.monotonic() < self._behind_until

    @property
    def is_busy(self) -> bool:
        return self._link.is_up and bool(self._unconfirmed or self._goodbye)

    def poll(self, now: int) -> None:
        self.connections = self._link.connections

    def scores(self, asset: str, scores: Scores, *, reliably: bool) -> None:
        times = [None] * len(scores) if scores.times is None else map(to_datetime, scores.times)
        topic = self._topics.score(asset)
        for row in map(_ScoredRow, times, scores.score.tolist(), map(int, scores.anomaly)):
            if reliably:
                self.outbox.put(SCORES, asset, _encode(row))
            elif self._link.publish(topic, _encode(row), 0) is None:
                self.outbox.dropped[asset] += 1

    def stop(self) -> None:
        self._goodbye = self._link.announce("down")

    def health(self, health: AgentHealth) -> None:
        first = next(iter(health.assets), None)
        self._link.probe_on(self._topics.state(first.asset) if first else None)
        if self._link.take_refused() & self._unconfirmed.keys():
            self._epoch = None  # here, so that it is tried again only every few seconds
        while self._withdrawn and self._link.is_up:
            self._link.publish(self._topics.state(self._withdrawn.pop()), b"", 1, retain=True)
        for state in health.assets:
            # On MQTT an asset's state is all that there is, so it carries the agent's trouble too.
            told = replace(state, problems=health.problems + state.problems)
            topic, payload = self._topics.state(state.asset), _encode(told)
            if not self._link.fits(topic, payload):
                payload = _brief_state(told)
            if not self._link.fits(topic, payload):
                continue
            is_probe = topic == self._link.echo.probe_topic
            if self._link.publish(topic, payload, int(is_probe), retain=True) and is_probe:
                self._link.echo.sent_probe(payload, time.monotonic())

    def withdraw(self, asset: str) -> None:
        self._withdrawn.add(asset)
        self._link.echo.forget(self._topics.incident(asset))

    def deliver(self) -> None:
        """Send what the outbox has committed, incidents first."""
        if self._epoch != (epoch := (self._link.connections, self.outbox.rewinds)):
            self._epoch, self._sent_up_to, self._unconfirmed = epoch, {self.queue: 0, SCORES: 0}, {}
            self.outbox.look_again()
        if delivered := self._link.take_delivered():
            if self._goodbye in delivered:
                self._goodbye = None
            confirmed = self._unconfirmed.keys() & delivered
            self.outbox.remove([self._unconfirmed.pop(mid) for mid in confirmed])
        if self._link.is_up:
            self._send(self.queue, 2 * _ON_THEIR_WAY)  # scores cannot take all the room
            self._send(SCORES, _ON_THEIR_WAY)

    def _send(self, queue: str, room: int) -> None:
        waiting = self.outbox.peek(queue, self._sent_up_to[queue], room - len(self._unconfirmed))
        for id_, asset, payload in waiting:
            if queue == SCORES:
                mid = self._link.publish(self._topics.score(asset), payload, 1)
            else:
                topic = self._topics.incident(asset)
                if not self._link.fits(topic, payload):
                    payload = _brief_incident(msgspec.json.decode(payload, type=Incident))
                if not self._link.fits(topic, payload):  # it waits for the next connection
                    self._sent_up_to[queue] = id_
                    continue
                mid = self._link.publish_incident(topic, payload)
            if mid:
                self._unconfirmed[mid] = self._sent_up_to[queue] = id_
        if waiting and len(self._unconfirmed) >= room:
            self._behind_until = time.monotonic() + _BEHIND_SECONDS


def _brief_state(state: AssetState) -> bytes:
    problems = tuple(problem[:_BRIEF] for problem in state.problems[:1])
    return _encode(replace(state, problems=problems, reasons={}))


def _brief_incident(incident: Incident) -> bytes:
    return _encode(replace(incident, summary=incident.summary[:_BRIEF], signals=(), traffic=None))
