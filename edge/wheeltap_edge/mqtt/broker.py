"""Reaching an MQTT broker: its URL, credentials and TLS."""

import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from wheeltap_edge.formats.limits import MAX_PAYLOAD_BYTES
from wheeltap_proto.address import Address
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.options import Option, read_secret

C = TypeVar("C", bound=mqtt.Client)

KEEPALIVE_SECONDS = 15  # a frozen link is noticed within twice this

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_ANSWER_SECONDS = 10
_LONGEST_READ = 1 << 20
_SESSION_SECONDS = 30 * 24 * 3600
_UNACKNOWLEDGED_MESSAGES = 250  # MQTT 5 lets the client choose; under 3.1.1 the broker does


def _password(path: str | None) -> str | None:
    return read_secret(path) or os.environ.get("WHEELTAP_BROKER_PASSWORD")


_URL = Option("mqtt://, mqtts://, ws:// or wss://.", "URL", flag="broker")
_PASSWORD = Option(
    "Holds the password; or WHEELTAP_BROKER_PASSWORD.",
    "PATH",
    flag="broker-password-file",
    parse=_password,
)


@dataclass(frozen=True)
class BrokerOptions:
    url: Annotated[str, _URL] = field(repr=False)  # it may hold a password
    username: Annotated[str | None, Option("User name at the broker.", flag="broker-user")] = None
    password: Annotated[str | None, _PASSWORD] = field(default=None, repr=False)
    ca: Annotated[Path | None, Option("The CA of its certificate.", flag="broker-ca")] = None
    certificate: Annotated[Path | None, Option("A client certificate.", flag="broker-cert")] = None
    key: Annotated[Path | None, Option("The client certificate's key.", flag="broker-key")] = None
    version: Annotated[Literal["3.1.1", "5"], Option("Of MQTT.", flag="mqtt-version")] = "3.1.1"

    def __post_init__(self) -> None:
        try:
            valid = self.parts.scheme in _PORTS and self.parts.hostname and self.port
        except ValueError:
            valid = False
        if not valid:
            raise WheeltapError(
                "the broker is not a URL: write it like mqtt://host:1883 (or mqtts, ws, wss)"
            )
        # Otherwise a part of the password would be taken for the host, dialled and logged.
        if self.url.count("@") > self.parts.netloc.count("@"):
            raise WheeltapError(
                "the broker's URL has /, ? or # in its password: use --broker-password-file"
            )
        if self.password and not self.login:
            raise WheeltapError(f"there is a password for {self} but no user: give --broker-user")
        if self.key and not self.certificate:
            raise WheeltapError("--broker-key needs its certificate: give --broker-cert")
        if (self.ca or self.certificate) and not self.is_secure:
            raise WheeltapError(f"certificates need TLS, and {self} has none: use mqtts or wss")

    @property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def port(self) -> int:
        return self.parts.port or _PORTS[self.parts.scheme]

    @property
    def is_secure(self) -> bool:
        return self.parts.scheme in ("mqtts", "wss")

    @property
    def login(self) -> tuple[str, str | None] | None:
        username = self.username or unquote(self.parts.username or "")
        password = self.password or unquote(self.parts.password or "")
        return (username, password or None) if username else None

    def __str__(self) -> str:
        """The address without credentials, fit for a log."""
        return f"{self.parts.scheme}://{Address(str(self.parts.hostname), self.port)}"


class BoundedClient(mqtt.Client):
    def _sock_recv(self, bufsize: int) -> bytes:
        """paho would gather a message of any size. This keeps only enough to refuse it."""
        del self._in_packet["packet"][2 * MAX_PAYLOAD_BYTES :]
        return super()._sock_recv(min(bufsize, _LONGEST_READ))


