"""What was heard on each topic, read with the decoders that an agent would use."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from paho.mqtt.client import MQTTMessage

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.flows import is_flow_log
from wheeltap_edge.formats.signals import SignalDecoder
from wheeltap_edge.formats.sparkplug import is_sparkplug
from wheeltap_edge.mqtt.broker import BrokerOptions, connected
from wheeltap_edge.readings import Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.times import wall_time
from wheeltap_proto.topics import Topics

FLOW_LOG = "flow log"
MAX_TOPICS = 10_000

_READ_MESSAGES = 20  # of each topic; the rest are only counted


@dataclass
class Heard:
    """One topic."""

    messages: int = 0  # new ones, not retained
    shape: str | None = None
    signals: dict[str, None] = field(default_factory=dict)  # that had a number, in order
    reasons: Counter[str] = field(default_factory=Counter)


class Survey:
    def __init__(self) -> None:
        self.topics: dict[str, Heard] = {}
        self.unlisted = 0  # messages on topics past the limit
        self._decoders: dict[str, SignalDecoder] = {}

    def add(self, message: Message) -> None:
        topic = message.topic
        if Topics().is_ours(topic):
            return
        if topic not in self.topics and len(self.topics) >= MAX_TOPICS:
            self.unlisted += 1
            return
        heard = self.topics.setdefault(topic, Heard())
        heard.messages += not message.retained
        if heard.messages > _READ_MESSAGES:
            return
        if is_flow_log(message.payload):
            heard.shape = FLOW_LOG
            return
        decoder = self._decoder(topic)
        # A retained message is no reading, but it shows what a quiet topic carries.
        decoded = decoder.decode([Message(topic, message.payload, message.received)])
        heard.shape = decoder.shape_of(topic)
        heard.reasons += decoded.rejected
        if isinstance(samples := decoded.readings, Samples):
            columns = zip(samples.names, samples.values.T, strict=True)
            heard.signals |= {name: None for name, values in columns if np.isfinite(values).any()}

    def _decoder(self, topic: str) -> SignalDecoder:
        """A Sparkplug device's topics share one, since its births explain its data."""
        levels = topic.split("/")
        key = "/".join([*levels[:2], "+", *levels[3:]]) if is_sparkplug(topic) else topic
        if key not in self._decoders:
            self._decoders[key] = SignalDecoder(AssetConfig(name="survey", topics=(key,)))
        return self._decoders[key]


def listen(mqtt: BrokerOptions, topic: str, seconds: float) -> Survey:
    AssetConfig(name="discover", topics=(topic,)).check()
    survey = Survey()

    def on_message(_client: object, _data: object, message: MQTTMessage) -> None:
        with suppress(UnicodeDecodeError):  # a topic that the broker should not have passed on
            survey.add(Message(message.topic, bytes(message.payload), wall_time(), message.retain))

    with connected(mqtt) as client:
        client.on_message = on_message
        client.subscribe(topic)
        time.sleep(seconds)
    return survey
