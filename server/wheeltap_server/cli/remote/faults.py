"""`wheeltap fault`."""

from typing import Annotated

from typer import Argument

from wheeltap_edge.cli.command import new_app
from wheeltap_server.api import operations as ops
from wheeltap_server.cli.remote.common import Asset, From, Remote, To, remote_command

app = new_app("Confirmed faults, which later models must still catch.")


@remote_command(app)
def confirm(server: Remote, asset: Asset, start: From = None, end: To = None) -> None:
    """Keep a time range as a fault."""
    fault = server.perform(ops.ConfirmSpan(asset, ops.Span(start, end)))
    server.tell(fault, f"kept {fault.rows} rows as confirmed fault {fault.id}")


@remote_command(app, "list")
def list_(server: Remote, asset: Asset) -> None:
    """List an asset's confirmed faults."""
    server.tabulate(
        server.perform(ops.ListFaults(asset)),
        {
            "FAULT": lambda fault: fault.id,
            "ASSET": lambda fault: fault.asset,
            "START": lambda fault: fault.start,
            "END": lambda fault: fault.end,
            "ROWS": lambda fault: fault.rows,
        },
    )


@remote_command(app)
def withdraw(server: Remote, fault: Annotated[int, Argument(metavar="FAULT")]) -> None:
    """Take back a fault that was confirmed in error."""
    server.perform(ops.WithdrawFault(fault))
    server.tell(None, f"fault {fault} is withdrawn")
