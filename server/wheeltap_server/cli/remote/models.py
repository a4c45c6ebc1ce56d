"""`wheeltap model`."""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from wheeltap_edge.cli.command import App
from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.options import Argument, Option
from wheeltap_server.api import operations as ops
from wheeltap_server.api.tuning import BacktestModel, TuneModel
from wheeltap_server.api.views import VersionView
from wheeltap_server.cli.budgets import show_budgets
from wheeltap_server.cli.remote import waiting
from wheeltap_server.cli.remote.common import Files, Remote, Wait, relay
from wheeltap_server.tables.options import TableOptions

app = App("List, train, promote and roll back an asset's models.")


def _use(version: VersionView) -> tuple[str, ...]:
    uses = [
        f"{use} on {assets[0] if len(assets) == 1 else f'{len(assets)} assets'}"
        for use, assets in (("live", version.live_on), ("shadow", version.shadow_on))
        if assets
    ]
    if (seen := version.comparison) and seen.rows and seen.scored_by_shadow == 0:
        uses.append(f"it scored none of {seen.rows} rows")
    elif seen:
        uses.append(
            f"of {seen.rows} rows it flagged {seen.flagged_by_shadow} in {seen.shadow_incidents} "
            f"incidents, and the live model {seen.flagged_by_live} in {seen.live_incidents}"
        )
    return tuple(uses)


relay(
    app,
    "list",
    ops.ListVersions,
    {
        "VERSION": lambda version: version.number,
        "FROM": lambda version: version.parent,
        "MODEL": lambda version: version.model,
        "CREATED": lambda version: version.created,
        "BY": lambda version: version.step.action if version.job else "import",
        "REGIMES": lambda version: version.regimes,
        "USE": _use,
    },
)


@app.add
def train(
    server: Remote, command: ops.Train, table: TableOptions, files: Files = (), wait: Wait = False
) -> None:
    """Train a model from nothing: on files, or on the rows that the agent keeps."""
    waiting.report_job(server, replace(command, files=server.client.upload_all(files, table)), wait)


@app.add
def forget(server: Remote, command: ops.ForgetRegime, wait: Wait = False) -> None:
    """Remove a regime, and deploy the result."""
    waiting.report_job(server, command, wait)


@app.add
def tune(server: Remote, command: TuneModel, wait: Wait = False) -> None:
    """Change the budget, limits or units, with no history, and deploy the result."""
    waiting.report_job(server, command, wait)


@app.add
def backtest(server: Remote, query: BacktestModel) -> None:
    """Compare budgets on the rows that the agent keeps, and on the confirmed faults."""
    found = server.perform(query)
    if server.json:
        server.tell(found)
    else:
        show_budgets(found)


@app.add
def shadow(server: Remote, command: ops.SetShadow) -> None:
    """Run a version beside the live one; without a version, stop."""
    server.perform(command)
    version = f"version {command.version}" if command.version else "nothing"
    server.tell(None, f"{command.asset} has {version} in shadow")


@app.add
def promote(server: Remote, command: ops.Promote, wait: Wait = False) -> None:
    """Make a version live: by default the one in shadow. Other agents follow the first."""
    _switch(command, wait, server)


@app.add
def rollback(server: Remote, command: ops.RollBack, wait: Wait = False) -> None:
    """Return to the version that was live before."""
    _switch(command, wait, server)


@app.add
def export(
    server: Remote, query: ops.ExportModel, out: Annotated[Path, Option("To write.", "MODEL")]
) -> None:
    """Write a version, by default the live one, as a model file."""
    write_atomically(out, server.perform(query))
    server.tell(str(out), f"wrote {out}")


@app.add
def import_(
    server: Remote,
    asset: ops.AssetName,
    model: Annotated[Path, Argument(metavar="MODEL")],
    shadow: ops.Shadow = False,
    force: ops.Force = False,
    wait: Wait = False,
) -> None:
    """Deploy a model file as the asset's next version."""
    number = server.perform(ops.ImportModel(asset, server.client.upload(model), shadow, force))
    if wait:
        waiting.wait_until_deployed(server, [asset])
    server.tell(number, f"{model} is version {number} of {asset}")


def _switch(command: ops.Promote | ops.RollBack, wait: bool, server: Remote) -> None:
    changed = server.perform(command)
    if wait:
        waiting.wait_until_deployed(server, changed)
    asset = server.perform(ops.GetAsset(command.asset))
    use = "live on" if asset.is_deployed else "not yet running, and is being sent to"
    server.tell(changed, f"version {asset.model} is {use} {', '.join(changed or [asset.name])}")
