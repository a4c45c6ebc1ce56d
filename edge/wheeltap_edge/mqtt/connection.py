"""The agent's connection to its broker, driven from the agent's own loop."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from paho.mqtt.reasoncodes import ReasonCode

from wheeltap_edge.backoff import Backoff
from wheeltap_edge.link import POLL_SECONDS, Link, Wait
from wheeltap_edge.mqtt.broker import BrokerOptions, dial, heed_limits, no_answer, refusal
from wheeltap_edge.mqtt.client import Arrival, BatchClient
from wheeltap_edge.mqtt.echo import Echo
from wheeltap_edge.mqtt.packet_limit import PacketLimit
from wheeltap_edge.mqtt.session import Session
from wheeltap_edge.mqtt.subscriptions import Subscriptions
from wheeltap_proto.errors import WheeltapError

_UNSENT_MESSAGES = 20_000
_REFUSAL_SHOWN_SECONDS = 15  # longer than the sink waits before it tries again


class MqttConnection(Link):
    """Each connection has a client of its own, so nothing of a lost one is acknowledged later."""

    def __init__(
        self,
        broker: BrokerOptions,
        session: Session,
        subscriptions: Subscriptions,
        status_topic: str,
    ) -> None:
        self._broker = broker
        self._session = session
        self._subscriptions = subscriptions
        self._status_topic = status_topic
        self._dialler = ThreadPoolExecutor(1, "dial")  # dialling blocks, and scoring must not
        self._dialling: Future[BatchClient] | None = None
        self._next_dial = 0.0
        self._backoff = Backoff()
        self._client: BatchClient | None = None
        self.failure: str | None = None
        self.inbox: list[Arrival] = []  # what the last poll brought
        self.unacknowledged: list[Arrival] = []
        self._delivered: list[int] = []
        self._refused: set[int] = set()
        self._refusal = "", 0.0  # the latest, and until when it is shown
        self._unsent = 0
        self._filters: set[str] = set()
        self.echo = Echo()
        self._limit = PacketLimit()
        self._up_since = 0.0
        self.is_up = False
        self.has_kept_session = False
        self.connections = 0

    @property
    def problems(self) -> list[str]:
        why, shown_until = self._refusal
        refused = [why] if time.monotonic() < shown_until else []
        own = [self.failure] if self.failure else self._subscriptions.problems + refused
        return own + self._limit.problems + self.echo.problems(time.monotonic())

    @property
    def wait(self) -> Wait:
        if not (self._client and (socket := self._client.socket())):
            return Wait(POLL_SECONDS) if self._dialling else Wait()
        if self._client.has_more:
            return Wait(0)
        return Wait(readers=[socket], writers=[socket] * self._has_unsent)

    @property
    def _has_unsent(self) -> bool:
        return self._client is not None and self._client.want_write()

    def subscribe_to(self, filters: set[str]) -> None:
        self._filters = filters
        self._subscriptions.change(filters, self.echo.topics, self._client if self.is_up else None)

    def without_copies(self, topic: str, run: list[Arrival]) -> list[Arrival]:
        return self._subscriptions.copies.sift(topic, run)

    def probe_on(self, topic: str | None) -> None:
        if topic != self.echo.probe_topic:
            self.echo.probe_topic = topic
            self.echo.start_over()
            self.subscribe_to(self._filters)

    def publish_incident(self, topic: str, payload: bytes) -> int | None:
        """As `publish`, and listen for it to come back."""
        if topic not in self.echo.incident_topics:
            self.echo.incident_topics.add(topic)
            self.subscribe_to(self._filters)
        self.echo.sent_incident(topic, time.monotonic())
        return self.publish(topic, payload, 1)

    def poll(self, now: int) -> None:
        self._maintain()
        self.receive()

    def receive(self) -> None:
        """Fill the inbox anew, with up to one batch."""
        self.inbox = []
        try:
            if self._client:
                self._client.read(self.inbox)
        except Exception as error:  # paho raises many kinds of error on what is not MQTT
            self._lose(f"{self._broker} does not speak MQTT ({error!r}): check the URL")
        self.unacknowledged = [message for message in self.inbox if message.qos]

    def acknowledge(self) -> None:
        if self._client and self.unacknowledged:
            self._client.acknowledge(self.unacknowledged)
        self.unacknowledged = []

    def fits(self, topic: str, payload: bytes) -> bool:
        return self._limit.allows(len(topic) + len(payload))

    def publish(self, topic: str, payload: bytes, qos: int, *, retain: bool = False) -> int | None:
        """The message's id, or None if the broker cannot take it now."""
        self._unsent = self._unsent + 1 if self._has_unsent else 0
        if not (self._client and self.is_up) or (qos == 0 and self._unsent > _UNSENT_MESSAGES):
            return None
        if (size := len(topic) + len(payload)) <= self._limit.taken:
            return self._client.publish(topic, payload, qos, retain).mid
        # Only an answer shows that a message of a new size fit.
        mid = self._client.publish(topic, payload, 1, retain).mid
        self._limit.sent(mid, size)
        return mid

    def take_delivered(self) -> list[int]:
        """The ids of the messages that have been handed over since the last call."""
        delivered, self._delivered = self._delivered, []
        return delivered

    def take_refused(self) -> set[int]:
        """The same for those that the broker turned down, which only MQTT 5 can say."""
        refused, self._refused = self._refused, set()
        return refused

    def announce(self, status: str) -> int | None:
        return self.publish(self._status_topic, status.encode(), 1, retain=True)

    def close(self) -> None:
        self._dialler.shutdown(wait=False)
        if self._client:
            self._client.on_disconnect = None
            self._client.disconnect()

    def _maintain(self) -> None:
        """Keep the connection alive, or work towards a new one."""
        if client := self._client:
            if client.want_write():
                client.loop_write()
            client.loop_misc()
        elif self._dialling is None and time.monotonic() >= self._next_dial:
            will = (self._status_topic, "down")
            self._dialling = self._dialler.submit(
                dial, self._broker, BatchClient, session=self._session.name, will=will
            )
        elif self._dialling and self._dialling.done():
            dialling, self._dialling = self._dialling, None
            try:
                self._adopt(dialling.result())
            except WheeltapError as error:
                self._lose(str(error))

    def _adopt(self, client: BatchClient) -> None:
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish
        self._client = client

    def _lose(self, why: str) -> None:
        self._client, self.is_up = None, False
        self.failure = f"{why}; trying again"
        self._next_dial = time.monotonic() + self._backoff.next_wait()

    def _on_connect(
        self, client: Any, _data: Any, flags: Any, code: ReasonCode, answer: Any
    ) -> None:
        if code.is_failure:
            self._lose(refusal(self._broker, code))
            return
        heed_limits(client, answer)
        self.is_up, self.failure = True, None
        self.connections += 1
        self.has_kept_session = flags.session_present
        self._up_since = time.monotonic()
        self.echo.start_over()
        self._backoff.reset()
        self._delivered.clear()
        self._refused.clear()
        self._subscriptions.renew(client)
        self.announce("up")

    def _on_disconnect(
        self, client: Any, _data: Any, _flags: Any, code: ReasonCode, _: Any
    ) -> None:
        if client is self._client and self.is_up:
            if not self._limit.hung_up():
                self._session.note_loss(time.monotonic() - self._up_since)
            self._lose(f"lost the broker {self._broker} ({code})")
        elif client is self._client:
            self._lose(no_answer(self._broker))

    def _on_publish(self, _client: Any, _data: Any, mid: int, code: ReasonCode, _: Any) -> None:
        self._limit.acknowledged(mid)
        if not code.is_failure:
            self._delivered.append(mid)
            return
        self._refused.add(mid)
        why = f"the broker refuses this agent's messages ({code}): let this user write its topics"
        self._refusal = why, time.monotonic() + _REFUSAL_SHOWN_SECONDS
