"""Recognising a QoS 1 message that the broker sends again because its acknowledgement was lost."""

import zlib
from array import array
from collections.abc import Sequence

from wheeltap_edge.mqtt.client import Arrival
from wheeltap_edge.state.history import AGENT, History

# A broker may have any of the 65,535 message ids unacknowledged, so each id has a receipt.
# Brokers count them up, so a batch changes only a page or two.
_IDS_A_PAGE = 256


class Receipts:
    def __init__(self, history: History) -> None:
        self._history = history
        self._pages: dict[int, array[int]] = {}

    def sift(self, messages: Sequence[Arrival]) -> list[Arrival]:
        """The messages that were not taken before. Their receipts join the next commit."""
        fresh, changed = [], set()
        for message in messages:
            if message.qos:
                number, slot = divmod(message.id, _IDS_A_PAGE)
                page = self._pages.get(number) or self._load(number)
                receipt = zlib.crc32(message.topic.encode() + message.payload) or 1  # 0 means none
                if message.is_repeat and page[slot] == receipt:
                    continue
                page[slot] = receipt
                changed.add(number)
            fresh.append(message)
        for number in changed:
            self._history.save(AGENT, f"receipts {number}", self._pages[number].tobytes())
        return fresh

    def _load(self, number: int) -> "array[int]":
        stored = self._history.load(AGENT, f"receipts {number}")
        self._pages[number] = array("I", stored or [0] * _IDS_A_PAGE)
        return self._pages[number]
