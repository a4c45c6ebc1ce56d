"""Recognising a QoS 1 message that the broker sends again because its acknowledgement was lost."""

import zlib
from array import array
from collections.abc import Sequence

from paho.mqtt.client import MQTTMessage

_KEPT = 256  # besides the latest batch; brokers keep far fewer unacknowledged


class Receipts:
    def __init__(self, stored: bytes = b"") -> None:
        self._recent = array("Q", stored)

    def sift(self, messages: Sequence[MQTTMessage]) -> list[MQTTMessage]:
        """The messages that were not taken before."""
        del self._recent[:-_KEPT]
        fresh = []
        for message in messages:
            if message.qos:
                receipt = message.mid << 32 | zlib.crc32(message.payload)
                if message.dup and receipt in self._recent:
                    continue
                self._recent.append(receipt)
            fresh.append(message)
        return fresh

    def to_bytes(self) -> bytes:
        return self._recent.tobytes()
