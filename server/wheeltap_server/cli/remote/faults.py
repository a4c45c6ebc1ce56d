"""`wheeltap fault`."""

from typing import Annotated

from typer import Argument

from wheeltap_edge.cli.command import new_app
from wheeltap_server.api import operations as ops
from wheeltap_server.cli.remote.common import Asset, Data, From, Json, To, connect, tabulate, tell

app = new_app("Confirmed faults, which later models must still catch.")


@app.command()
def confirm(
    asset: Asset, start: From = None, end: To = None, data: Data = None, json: Json = False
) -> None:
    """Keep a time range as a fault."""
    fault = connect(data).perform(ops.ConfirmSpan(asset, ops.Span(start, end)))
    tell(fault, json, f"kept {fault.rows} rows as confirmed fault {fault.id}")


@app.command("list")
def list_(asset: Asset, data: Data = None, json: Json = False) -> None:
    """List an asset's confirmed faults."""
    tabulate(
        connect(data).perform(ops.ListFaults(asset)),
        json,
        {
            "FAULT": lambda fault: fault.id,
            "ASSET": lambda fault: fault.asset,
            "START": lambda fault: fault.start,
            "END": lambda fault: fault.end,
            "ROWS": lambda fault: fault.rows,
        },
    )


@app.command()
def withdraw(
    fault: Annotated[int, Argument(metavar="FAULT")], data: Data = None, json: Json = False
) -> None:
    """Take back a fault that was confirmed in error."""
    connect(data).perform(ops.WithdrawFault(fault))
    tell(None, json, f"fault {fault} is withdrawn")
