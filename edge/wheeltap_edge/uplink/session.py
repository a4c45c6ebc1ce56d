"""What waits to go to the server on one stream."""

from collections.abc import Iterator
from queue import SimpleQueue
from threading import Lock

from wheeltap_proto.v1.fleet_pb2 import FromAgent


class Session:
    """New health takes the place of health that still waits, so a slow link costs no memory."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[FromAgent | None] = SimpleQueue()
        self._waiting_health: FromAgent | None = None
        self._lock = Lock()

    def put(self, message: FromAgent) -> None:
        with self._lock:
            if message.HasField("health_json"):
                if self._waiting_health is not None:
                    self._waiting_health.health_json = message.health_json
                    return
                self._waiting_health = message
            self._queue.put(message)

    def close(self) -> None:
        self._queue.put(None)

    def __iter__(self) -> Iterator[FromAgent]:
        while (message := self._queue.get()) is not None:
            with self._lock:
                if message is self._waiting_health:
                    self._waiting_health = None
            yield message
