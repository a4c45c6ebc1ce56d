"""Sending incidents to a SIEM as syslog: RFC 5424 messages over TCP (RFC 6587) or TLS (5425)."""

import re
import socket
import ssl
from urllib.parse import urlsplit

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import to_iso, wall_time
from wheeltap_server.fleet.notifications.siem import FORMATS
from wheeltap_server.fleet.settings import SyslogSettings

_PORTS = {"tcp": 514, "tls": 6514}
_ANSWER_SECONDS = 10
_LOCAL0 = 16  # the facility
_LEVELS = {"high": 2, "medium": 4, "low": 5}  # critical, warning and notice
_INFORMATIONAL = 6  # the level of an incident's end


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
        with socket.create_connection(self._place, _ANSWER_SECONDS) as plain:
            if self._tls is None:
                plain.sendall(frame)
                plain.shutdown(socket.SHUT_WR)
                if plain.recv(1):
                    raise WheeltapError("it answers, which syslog never does: check the port")
                return
            with self._tls.wrap_socket(plain, server_hostname=self._place[0]) as secure:
                secure.sendall(frame)
                try:
                    secure.unwrap()
                except ssl.SSLEOFError:
                    # Many close without a word. One that refused us has reset the connection too.
                    secure.getpeername()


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
