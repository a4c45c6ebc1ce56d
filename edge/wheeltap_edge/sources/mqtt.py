"""Messages from the broker, by the topics that assets subscribe to."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from wheeltap_edge.context import Context
from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.link import Wait
from wheeltap_edge.mqtt.receipts import Receipts
from wheeltap_edge.sources.source import Batch, Input, Source
from wheeltap_proto.assets import PLACEHOLDER

_REQUEST_PAUSE_SECONDS = 60


class MqttSource(Source):
    def __init__(self, context: Context) -> None:
        self._broker, self._assets = context.broker, context.assets
        self._receipts = Receipts(context.state.history)
        self._next_request: dict[str, float] = {}  # by topic

    def assign(self, inputs: Sequence[Input]) -> None:
        self._broker.subscribe_to({each.address.replace(PLACEHOLDER, "+") for each in inputs})

    def read(self, now: int) -> list[Batch]:
        messages, is_kept = self._broker.inbox, bool(self._broker.unacknowledged)
        routed: defaultdict[str, list[Message]] = defaultdict(list)
        fresh = self._receipts.sift(messages) if is_kept else messages
        for topic, alike in groupby(fresh, attrgetter("topic")):
            run = list(alike)
            for asset in self._assets.route(topic, now):
                routed[asset] += run
            self._broker.echo.hear(topic, run, time.monotonic())
        return [Batch(asset, run, {}, is_kept, self._request) for asset, run in routed.items()]

    def acknowledge(self) -> None:
        self._broker.acknowledge()

    @property
    def wait(self) -> Wait:
        return Wait()  # the connection has the socket

    @property
    def is_down(self) -> bool:
        return self._broker.failure is not None

    @property
    def lag_seconds(self) -> float:
        return self._broker.echo.lag(time.monotonic())

    def _request(self, topic: str, payload: bytes) -> None:
        """Write to a topic of the plant's, which only an asset's configuration can allow.

        The pause is kept here, since many assets may ask one Sparkplug node for its births.
        """
        now = time.monotonic()
        if now >= self._next_request.get(topic, now) and self._broker.publish(topic, payload, 0):
            self._next_request[topic] = now + _REQUEST_PAUSE_SECONDS