def dial(
    broker: BrokerOptions, kind: type[C], *, session: str = "", will: tuple[str, str] | None = None
) -> C:
    """Open a connection whose CONNACK is still to be read.

    With a `session`, the broker keeps messages under that name until the client acknowledges them.
    """
    is_five = broker.version == "5"
    client = kind(
        CallbackAPIVersion.VERSION2,
        session,
        clean_session=None if is_five else not session,
        protocol=mqtt.MQTTv5 if is_five else mqtt.MQTTv311,
        transport="websockets" if broker.parts.scheme in ("ws", "wss") else "tcp",
        manual_ack=bool(session),
    )
    client.ws_set_options(broker.parts.path or "/mqtt")
    client.on_socket_open = _send_without_delay
    if broker.login:
        client.username_pw_set(*broker.login)
    if will:
        client.will_set(*will, qos=1, retain=True)
    host = str(broker.parts.hostname)
    try:
        if broker.is_secure:
            client.tls_set_context(_tls_context(broker))
        if is_five and session:
            client.connect(
                host, broker.port, KEEPALIVE_SECONDS, clean_start=False, properties=_lasting()
            )
        else:
            client.connect(host, broker.port, KEEPALIVE_SECONDS)
    except ssl.SSLCertVerificationError as error:
        raise WheeltapError(
            f"the broker {broker} is not trusted ({error.verify_message}): check --broker-ca, "
            "that the broker's certificate names this host, and this machine's clock"
        ) from error
    except ssl.SSLError as error:
        raise WheeltapError(
            f"TLS with the broker {broker} failed ({error.reason}): check that this port has "
            "TLS, and whether it needs --broker-cert"
        ) from error
    except (OSError, UnicodeError) as error:
        raise WheeltapError(
            f"cannot reach the broker {broker} ({error}): check that it runs, and the URL"
        ) from error
    if client.socket() is None:  # it hung up at once, before there was a callback to tell
        raise WheeltapError(no_answer(broker))
    return client


def heed_limits(client: mqtt.Client, answer: Properties | None) -> None:
    """An MQTT 5 broker may drop a client that passes those in its CONNACK, which paho ignores."""
    most = getattr(answer, "ReceiveMaximum", client.max_inflight_messages)
    client._max_inflight_messages = min(client.max_inflight_messages, most)
    client._keepalive = getattr(answer, "ServerKeepAlive", 0) or client.keepalive


def refusal(broker: BrokerOptions, reason: ReasonCode) -> str:
    return f"the broker {broker} refused the connection ({reason}): check the user and password"


def no_answer(broker: BrokerOptions) -> str:
    return (
        f"the broker {broker} gave no answer: check the URL, and whether it needs TLS or a "
        "client certificate"
    )


@contextmanager
def connected(broker: BrokerOptions) -> Iterator[mqtt.Client]:
    """A client on its own thread, for commands that need the broker only briefly."""
    answers: list[ReasonCode] = []
    answered = threading.Event()

    def on_connect(client: Any, _data: Any, _flags: Any, code: ReasonCode, answer: Any) -> None:
        heed_limits(client, answer)
        answers.append(code)
        answered.set()

    client = dial(broker, BoundedClient)
    client.on_connect = on_connect
    client.loop_start()
    try:
        if not answered.wait(_ANSWER_SECONDS):
            raise WheeltapError(no_answer(broker))
        if answers[0].is_failure:
            raise WheeltapError(refusal(broker, answers[0]))
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def _tls_context(broker: BrokerOptions) -> ssl.SSLContext:
    def ask_passphrase() -> NoReturn:  # OpenSSL would wait for it at a terminal
        raise WheeltapError(
            f"the key for {broker} is encrypted: give a copy from `openssl pkey -in KEY -out COPY`"
        )

    try:
        context = ssl.create_default_context(cafile=broker.ca)
        # From Python 3.13 on it would refuse a CA without key usage, as Mosquitto's manual makes.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if broker.certificate:
            context.load_cert_chain(broker.certificate, broker.key, ask_passphrase)
    except OSError as error:
        raise WheeltapError(
            f"cannot load the certificates for {broker} ({error}): "
            "check that --broker-ca, --broker-cert and --broker-key name PEM files"
        ) from error
    return context


def _lasting() -> Properties:
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval = _SESSION_SECONDS
    properties.ReceiveMaximum = _UNACKNOWLEDGED_MESSAGES
    return properties


def _send_without_delay(_client: mqtt.Client, _data: object, link: object) -> None:
    # Nagle's algorithm would hold acknowledgements and incidents back for 40 ms.
    if isinstance(link, socket.socket):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
