"""Measuring how far behind the agent is, by how long its own messages take to come back."""

from collections import deque
from collections.abc import Sequence

from wheeltap_edge.formats.decoder import Message

_REMEMBERED = 1000
_BEHIND_SECONDS = 5
_LOSS_SHOWN_SECONDS = 60
_UNHEARD_SECONDS = 15


class Echo:
    """A message of the agent's own queues at the broker with its input, and shares its fate."""

    def __init__(self, topic: str | None = None) -> None:
        self.topic = topic
        self._awaited: deque[tuple[bytes, float]] = deque(maxlen=_REMEMBERED)
        self._last_delay: float | None = None
        self._last_loss = -float("inf")

    def sent(self, payload: bytes, now: float) -> None:
        self._awaited.append((payload, now))

    def hear(self, topic: str, messages: Sequence[Message], now: float) -> None:
        for message in messages if topic == self.topic else ():
            if any(message.payload == awaited for awaited, _ in self._awaited):
                while (oldest := self._awaited.popleft())[0] != message.payload:
                    self._last_loss = now
                self._last_delay = now - oldest[1]

    def lag(self, now: float) -> float:
        if self._last_delay is None:  # the broker may not let the agent read its own topics
            return 0.0
        return max(self._last_delay, now - self._awaited[0][1] if self._awaited else 0.0)

    def problems(self, now: float) -> list[str]:
        problems = []
        if self.lag(now) > _BEHIND_SECONDS:
            problems.append(
                "messages come faster than they are scored: move assets to another agent"
            )
        # Mosquitto's access lists deny without a word, so this may be the only sign of it.
        never_heard = self._last_delay is None and self._awaited
        if never_heard and now - self._awaited[0][1] > _UNHEARD_SECONDS:
            problems.append(
                "none of this agent's own messages has come back from the broker, so incidents "
                "may not reach subscribers: let this user read and write the agent's topics"
            )
        if now - self._last_loss < _LOSS_SHOWN_SECONDS:
            problems.append("the broker is dropping messages for this agent: enlarge its queue")
        return problems
