"""paho's client, made to read and acknowledge many messages at a time.

paho asks the system for each byte of a header, builds a lock and more for each message, and writes
each acknowledgement by itself. It has no public hook for any of that, so this class overrides
its private methods, and pyproject.toml holds paho to the releases that it was tested with.
"""

import io
from collections.abc import Iterable
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt._packet import decode_publish
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.properties import VariableByteIntegers

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.mqtt.broker import BoundedClient

# What is not read stays with the broker, so these bound the agent's memory under any load.
_BATCH_MESSAGES = 1000
_BATCH_BYTES = 4 << 20
_READ_AHEAD = 1 << 16  # memory for more would be asked of the system anew each time
_SUCCESS = MQTTErrorCode.MQTT_ERR_SUCCESS


class Arrival(Message, gc=False, array_like=True):
    id: int = 0
    qos: int = 0
    is_repeat: bool = False


class BatchClient(BoundedClient):
    """It reads ahead of its socket, so only `read` can drive it, and not paho's own loops."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._unread = io.BytesIO()
        self._inbox: list[Arrival] = []
        self._now = 0
        self._room = 0  # bytes that this batch may still take from the socket
        self._is_dry = True
        self._gathered: list[bytes] | None = None

    @property
    def has_more(self) -> bool:
        """Whether input may be waiting that the socket does not show. TLS reads ahead too."""
        return not self._is_dry or bool(getattr(self.socket(), "pending", int)())

    def read(self, inbox: list[Arrival], now: int) -> None:
        """Add up to one batch of messages to the inbox. Other packets go to their callbacks."""
        self._inbox, self._now, self._room, self._is_dry = inbox, now, _BATCH_BYTES, False
        while len(inbox) < _BATCH_MESSAGES and self._room > 0 and not self._is_dry:
            if self.loop_read():  # the connection has ended
                break

    def acknowledge(self, messages: Iterable[Arrival]) -> None:
        packets = self._gathered = []
        for message in messages:
            self.ack(message.id, message.qos)
        self._gathered = None
        if packets:
            self._packet_queue(mqtt.PUBACK, b"".join(packets), mid=0, qos=1)

    def _packet_queue(  # type: ignore[override]
        self, command: int, packet: bytes, mid: int, qos: int, info: Any = None
    ) -> MQTTErrorCode:
        if self._gathered is None:
            return super()._packet_queue(command, packet, mid, qos, info)
        self._gathered.append(packet)
        return _SUCCESS

    def _sock_recv(self, bufsize: int) -> bytes:
        return self._unread.read(bufsize) or self._read_ahead(bufsize)

    def _read_ahead(self, bufsize: int) -> bytes:
        self._is_dry = True  # which stands if there is nothing, as that is raised
        content = super()._sock_recv(max(bufsize, _READ_AHEAD))
        self._unread, self._is_dry = io.BytesIO(content), False
        self._room -= len(content)
        return self._unread.read(bufsize)

    def _handle_publish(self) -> MQTTErrorCode:
        """The agent subscribes at QoS 1, so no message needs the handshake of QoS 2."""
        packet = self._in_packet
        is_repeat, qos, is_retained, name, mid, _, payload = decode_publish(
            packet["command"], packet["packet"], mqtt.MQTTv311
        )
        if self._protocol == mqtt.MQTTv5:  # its properties come first; none is used, or parsed
            length, start = VariableByteIntegers.decode(payload)  # type: ignore[no-untyped-call]
            payload = payload[start + length :]
        try:
            topic = name.decode()
        except UnicodeDecodeError:  # the broker should not have passed it on
            topic = ""
        self._inbox.append(
            Arrival(topic, bytes(payload), self._now, is_retained, mid, qos, is_repeat)
        )
        return _SUCCESS
