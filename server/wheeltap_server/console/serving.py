"""Running the console in the server's event loop, the only one that may use the database."""

import asyncio
import ipaddress
import logging
import socket
import ssl
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta

import uvicorn

from wheeltap_proto.address import Address
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api.users import AddUser, CreateLink
from wheeltap_server.console.app import build_app
from wheeltap_server.console.visit import Site
from wheeltap_server.fleet.access.authority import Subject
from wheeltap_server.fleet.access.users import User
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.dispatch import perform
from wheeltap_server.fleet.settings import ConsoleSettings

_FIRST_USER = User("admin", "operator")
_CERTIFICATE_LIFE = timedelta(days=820)  # Apple's systems refuse more than 825 days
_STOP_SECONDS = 2

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the fleet server's to handle


@asynccontextmanager
async def serving_console(
    fleet: Fleet, address: Address, settings: ConsoleSettings
) -> AsyncIterator[None]:
    with address.listen("--console") as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, port = listener.getsockname()[:2]
        interface = ipaddress.ip_address(bound)
        host = socket.gethostname() if interface.is_unspecified else address.host
        hosts = [host] if interface.is_loopback else [*fleet.settings.public_names, host]
        tls = (
            _tls(fleet, settings, hosts)
            if settings.certificate or not interface.is_loopback
            else None
        )
        own_url = f"{'https' if tls else 'http'}://{Address(hosts[0], port)}"
        fleet.console_url = (settings.url or own_url).rstrip("/")
        site = Site(fleet, cookie=f"wheeltap-{port}")  # browsers share cookies between ports
        server = _Server(
            uvicorn.Config(
                build_app(site),
                ssl_context_factory=(lambda *_: tls) if tls else None,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,  # a sign-in link would be in it
                proxy_headers=False,  # or a caller could pose as many, to guess passwords
                server_header=False,
                timeout_graceful_shutdown=_STOP_SECONDS,
            )
        )
        log.info("the console is at %s", fleet.console_url)
        await _welcome(fleet)
        serving = asyncio.create_task(server.serve([listener]))
        sampling = asyncio.create_task(site.trends.keep_sampling())
        try:
            yield
        finally:
            sampling.cancel()
            server.should_exit = True
            await serving


def _tls(fleet: Fleet, settings: ConsoleSettings, hosts: list[str]) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    if settings.certificate:
        try:
            context.load_cert_chain(settings.certificate, settings.key, password="")
        except OSError as error:
            raise WheeltapError(
                f"cannot use {settings.certificate} for the console ({error}): give a PEM "
                "certificate, and its key without a password in it or in --console-key"
            ) from error
        return context
    names = *hosts, "localhost", "127.0.0.1", "::1"
    own = fleet.authority.issue(Subject("server", "console"), _CERTIFICATE_LIFE, names)
    with tempfile.NamedTemporaryFile(
        dir=fleet.settings.folder.root
    ) as file:  # ssl reads only files
        file.write(own.own_pem)
        file.flush()
        context.load_cert_chain(file.name)
    return context


async def _welcome(fleet: Fleet) -> None:
    """There is no default password. A link is a secret, so it goes to a terminal and no log."""
    users = fleet.users.records
    if any(user != _FIRST_USER for user in users.values()):
        return
    if not sys.stdout.isatty():
        command = "link admin" if users else "add NAME --role operator"
        log.info("to sign in, get a link with `wheeltap user %s`", command)
        return
    if not users:
        await perform(fleet, AddUser(_FIRST_USER.name, _FIRST_USER.role), "first run")
    link = await perform(fleet, CreateLink(_FIRST_USER.name), "first run")
    print(f"\nSign in to the console with this link. It works once:\n\n    {link}\n", flush=True)
