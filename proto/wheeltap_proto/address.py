"""A host and a port."""

import socket
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from wheeltap_proto.errors import WheeltapError

DEFAULT_PORT = 7461  # of the server, for agents

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int) -> Self:
        """A port alone means loopback."""
        try:
            parts = urlsplit(f"//127.0.0.1:{text}" if text.isdigit() else f"//{text}")
            if parts.hostname and not parts.path:
                return cls(parts.hostname, default_port if parts.port is None else parts.port)
        except ValueError:
            pass
        raise WheeltapError(f"{text!r} is not an address: write it like 192.0.2.5:{default_port}")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def from_this_machine(self) -> Self:
        """Where to dial what listens here."""
        return self._replace(host=_LOOPBACK_FOR.get(self.host, self.host))

    def listen(self, option: str) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family)
        except OSError as error:
            raise WheeltapError(
                f"cannot listen on {self}: {str(error.strerror).partition(' (')[0]}; "
                f"stop what uses it, or give another address with {option}"
            ) from error
