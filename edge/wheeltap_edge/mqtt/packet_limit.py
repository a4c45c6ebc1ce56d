"""Learning the largest message that the broker takes, since it hangs up on a larger one."""

import time

_ALWAYS_TAKEN = 256  # bytes
_KEPT_SECONDS = 600  # since the limit may be raised, or the cause may have been another
_HANG_UPS = 3  # on end, each with a message of a new size on its way


class PacketLimit:
    """A size is that of topic and payload together. MQTT 3.1.1 has no way to state a limit."""

    def __init__(self) -> None:
        self.taken = _ALWAYS_TAKEN  # the largest so far
        self._refused, self._until = 0, 0.0
        self._on_trial: dict[int, int] = {}  # the larger ones on their way, by message id
        self._hang_ups = 0

    @property
    def problems(self) -> list[str]:
        if time.monotonic() >= self._until:
            return []
        return [
            "the broker refuses long messages, so they are shortened: raise its max_packet_size"
        ]

    def allows(self, size: int) -> bool:
        return size < self._refused or time.monotonic() >= self._until

    def sent(self, message_id: int, size: int) -> None:
        self._on_trial[message_id] = size

    def acknowledged(self, message_id: int) -> None:
        if size := self._on_trial.pop(message_id, 0):
            self.taken = max(self.taken, size)

    def hung_up(self) -> bool:
        """Say whether a message's size may have been the cause."""
        size, self._on_trial = max(self._on_trial.values(), default=0), {}
        self._hang_ups = self._hang_ups + 1 if size > self.taken else 0
        if self._hang_ups >= _HANG_UPS:
            self._refused, self._until = size, time.monotonic() + _KEPT_SECONDS
        return self._hang_ups > 0
