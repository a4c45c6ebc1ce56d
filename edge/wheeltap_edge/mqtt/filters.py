"""MQTT topic filters."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Generic, TypeVar

from paho.mqtt.matcher import MQTTMatcher

from wheeltap_edge.formats.decoder import Message
from wheeltap_proto.times import SECOND

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_COPIES_WITHIN = SECOND // 4


class FilterIndex(Generic[T]):
    """Values, found by the topics that their filters match."""

    def __init__(self) -> None:
        self._values: dict[str, list[T]] = {}
        self._matcher: Any = MQTTMatcher()  # type: ignore[no-untyped-call]

    def add(self, topic_filter: str, value: T) -> None:
        self._matcher[topic_filter] = self._values.setdefault(topic_filter, [])
        self._values[topic_filter].append(value)

    def matching(self, topic: str) -> list[T]:
        return [value for values in self._matcher.iter_match(topic) for value in values]


class Copies:
    """Where filters overlap, as a/b/# and a/+/c do, a broker may send a copy for each at once."""

    def __init__(self, filters: Iterable[str]) -> None:
        index = FilterIndex[str]()
        for each in filters:
            index.add(each, each)
        self._most = lru_cache(1 << 14)(lambda topic: len(index.matching(topic)) - 1)
        self._last = Message("", b"", 0)
        self._to_come = 0

    def sift(self, topic: str, run: list[M]) -> list[M]:
        """A run of messages on one topic, without the copies."""
        if (most := self._most(topic)) < 1:
            return run
        originals = []
        for message in run:
            if self._to_come and self._is_like_last(message):
                self._to_come -= 1
            else:
                self._last, self._to_come = message, most
                originals.append(message)
        return originals

    def _is_like_last(self, message: Message) -> bool:
        is_same = (self._last.topic, self._last.payload) == (message.topic, message.payload)
        return is_same and message.received - self._last.received < _COPIES_WITHIN


def widest(filters: set[str]) -> set[str]:
    """The filters that no other covers: a broker may send a message once for each filter."""
    index = FilterIndex[str]()
    for each in filters:
        index.add(each, each)
    return {each for each in filters if not any(_is_wider(o, each) for o in index.matching(each))}


def _is_wider(other: str, matched: str) -> bool:
    # `other` matches `matched` read as a topic, where a + would also match a #.
    if matched.endswith("#"):
        return other.endswith("#") and other.count("/") <= matched.count("/") and other != matched
    return other != matched
