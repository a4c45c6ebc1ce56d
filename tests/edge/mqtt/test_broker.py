"""What a broker may do within the specification."""

import socket
import ssl
import subprocess
import threading

import pytest

from tests.support.mosquitto import Mosquitto
from tests.support.waiting import eventually, program
from wheeltap_edge.mqtt.broker import BrokerOptions, connected
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError


def test_no_more_is_in_flight_than_the_brokers_receive_maximum():
    received = bytearray()

    def accept_ten_and_acknowledge_none(listener):
        with listener.accept()[0] as link:
            link.recv(1000)
            link.sendall(
                bytes([0x20, 9, 0, 0, 6, 0x21, 0, 10, 0x13, 0, 5])
            )  # and a keep-alive of 5 s
            while part := link.recv(1000):
                received.extend(part)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_ten_and_acknowledge_none, args=[listener]).start()
        url = f"mqtt://127.0.0.1:{listener.getsockname()[1]}"
        with connected(BrokerOptions(url, version="5")) as client:
            for _ in range(30):
                client.publish("plant/pump", "reliable", qos=1)
            client.publish("plant/pump", "the last", qos=0)
            eventually(lambda: b"the last" in received)
    assert (received.count(b"reliable"), client.keepalive) == (10, 5)


def test_a_ca_made_as_mosquittos_manual_says_is_trusted(tmp_path, monkeypatch):
    def as_strict_as_python_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for command in (
        f"req -new -x509 -extensions v3_ca {key} -keyout ca.key -out ca.crt -subj /CN=plant",
        f"req -new {key} -keyout broker.key -out broker.csr -subj /CN=localhost",
        "x509 -req -in broker.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out broker.crt",
    ):
        subprocess.run([program("openssl"), *command.split()], cwd=tmp_path, check=True)
    monkeypatch.setattr(ssl, "create_default_context", as_strict_as_python_3_13)
    settings = (
        f"allow_anonymous true\ncertfile {tmp_path}/broker.crt\nkeyfile {tmp_path}/broker.key"
    )
    with Mosquitto(tmp_path, settings) as broker:
        options = BrokerOptions(f"mqtts://localhost:{broker.port}", ca=tmp_path / "ca.crt")
        with connected(options) as client:
            assert client.is_connected()


@pytest.mark.parametrize("topic", ["$share/agents/plant/#", "$queue/plant/#"])
def test_a_shared_subscription_is_refused(topic):
    with pytest.raises(WheeltapError, match="shared subscription"):
        AssetConfig(name="pump", topics=(topic,)).check()
