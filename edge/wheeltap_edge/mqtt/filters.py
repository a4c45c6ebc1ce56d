"""MQTT topic filters."""

from typing import Any, Generic, TypeVar

from paho.mqtt.matcher import MQTTMatcher

T = TypeVar("T")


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
