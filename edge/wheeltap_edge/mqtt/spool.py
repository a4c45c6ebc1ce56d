"""Messages stored as they came, so that they can be acknowledged before they are scored."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from wheeltap_edge.mqtt.client import Arrival
from wheeltap_edge.state.folder import State


class Spool:
    def __init__(self, state: State) -> None:
        self._state = state
        self._left = [
            message
            for content in state.history.spooled()
            for message in msgspec.msgpack.decode(content, type=list[Arrival])
        ]
        self._messages: list[Arrival] = []
        self.size = 0  # in bytes

    def __len__(self) -> int:
        return len(self._messages)

    def add(self, messages: Sequence[Arrival]) -> None:
        """It commits them, so call it only between batches."""
        content = msgspec.msgpack.encode(messages)
        self._state.history.spool(content)
        self._state.database.commit()
        self._messages += messages
        self.size += len(content)

    def take(self, now: int) -> list[Arrival]:
        """They leave the disk with the next commit, which must hold their effects.

        Those that a killed agent left arrive now, as they would have from the broker.
        """
        messages = [replace(message, received=now) for message in self._left] + self._messages
        if messages:
            self._state.history.clear_spool()
            self._left, self._messages, self.size = [], [], 0
        return messages
