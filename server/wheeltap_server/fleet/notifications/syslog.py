"""Sending incidents to a SIEM as syslog: RFC 5424 messages over TCP (RFC 6587) or TLS (5425)."""

import re
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import to_iso, wall_time
from wheeltap_server.fleet.notifications.siem import FORMATS
from wheeltap_server.fleet.settings import SyslogSettings

_PORTS = {"tcp": 514, "tls": 6514}
_ANSWER_SECONDS = 10
_READ_BYTES = 1 << 14
_LOCAL0 = 16  # the facility
_LEVELS = {"high": 2, "medium": 4, "low": 5}  # critical, warning and notice
_INFORMATIONAL = 6  # the level of an incident's end

T = TypeVar("T")


class Syslog:
    """Syslog has no receipts. So each message gets a connection of its own, and has arrived once
    the receiver has read to the end and closed its side."""

    def __init__(self, url: str, settings: SyslogSettings) -> None:
        try:
            parts = urlsplit(url)
            self._place = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            is_sound = self._place[0] and url.isascii() and parts.scheme in _PORTS
        except (ValueError, KeyError):
            is_sound = False
        if not is_sound:
            raise WheeltapError(
                f"{url!r} is no address for --syslog: write it like tls://siem:6514 or "
                "tcp://siem:514. UDP is not offered, as it loses messages unnoticed"
            )
        self.address, self.name = url, f"the syslog receiver at {parts.netloc}"
        self._format = FORMATS[settings.format]
        self._host = re.sub(r"[^!-~]", "", socket.gethostname())[:255] or "-"
        self._tls = _tls_context(settings) if parts.scheme == "tls" else None

    def send(self, incident: Incident) -> None:
        level = _LEVELS[incident.severity] if incident.state == "open" else _INFORMATIONAL
        head = f"<{8 * _LOCAL0 + level}>1 {to_iso(wall_time())} {self._host} wheeltap - "
        message = f"{head}{incident.kind} - ".encode() + self._format(incident)
        try:
            self._hand_over(b"%d %s" % (len(message), message))
        except UnicodeError as error:  # a host name that cannot be one
            raise OSError(error) from error

    def _hand_over(self, frame: bytes) -> None:
        with socket.create_connection(self._place, _ANSWER_SECONDS) as connection:
            if self._tls:
                answer = _over_tls(connection, self._tls, self._place[0], frame)
            else:
                connection.sendall(frame)
                connection.shutdown(socket.SHUT_WR)
                answer = connection.recv(1)
        if answer:
            raise WheeltapError("it answers, which syslog never does: check the port")


def _over_tls(connection: socket.socket, context: ssl.SSLContext, host: str, frame: bytes) -> bytes:
    """Through buffers, since SSLSocket.unwrap can take a refusal of our certificate for a close."""
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = context.wrap_bio(incoming, outgoing, server_hostname=host)

    def completed(step: Callable[[], T]) -> T:
        while True:
            with suppress(ssl.SSLWantReadError):
                return step()
            if outgoing.pending:
                connection.sendall(outgoing.read())
            if received := connection.recv(_READ_BYTES):
                incoming.write(received)
            else:
                incoming.write_eof()

    completed(tls.do_handshake)
    tls.write(frame)
    with suppress(ssl.SSLWantReadError):
        tls.unwrap()
    connection.sendall(outgoing.read())
    with suppress(ssl.SSLZeroReturnError, ssl.SSLEOFError):  # many close without a word
        return completed(tls.read)
    return b""


def _tls_context(settings: SyslogSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca)
        if settings.certificate:
            context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        raise WheeltapError(
            f"cannot use --syslog-ca, --syslog-certificate or --syslog-key ({error}): "
            "give PEM files, and a key without a password"
        ) from error
    return context
