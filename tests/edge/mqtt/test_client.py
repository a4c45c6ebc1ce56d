"""The agent's client, against a broker that the test plays."""

import random
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.firehose import packets
from wheeltap_edge.mqtt.broker import BrokerOptions, dial
from wheeltap_edge.mqtt.client import BatchClient

CONNACK = {"3.1.1": bytes([0x20, 2, 0, 0]), "5": bytes([0x20, 3, 0, 0, 0])}
PINGRESP = bytes([0xD0, 0])


@contextmanager
def client_and_broker(version="3.1.1"):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"mqtt://127.0.0.1:{listener.getsockname()[1]}"
        client = dial(BrokerOptions(url, version=version), BatchClient, session="test")
        with listener.accept()[0] as broker:
            broker.recv(1000)
            broker.sendall(CONNACK[version])
            yield client, broker
            client.disconnect()


def read(client):
    inbox = []
    if not client.has_more:
        assert select.select([client.socket()], [], [], 10)[0]
    client.read(inbox)
    return inbox


@pytest.mark.parametrize("cut", [1, 2, 3, 9, 150, 210])
def test_messages_are_whole_wherever_the_stream_is_cut(cut):
    sent = [("plant/ä", b"x" * 200), ("plant/b", b"")]
    first, second = packets(sent, qos=1)
    stream = first + PINGRESP + second
    with client_and_broker() as (client, broker):
        broker.sendall(stream[:cut])
        inbox = read(client)
        broker.sendall(stream[cut:])
        while len(inbox) < len(sent):
            inbox += read(client)
    assert [(m.topic, m.payload) for m in inbox] == sent
    assert [(m.id, m.qos) for m in inbox] == [(1, 1), (2, 1)]


@pytest.mark.parametrize("qos", [0, 1])
def test_messages_of_every_length_are_whole_among_other_packets(qos):
    """A packet's length takes another byte at 128, and again at 16,384."""
    chance = random.Random(qos)
    sizes = [0, *range(118, 132), *range(16_376, 16_386), 70_000] * 2
    sent = [("t", chance.randbytes(size)) for size in chance.sample(sizes, len(sizes))]
    stream = b"".join(each + PINGRESP * (chance.random() < 0.2) for each in packets(sent, qos))
    with client_and_broker() as (client, broker), ThreadPoolExecutor(1) as sender:
        sender.submit(broker.sendall, stream)
        inbox = []
        while len(inbox) < len(sent):
            inbox += read(client)
    assert [(m.topic, m.payload) for m in inbox] == sent


@pytest.mark.parametrize("version", CONNACK)
def test_short_messages_keep_their_order_and_ids_wherever_the_reading_ahead_ends(version):
    """The payloads look like packets themselves."""
    payloads = [(b"\x30\x04\0\1tx" * 30)[:size] for size in (0, 6, 130, 1)]
    properties = b"\2\1\1" * (version == "5")
    stream = b"".join(packets([("t", properties + each) for each in payloads], qos=1))
    with client_and_broker(version) as (client, broker):
        broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for cut in range(1, len(stream)):
            broker.sendall(stream[:cut])
            inbox = read(client)
            broker.sendall(stream[cut:])
            while len(inbox) < len(payloads):
                inbox += read(client)
            assert [(m.id, m.payload) for m in inbox] == list(enumerate(payloads, 1))


def test_a_message_keeps_its_flags_and_an_id_of_two_bytes():
    with client_and_broker() as (client, broker):
        broker.sendall(b"\x3a\x06\0\1t\xfe\x01a" + b"\x31\x04\0\1tb")
        inbox = []
        while len(inbox) < 2:
            inbox += read(client)
    assert [(m.payload, m.id, m.qos, m.is_repeat, m.retained) for m in inbox] == [
        (b"a", 0xFE01, 1, True, False),
        (b"b", 0, 0, False, True),
    ]


def test_what_was_read_ahead_of_a_full_batch_is_not_forgotten():
    with client_and_broker() as (client, broker):
        broker.sendall(b"".join(packets(("t", b"%d" % number) for number in range(1500))))
        batches = []
        while sum(map(len, batches)) < 1500:
            batches.append(read(client))
    assert max(map(len, batches)) == 1000
    assert [int(m.payload) for batch in batches for m in batch] == list(range(1500))


def test_the_properties_of_mqtt_5_are_no_part_of_the_payload():
    content_type = bytes([0x03, 0, 197]) + b"t" * 197
    with client_and_broker("5") as (client, broker):
        broker.sendall(
            b"".join(packets([("t", b"\0{}"), ("t", b"\xc8\x01" + content_type + b"1")]))
        )
        inbox = []
        while len(inbox) < 2:
            inbox += read(client)
    assert [m.payload for m in inbox] == [b"{}", b"1"]


def test_nothing_is_acknowledged_until_it_is_asked_for_and_then_all_at_once():
    with client_and_broker() as (client, broker):
        broker.sendall(b"".join(packets([("t", b"1")] * 3, qos=1)))
        inbox = []
        while len(inbox) < 3:
            inbox += read(client)
        assert not select.select([broker], [], [], 0)[0]
        client.acknowledge(inbox)
        assert broker.recv(1000) == bytes([0x40, 2, 0, 1, 0x40, 2, 0, 2, 0x40, 2, 0, 3])
