"""Listening for the agent's own messages, which show its lag and what the broker discards."""

from collections import deque
from collections.abc import Sequence

from wheeltap_edge.formats.decoder import Message

_REMEMBERED = 1000
_BEHIND_SECONDS = 5
_LOSS_SHOWN_SECONDS = 60
_UNHEARD_SECONDS = 15


class Echo:
    """A probe queues at the broker with the agent's input, and shares its fate.

    Under MQTT 3.1.1 an access list denies without a word, so silence here is the only sign of it.
    """

    def __init__(self) -> None:
        self.probe_topic: str | None = None
        self.incident_topics: set[str] = set()
        self._probes: deque[tuple[bytes, float]] = deque(maxlen=_REMEMBERED)
        self._incidents: dict[str, float] = {}  # when the oldest unheard one was sent, by topic
        self._discarded: set[str] = set()
        self._last_delay: float | None = None
        self._last_loss = -float("inf")

    @property
    def topics(self) -> set[str]:
        return self.incident_topics | {self.probe_topic} if self.probe_topic else set()

    def start_over(self) -> None:
        """What was on its way may have gone with a connection, or have another topic now."""
        self._probes.clear()
        self._incidents.clear()
        self._last_delay = None

    def sent_probe(self, payload: bytes, now: float) -> None:
        self._probes.append((payload, now))

    def sent_incident(self, topic: str, now: float) -> None:
        self._incidents.setdefault(topic, now)

    def forget(self, topic: str) -> None:
        self._incidents.pop(topic, None)
        self._discarded.discard(topic)

    def hear(self, topic: str, messages: Sequence[Message], now: float) -> None:
        if topic in self.incident_topics:
            self.forget(topic)
        for message in messages if topic == self.probe_topic else ():
            if any(message.payload == probe for probe, _ in self._probes):
                while (oldest := self._probes.popleft())[0] != message.payload:
                    self._last_loss = now
                self._last_delay = now - oldest[1]
                overtaken = oldest[1] - _BEHIND_SECONDS
                self._discarded |= {t for t, sent in self._incidents.items() if sent < overtaken}

    def lag(self, now: float) -> float:
        if self._last_delay is None:  # the broker may not let the agent read its own topics
            return 0.0
        return max(self._last_delay, now - self._probes[0][1] if self._probes else 0.0)

    def problems(self, now: float) -> list[str]:
        problems = []
        if self.lag(now) > _BEHIND_SECONDS:
            problems.append(
                "messages come faster than they are scored: move assets to another agent"
            )
        never_heard = self._last_delay is None and self._probes
        if never_heard and now - self._probes[0][1] > _UNHEARD_SECONDS:
            problems.append(
                "none of this agent's own messages has come back from the broker, so incidents "
                "may not reach subscribers: let this user read and write the agent's topics"
            )
        if self._discarded:
            problems.append(
                f"an incident on {min(self._discarded)} did not come back from the broker, so "
                "subscribers may have missed it: let this user read and write that topic"
            )
        if now - self._last_loss < _LOSS_SHOWN_SECONDS:
            problems.append("the broker is dropping messages for this agent: enlarge its queue")
        return problems
