import json
import re
import socket
import ssl
import threading
from contextlib import contextmanager, suppress

import pytest
from msgspec.structs import replace

from tests.server.fleet.test_webhooks import _short_waits, deliver_until  # noqa: F401
from tests.support.certificates import Certificates
from tests.support.console import open_fleet
from tests.support.site import EVENT, HMI, OTHER_PLC, incidents_of, model_of, request
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.fleet.notifications.siem import cef
from wheeltap_server.fleet.notifications.syslog import Syslog
from wheeltap_server.fleet.settings import SyslogSettings

[WRITE] = incidents_of(model_of([request(EVENT)]), [request(EVENT, func="WRITE_SINGLE_COIL")])
RFC_5424 = re.compile(rb"(\d+) (<(\d+)>1 \d{4}-\S+Z \S+ wheeltap - traffic - (.*))", re.DOTALL)


@contextmanager
def receiver(tls=None, *, drops=0):
    """It gives its port and the messages so far, and drops the first connections unread."""
    messages = []

    def serve():
        for number in range(drops + 1):
            with suppress(OSError), listener.accept()[0] as connection:
                if number < drops:
                    connection.recv(1)
                    continue
                with tls.wrap_socket(connection, server_side=True) if tls else connection as stream:
                    messages.append(b"".join(iter(lambda: stream.recv(4096), b"")))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], messages


def content_of(frame):
    length, message, priority, content = RFC_5424.fullmatch(frame).groups()
    assert (int(length), int(priority)) == (len(message), 16 * 8 + 2)
    return content.decode()


def test_cef_arrives_once_though_the_receiver_drops_it_twice(tmp_path):
    with receiver(drops=2) as (port, messages):
        fleet = open_fleet(tmp_path, syslog=SyslogSettings((f"tcp://127.0.0.1:{port}",)))
        with fleet.store.transaction():
            fleet.incidents.record("gw", WRITE)
        deliver_until(fleet, lambda: messages)
    fleet.store.close()
    [content] = map(content_of, messages)
    assert re.match(r"CEF:0\|wheeltap\|wheeltap\|[^|]+\|write\|192[^|]+\|8\|externalId=", content)
    assert {f"src={HMI}", f"dst={OTHER_PLC}", "dpt=502", "cs3=T1692.001"} <= set(content.split())
    assert fleet.deliveries[0].outage.problem is None


def test_ecs_goes_over_mutual_tls_and_to_no_stranger(tmp_path):
    made, tls = Certificates(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*made.issue("siem", "127.0.0.1"))
    tls.load_verify_locations(made.ca)
    tls.verify_mode = ssl.CERT_REQUIRED
    sound = SyslogSettings((), "ecs", made.ca, *made.issue("wheeltap"))
    for unsound in (SyslogSettings(), SyslogSettings(ca=made.ca)):
        with (
            receiver(tls) as (port, messages),
            pytest.raises(OSError, match=r"(?i)certificate|reset|pipe"),
        ):
            Syslog(f"tls://127.0.0.1:{port}", unsound).send(WRITE)
        assert messages == []
    with receiver(tls) as (port, messages):
        Syslog(f"tls://127.0.0.1:{port}", sound).send(WRITE)
    event = json.loads(content_of(messages[0]))
    assert (event["source"], event["destination"]) == ({"ip": HMI}, {"ip": OTHER_PLC, "port": 502})
    assert event["event"]["id"] == WRITE.id
    assert event["threat"]["technique"] == {"id": ["T1692"], "subtechnique": {"id": ["T1692.001"]}}


def test_users_text_stays_text_in_cef():
    line = cef(replace(WRITE, summary="a|b\nCEF:0 src=1.1.1.1\\")).decode()
    assert r"|a\|b CEF:0 src=1.1.1.1\\|8|" in line
    assert r" msg=a|b CEF:0 src\=1.1.1.1\\ " in line


@pytest.mark.parametrize("url", ["udp://siem:514", "siem", "tcp://siem:port", "tls://"])
def test_a_bad_address_is_refused_with_an_example(url):
    with pytest.raises(WheeltapError, match="write it like tls://"):
        Syslog(url, SyslogSettings())
