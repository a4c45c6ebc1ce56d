"""Messages stored as they came, so that they can be acknowledged before they are scored."""

from collections.abc import Sequence

import msgspec

from wheeltap_edge.mqtt.client import Arrival
from wheeltap_edge.state.folder import State

_MOST_MESSAGES, _MOST_BYTES = 1000, 1 << 20  # a larger batch would save no more


class Spool:
    def __init__(self, state: State) -> None:
        self._state = state
        self._messages = [  # those that a killed agent left
            message
            for content in state.history.spooled()
            for message in msgspec.msgpack.decode(content, type=list[Arrival])
        ]
        self._bytes = 0

    def has_room_for(self, messages: Sequence[Arrival]) -> bool:
        size = self._bytes + sum(len(message.payload) for message in messages)
        return len(self._messages) + len(messages) < _MOST_MESSAGES and size < _MOST_BYTES

    def add(self, messages: Sequence[Arrival]) -> None:
        """It commits them, so call it only between batches."""
        content = msgspec.msgpack.encode(messages)
        self._state.history.spool(content)
        self._state.database.commit()
        self._messages += messages
        self._bytes += len(content)

    def take(self) -> list[Arrival]:
        """They leave the disk with the next commit, which must hold their effects."""
        messages, self._messages, self._bytes = self._messages, [], 0
        if messages:
            self._state.history.clear_spool()
        return messages
