"""An MQTT publisher that is far cheaper than paho, so that the load is not what is measured."""

import socket
import threading
import time
from contextlib import suppress

_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"


def packets(messages, qos=0):
    """MQTT 3.1.1 PUBLISH packets of (topic, payload) pairs."""
    for number, (topic, payload) in enumerate(messages):
        name, packet_id = topic.encode(), (number % 65535 + 1).to_bytes(2) * qos
        body = len(name).to_bytes(2) + name + packet_id + payload
        length, left = bytearray(), len(body)
        while left > 127:
            length.append(left & 127 | 128)
            left >>= 7
        yield bytes([0x30 | qos << 1, *length, left]) + body


class Firehose:
    def __init__(self, port):
        self._link = socket.create_connection(("127.0.0.1", port))
        self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link.sendall(_CONNECT)
        threading.Thread(target=self._discard_answers, daemon=True).start()

    def send(self, some_packets):
        self._link.sendall(b"".join(some_packets))

    def send_paced(self, all_packets, rate, burst=1):
        """Returns the time at which each burst left."""
        started, departures = time.monotonic(), []
        for first in range(0, len(all_packets), burst):
            time.sleep(max(0, started + first / rate - time.monotonic()))
            departures.append(time.monotonic())
            self.send(all_packets[first : first + burst])
        return departures

    def _discard_answers(self):
        with suppress(OSError):
            while self._link.recv(1 << 16):
                time.sleep(0.05)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._link.shutdown(socket.SHUT_RDWR)
        self._link.close()
