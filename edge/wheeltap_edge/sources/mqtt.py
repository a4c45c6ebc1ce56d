"""Messages from the broker, by the topics that assets subscribe to."""

import select
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from wheeltap_edge.context import Context
from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.link import Wait
from wheeltap_edge.mqtt.receipts import Receipts
from wheeltap_edge.mqtt.spool import Spool
from wheeltap_edge.sources.source import Batch, Input, Source
from wheeltap_proto.assets import PLACEHOLDER

_FULL_WINDOW = 10  # after this many QoS 1 messages, the broker may be waiting for us
_WINDOW_SECONDS = 0.0005  # in which a broker nearby sends the next
_SHORTEST_WAIT = 0.003  # seconds; a backlog has no longer gaps
_REQUEST_PAUSE_SECONDS = 60
_SESSION_LOST = "the broker kept no session for this agent: turn on its persistence"


class MqttSource(Source):
    def __init__(self, context: Context) -> None:
        self._broker, self._assets = context.broker, context.assets
        self._receipts = Receipts(context.state.history)
        self._spool = Spool(context.state)
        self._connections = 0
        self._next_request: dict[str, float] = {}  # by topic

    def assign(self, inputs: Sequence[Input]) -> None:
        self._broker.subscribe_to({each.address.replace(PLACEHOLDER, "+") for each in inputs})

    def gather(self, until: float) -> None:
        """A broker sends only a window of QoS 1 messages, often 20, until they are acknowledged.

        Scoring so few at a time is dear, so full windows are spooled to make way for the next.
        """
        broker = self._broker
        self.is_awaited = len(broker.unacknowledged) >= _FULL_WINDOW
        while self.is_awaited and self._spool.has_room_for(broker.inbox):
            self._spool.add(broker.inbox)
            broker.acknowledge()
            if not (self._poll_window() or (self._wait_for_more(until) and self._poll_window())):
                return  # the broker may be far away, so it may still be waiting
            self.is_awaited = len(broker.unacknowledged) >= _FULL_WINDOW

    def read(self, now: int) -> list[Batch]:
        spooled = self._spool.take()
        messages = spooled + self._broker.inbox
        for message in messages:  # the asset's clock knows an undated sample by this time
            message.received = now
        is_kept = bool(spooled or self._broker.unacknowledged)
        routed: defaultdict[str, list[Message]] = defaultdict(list)
        fresh = self._receipts.sift(messages) if is_kept else messages
        for topic, alike in groupby(fresh, attrgetter("topic")):
            if not (run := self._broker.without_copies(topic, list(alike))):
                continue
            for asset in self._assets.route(topic, now):
                routed[asset] += run
            self._broker.echo.hear(topic, run, time.monotonic())
        batches = [Batch(a, run, {}, is_kept, reply=self._request) for a, run in routed.items()]
        if self._connections == self._broker.connections:
            return batches
        self._connections = self._broker.connections
        loss = "" if self._broker.has_kept_session else _SESSION_LOST
        assets = [name for name, each in self._assets.pipelines.items() if each.config.topics]
        return [Batch(asset, (), loss=loss) for asset in assets] + batches

    def acknowledge(self) -> None:
        self._broker.acknowledge()

    @property
    def wait(self) -> Wait:
        return Wait()  # the connection has the socket

    @property
    def outage(self) -> str | None:
        return self._broker.failure

    @property
    def lag_seconds(self) -> float:
        return self._broker.echo.lag(time.monotonic())

    def _poll_window(self) -> bool:
        time.sleep(_WINDOW_SECONDS)  # or each of its messages would wake the agent
        self._broker.receive()
        return bool(self._broker.inbox)

    def _wait_for_more(self, until: float) -> bool:
        wait, seconds = self._broker.wait, max(until - time.monotonic(), _SHORTEST_WAIT)
        ready = select.select(wait.readers, wait.writers, [], min(wait.seconds, seconds))
        return any(ready)

    def _request(self, topic: str, payload: bytes) -> None:
        """Write to a topic of the plant's, which only an asset's configuration can allow.

        The pause is kept here, since many assets may ask one Sparkplug node for its births.
        """
        now = time.monotonic()
        if now >= self._next_request.get(topic, now) and self._broker.publish(topic, payload, 0):
            self._next_request[topic] = now + _REQUEST_PAUSE_SECONDS
