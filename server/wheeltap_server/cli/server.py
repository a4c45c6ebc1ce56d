"""The commands that run a server and look after it."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from wheeltap_edge.cli.logs import LogFormat, start_logging
from wheeltap_edge.cli.printing import say
from wheeltap_edge.names import counted
from wheeltap_proto.options import Argument, Option
from wheeltap_proto.systems import require_linux
from wheeltap_server.api import operations as ops
from wheeltap_server.api.folder import Data
from wheeltap_server.cli.remote.common import Remote
from wheeltap_server.fleet.settings import Settings

File = Annotated[Path, Argument(metavar="FILE")]


def serve(settings: Settings, log_format: LogFormat = "text") -> None:
    """Run the server."""
    require_linux("the server")
    require_modules("ray", "torch", "polars")  # its workers need them later
    from wheeltap_server.fleet import server

    start_logging(log_format)
    server.serve(settings)


def status(server: Remote) -> None:
    """Show whether the server and its Ray are up."""
    seen = server.perform(ops.GetServer())
    ray = "Ray is up" if seen.ray_is_up else "Ray is not up"
    console = f"its console is at {seen.console}" if seen.console else "its console is off"
    upgrades = (
        f"the gateway {agent} needs an upgrade: `wheeltap asset list` says why"
        for agent in seen.outdated_agents
    )
    notices = filter(None, (*seen.problems, *upgrades, seen.why_cpu))
    server.tell(seen, f"wheeltap {seen.release} is up, and {ray}", console, *notices)


def audit(server: Remote, query: ops.ListAudit) -> None:
    """Show who did what."""
    server.tabulate(
        server.perform(query),
        {
            "TIME": lambda entry: entry.time,
            "WHO": lambda entry: entry.actor,
            "WHAT": lambda entry: entry.sentence,
            "REFUSED": lambda entry: entry.refusal,
        },
    )


def backup(file: File, data: Data) -> None:
    """Copy the server's records and keys into one file, also while it runs."""
    from wheeltap_server.fleet.storage.backup import back_up

    back_up(data, file)
    print(f"wrote {file}: it holds the server's keys, so keep it secret")


def restore(file: File, data: Data) -> None:
    """Fill an empty data folder from a backup."""
    from wheeltap_server.fleet.storage import backup

    agents = backup.restore(file, data)
    print(f"restored {data.root}: start it with `wheeltap serve`")
    if agents:
        say(
            f"{counted(len(agents), 'agent')} may have been revoked since the backup, and will "
            "be shut out: see `wheeltap agent list`, and let each in with `wheeltap agent approve`"
        )


def demo(
    check: Annotated[bool, Option("Fail unless each step is seen.")] = False,
    broker: Annotated[str | None, Option("Use this broker, not an embedded one.", "URL")] = None,
) -> None:
    """Show the whole loop on a simulated pump and network."""
    require_linux("the demo")
    require_modules("ray", "torch", "polars", "amqtt")
    from wheeltap_server.demo.run import run_demo

    run_demo(broker, check=check)


def require_modules(*names: str) -> None:
    for name in names:
        if find_spec(name) is None:
            raise ModuleNotFoundError(name=name)
