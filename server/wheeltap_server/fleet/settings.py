"""How a server is set up. Durations are in microseconds."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from wheeltap_proto.address import DEFAULT_PORT, Address
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.options import Option, read_secret
from wheeltap_proto.times import parse_duration
from wheeltap_server.api.folder import Data

_duration = partial(Option, metavar="DURATION", parse=parse_duration)
_secret = partial(Option, metavar="PATH", parse=read_secret)


def _console_address(text: str) -> Address | None:
    return None if text == "off" else Address.parse(text, 7460)


_LISTEN = Option(
    "For agents.",
    "HOST:PORT",
    default=f"127.0.0.1:{DEFAULT_PORT}",
    parse=partial(Address.parse, default_port=DEFAULT_PORT),
)
_CONSOLE = Option(
    "For browsers; over TLS unless on loopback.",
    "HOST:PORT|off",
    flag="console",
    default="127.0.0.1:7460",
    parse=_console_address,
)


@dataclass(frozen=True)
class ConsoleSettings:
    listen: Annotated[Address | None, _CONSOLE] = None
    certificate: Annotated[
        Path | None, Option("In place of one from the server's own CA.", flag="console-certificate")
    ] = None
    key: Annotated[Path | None, Option("That certificate's key.", flag="console-key")] = None
    url: Annotated[
        str | None, Option("For links, if it is behind a proxy.", "URL", flag="console-url")
    ] = None

    def __post_init__(self) -> None:
        if self.key and not self.certificate:
            raise WheeltapError("--console-key is of no use alone: give --console-certificate too")
        if self.url and not re.fullmatch(r"https?://[^/?#@\s]+/?", self.url):
            raise WheeltapError("--console-url is an address without a path, like https://host")


@dataclass(frozen=True, repr=False)  # they are secret
class WebhookSettings:
    urls: Annotated[tuple[str, ...], Option("Post each incident here.", "URL", flag="webhook")] = ()
    secret: Annotated[str | None, _secret("A key to sign with.", flag="webhook-secret-file")] = None
    ca: Annotated[Path | None, Option("Trust this CA for webhooks.", flag="webhook-ca")] = None


@dataclass(frozen=True)
class SyslogSettings:
    urls: Annotated[
        tuple[str, ...],
        Option("Send each incident here.", "tls://HOST:PORT|tcp://HOST:PORT", flag="syslog"),
    ] = ()
    format: Annotated[Literal["cef", "ecs"], Option("Of those messages.", flag="syslog-format")] = (
        "cef"
    )
    ca: Annotated[Path | None, Option("Trust this CA for syslog.", flag="syslog-ca")] = None
    certificate: Annotated[
        Path | None, Option("Show this to syslog receivers.", flag="syslog-certificate")
    ] = None
    key: Annotated[Path | None, Option("That certificate's key.", flag="syslog-key")] = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    folder: Data
    listen: Annotated[Address, _LISTEN]
    console: ConsoleSettings = field(default_factory=ConsoleSettings)
    public_names: Annotated[
        tuple[str, ...], Option("Another name or address for the certificate.", flag="public-name")
    ] = ()
    ray: Annotated[str | None, Option("Join this Ray cluster, not its own.", "ADDRESS")] = None
    gpu_share: Annotated[float, Option("Of a GPU for each job, if any.", min=0.01, max=1)] = 0.25
    job_timeout: Annotated[int, _duration("After which a job fails.", default="6h")]
    check_rows: Annotated[int, Option("Kept of each regime to judge updates; or 0.", min=0)] = 500
    certificate_life: Annotated[int, _duration("Of an agent's certificate.", default="365d")]
    silent_after: Annotated[int, _duration("When a silent agent is an incident.", default="60s")]
    keep_for: Annotated[int, _duration("Of running, before closed incidents go.", default="730d")]
    incidents_per_agent: Annotated[
        int, Option("Past this many, an agent's oldest are deleted.", min=100)
    ] = 100_000
    webhooks: WebhookSettings = field(default_factory=WebhookSettings)
    syslog: SyslogSettings = field(default_factory=SyslogSettings)
