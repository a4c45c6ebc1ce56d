"""paho's client, made to read and acknowledge many messages at a time.

paho asks the system for each byte of a header, builds a lock and more for each message, and writes
each acknowledgement by itself. It has no public hook for any of that, so this class overrides
its private methods, and pyproject.toml holds paho to the releases that it was tested with.
"""

import io
from collections.abc import Iterable
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.properties import VariableByteIntegers

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.mqtt.broker import BoundedClient

# What is not read stays with the broker, so these bound the agent's memory under any load.
_BATCH_MESSAGES = 1000
_BATCH_BYTES = 4 << 20
_READ_AHEAD = 1 << 16  # memory for more would be asked of the system anew each time
_RETAIN, _DUP = 1, 8  # flags of a PUBLISH packet
_MORE = 128  # in a byte of a packet's length: another follows, which counts this many times
_PUBACK = bytes([mqtt.PUBACK, 2])  # and then the message's id, in that many bytes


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
        self._room = 0  # bytes that this batch may still take from the socket
        self._is_dry = True

    @property
    def has_more(self) -> bool:
        """Whether input may be waiting that the socket does not show. TLS reads ahead too."""
        return not self._is_dry or bool(getattr(self.socket(), "pending", int)())

    def read(self, inbox: list[Arrival]) -> None:
        """Add up to one batch of messages to the inbox. Other packets go to their callbacks."""
        self._inbox, self._room, self._is_dry = inbox, _BATCH_BYTES, False
        while len(inbox) < _BATCH_MESSAGES and self._room > 0 and not self._is_dry:
            if self.loop_read():  # the connection has ended
                break
            if not self._in_packet["command"]:  # or paho is in the middle of a packet
                self._take_short_messages()

    def acknowledge(self, messages: Iterable[Arrival]) -> None:
        packets = b"".join([_PUBACK + message.id.to_bytes(2) for message in messages])
        self._packet_queue(mqtt.PUBACK, packets, mid=0, qos=1)

    def _sock_recv(self, bufsize: int) -> bytes:
        return self._unread.read(bufsize) or self._read_ahead(bufsize)

    def _read_ahead(self, bufsize: int) -> bytes:
        self._is_dry = True  # which stands if there is nothing, as that is raised
        content = super()._sock_recv(max(bufsize, _READ_AHEAD))
        self._unread, self._is_dry = io.BytesIO(content), False
        self._room -= len(content)
        return self._unread.read(bufsize)

    def _take_short_messages(self) -> None:
        """Those that were read ahead whole, up to the first packet of any other kind.

        paho takes three times as long over each, and is left with the rest.
        """
        content, at, inbox = self._unread.getvalue(), self._unread.tell(), self._inbox
        while at + 3 < len(content) and len(inbox) < _BATCH_MESSAGES:
            flags, length, start = content[at], content[at + 1], at + 2
            if length & _MORE:
                length, start = length - _MORE + _MORE * content[start], start + 1
            end = start + length
            if flags & 0xF0 != mqtt.PUBLISH or content[start - 1] & _MORE or end > len(content):
                break
            inbox.append(self._arrival(flags, content[start:end]))
            at = end
        self._unread.seek(at)

    def _handle_publish(self) -> MQTTErrorCode:
        flags, packet = self._in_packet["command"], self._in_packet["packet"]
        self._inbox.append(self._arrival(flags, bytes(packet)))
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _arrival(self, flags: int, packet: bytes) -> Arrival:
        """The agent subscribes at QoS 1, so no message needs the handshake of QoS 2."""
        qos, end = flags >> 1 & 3, 2 + (packet[0] << 8 | packet[1])
        topic, mid = packet[2:end].decode(errors="replace"), 0
        if qos:
            mid, end = packet[end] << 8 | packet[end + 1], end + 2
        if self._protocol == mqtt.MQTTv5:  # its properties come first; none is used, or parsed
            end += sum(VariableByteIntegers.decode(packet[end : end + 4]))  # type: ignore[no-untyped-call]
        return Arrival(topic, packet[end:], 0, bool(flags & _RETAIN), mid, qos, bool(flags & _DUP))
