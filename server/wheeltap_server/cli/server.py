"""The commands that run a server and look after it."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from wheeltap_edge.cli.command import Config, read_secret, with_groups
from wheeltap_edge.cli.logs import LogFormat, start_logging
from wheeltap_proto.address import DEFAULT_PORT, Address
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import parse_duration
from wheeltap_server.api import operations as ops
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.cli.remote.common import Data, Remote

_CONSOLE_PORT = 7460


def serve(
    data: Data = None,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="For agents.")] = "127.0.0.1:7461",
    console: Annotated[
        str, Option(metavar="HOST:PORT|off", help="For browsers; over TLS unless on loopback.")
    ] = f"127.0.0.1:{_CONSOLE_PORT}",
    console_certificate: Annotated[
        Path | None, Option(help="For the console, in place of one from the server's own CA.")
    ] = None,
    console_key: Annotated[Path | None, Option(help="That certificate's key.")] = None,
    public_name: Annotated[
        list[str] | None, Option(help="Another name or address to put in the certificate.")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Join this Ray cluster, not an embedded one.")
    ] = None,
    gpu_share: Annotated[
        float, Option(min=0.01, max=1, help="Of a GPU for each job, where Ray has any.")
    ] = 0.25,
    job_timeout: Annotated[str, Option(help="After which a job fails.")] = "6h",
    check_rows: Annotated[
        int, Option(min=0, help="Kept of each regime to judge updates; 0 keeps none.")
    ] = 500,
    certificate_life: Annotated[str, Option(help="Of an agent's certificate.")] = "365d",
    silent_after: Annotated[str, Option(help="When a silent agent is an incident.")] = "60s",
    keep_for: Annotated[str, Option(help="How long closed incidents are kept.")] = "730d",
    incidents_per_agent: Annotated[
        int, Option(min=100, help="Past this many, an agent's oldest are deleted.")
    ] = 100_000,
    webhook: Annotated[
        list[str] | None, Option(metavar="URL", help="Post each incident here.")
    ] = None,
    webhook_secret_file: Annotated[Path | None, Option(help="Holds a key to sign with.")] = None,
    webhook_ca: Annotated[Path | None, Option(help="Trust this CA for webhooks.")] = None,
    log_format: LogFormat = "text",
    config: Config = None,
) -> None:
    """Run the server."""
    require_modules("ray", "torch", "polars")  # its workers need them later
    from wheeltap_server.fleet import server
    from wheeltap_server.fleet.settings import ConsoleSettings, Settings, WebhookSettings

    start_logging(log_format)
    if console_key and not console_certificate:
        raise WheeltapError("--console-key is of no use alone: give --console-certificate too")
    web = None
    if console != "off":
        web = ConsoleSettings(
            Address.parse(console, _CONSOLE_PORT), console_certificate, console_key
        )
    server.serve(
        Settings(
            folder=DataFolder.at(data),
            listen=Address.parse(listen, DEFAULT_PORT),
            public_names=tuple(public_name or ()),
            ray=ray,
            gpu_share=gpu_share,
            job_timeout=parse_duration(job_timeout),
            check_rows=check_rows,
            certificate_life=parse_duration(certificate_life),
            silent_after=parse_duration(silent_after),
            keep_for=parse_duration(keep_for),
            incidents_per_agent=incidents_per_agent,
            console=web,
            webhooks=WebhookSettings(
                tuple(webhook or ()), read_secret(webhook_secret_file), webhook_ca
            ),
        )
    )


@with_groups(server=Remote)
def status(server: Remote) -> None:
    """Show whether the server and its Ray are up."""
    seen = server.perform(ops.GetServer())
    ray = "Ray is up" if seen.ray_is_up else "Ray is not up"
    console = f"its console is at {seen.console}" if seen.console else "its console is off"
    upgrades = (
        f"the gateway {agent} needs an upgrade: `wheeltap asset list` says why"
        for agent in seen.outdated_agents
    )
    server.tell(
        seen, f"wheeltap {seen.release} is up, and {ray}", console, *seen.problems, *upgrades
    )


@with_groups(server=Remote)
def audit(
    server: Remote, limit: Annotated[int, Option(help="How many of the latest acts.")] = 100
) -> None:
    """Show who did what."""
    server.tabulate(
        server.perform(ops.ListAudit(limit)),
        {
            "TIME": lambda entry: entry.time,
            "WHO": lambda entry: entry.actor,
            "WHAT": lambda entry: entry.action + (" (refused)" if entry.refusal else ""),
            "DETAILS": lambda entry: entry.details[:100],
        },
    )


def backup(file: Annotated[Path, Argument(metavar="FILE")], data: Data = None) -> None:
    """Copy the server's records and keys into one file, also while it runs."""
    from wheeltap_server.fleet.storage.backup import back_up

    back_up(DataFolder.at(data), file)
    print(f"wrote {file}: it holds the server's keys, so keep it secret")


def restore(file: Annotated[Path, Argument(metavar="FILE")], data: Data = None) -> None:
    """Fill an empty data folder from a backup."""
    from wheeltap_server.fleet.storage import backup

    backup.restore(file, DataFolder.at(data))
    print(f"restored {DataFolder.at(data).root}: start it with `wheeltap serve`")


def demo(
    check: Annotated[bool, Option("--check", help="Fail unless each step is seen.")] = False,
    broker: Annotated[
        str | None, Option(metavar="URL", help="Use this broker, not an embedded one.")
    ] = None,
) -> None:
    """Show the whole loop on a simulated pump and network."""
    require_modules("ray", "torch", "polars", "amqtt")
    from wheeltap_server.demo.run import run_demo

    run_demo(broker, check=check)


def require_modules(*names: str) -> None:
    for name in names:
        if find_spec(name) is None:
            raise ModuleNotFoundError(name=name)


def register(app: Typer) -> None:
    for command in (demo, serve, status, audit, backup, restore):
        app.command()(command)
