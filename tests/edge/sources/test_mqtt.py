"""A broker's windows of QoS 1 messages are gathered into one batch, and none is lost to a kill."""

import socket
import threading
import time
from contextlib import closing
from shutil import copytree
from unittest.mock import Mock

import pytest

from wheeltap_edge.context import Context
from wheeltap_edge.link import Wait
from wheeltap_edge.mqtt.client import Arrival
from wheeltap_edge.sources.mqtt import MqttSource
from wheeltap_edge.state.folder import State

WINDOW = 20


class Broker:
    """It sends the next window once the last has been acknowledged."""

    connections, wait, echo = 0, Wait(0), Mock()

    def __init__(self, numbers, on_acknowledgement=lambda: None, *, again=False):
        self._queued = [
            Arrival("t", b"%d" % n, 0, id=n + 1, qos=1, is_repeat=again) for n in numbers
        ]
        self._on_acknowledgement, self.unacknowledged = on_acknowledgement, []
        self.receive()

    def receive(self):
        self.inbox = self.unacknowledged = [] if self.unacknowledged else self._queued[:WINDOW]

    def acknowledge(self):
        self._on_acknowledgement()
        self._queued, self.unacknowledged = self._queued[len(self.unacknowledged) :], []

    def without_copies(self, topic, run):
        return run


class DistantBroker(Broker):
    """Each window takes 20 ms to come."""

    def __init__(self, numbers, near, far):
        self._near, self._far, self.wait = near, far, Wait(readers=[near])
        near.setblocking(False)
        far.send(b".")
        super().__init__(numbers)

    def receive(self):
        try:
            self._near.recv(1)
            super().receive()
        except BlockingIOError:
            self.inbox = []

    def acknowledge(self):
        super().acknowledge()
        threading.Timer(0.02, self._far.send, [b"."]).start()


def source_of(state, broker):
    return MqttSource(Context("gw", state, Mock(route=lambda *_: ["pump"]), broker, topics=None))


def gathered(source, seconds=0):
    source.gather(until=time.monotonic() + seconds)
    return source.read(7)


def numbers(batches):
    return [int(message.payload) for batch in batches for message in batch.messages]


@pytest.mark.parametrize(("queued", "is_awaited"), [(5, False), (65, False), (60, True)])
def test_full_windows_make_one_batch(tmp_path, queued, is_awaited):
    with closing(State(tmp_path, 1 << 20, now=0)) as state:
        source = source_of(state, Broker(range(queued)))
        [batch] = gathered(source)
        state.database.commit()
        assert (numbers([batch]), batch.needs_acknowledging) == (list(range(queued)), True)
        assert {message.received for message in batch.messages} == {7}
        assert (source.is_awaited, state.history.spooled()) == (is_awaited, [])


def test_a_long_backlog_is_taken_in_bounded_batches(tmp_path):
    with closing(State(tmp_path, 1 << 20, now=0)) as state:
        source = source_of(state, Broker(range(5000)))
        assert (len(numbers(gathered(source))), source.is_awaited) == (1000, True)


def test_windows_with_pauses_between_them_gather_until_the_batch_is_due(tmp_path):
    near, far = socket.socketpair()
    with closing(State(tmp_path, 1 << 20, now=0)) as state, near, far:
        source = source_of(state, DistantBroker(range(65), near, far))
        assert numbers(gathered(source, seconds=60)) == list(range(65))


def test_a_kill_at_any_acknowledgement_loses_and_doubles_nothing(tmp_path):
    kills = []

    def keep_what_a_kill_would_leave():
        kills.append(copytree(tmp_path / "gw", tmp_path / f"kill-{len(kills)}"))

    with closing(State(tmp_path / "gw", 1 << 20, now=0)) as state:
        gathered(source_of(state, Broker(range(65), keep_what_a_kill_would_leave)))
    assert len(kills) == 3
    for windows, folder in enumerate(kills):
        with closing(State(folder, 1 << 20, now=0)) as state:
            broker = Broker(range(windows * WINDOW, (windows + 1) * WINDOW), again=True)
            broker.inbox = broker.unacknowledged = []  # it has yet to connect
            source = source_of(state, broker)
            left = source.read(9)
            broker.receive()
            assert numbers(left) == list(range((windows + 1) * WINDOW))
            assert numbers(source.read(9)) == []
