"""`wheeltap model`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app, with_groups
from wheeltap_proto.atomic import write_atomically
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import VersionView
from wheeltap_server.cli.options import table_options
from wheeltap_server.cli.remote import common, waiting
from wheeltap_server.cli.remote.common import Asset, Data, Json, Wait, connect, tabulate, tell
from wheeltap_server.tables.options import TableOptions

app = new_app("List, train, promote and roll back an asset's models.")

Version = Annotated[int | None, Argument(metavar="[VERSION]", help="As `model list` numbers it.")]
Everywhere = Annotated[bool, Option("--everywhere", help="On all assets that share the model.")]


@app.command("list")
def list_(asset: Asset, data: Data = None, json: Json = False) -> None:
    """List an asset's versions, and how the one in shadow compares."""
    tabulate(
        connect(data).perform(ops.ListVersions(asset)),
        json,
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


@app.command()
@with_groups(table=table_options)
def train(
    asset: Asset,
    table: TableOptions,
    files: Annotated[list[Path] | None, Argument(metavar="[FILE]...")] = None,
    start: common.From = None,
    end: common.To = None,
    shadow: common.Shadow = False,
    force: common.Force = False,
    wait: Wait = False,
    data: Data = None,
    json: Json = False,
) -> None:
    """Train a model from nothing: on files, or on the rows that the agent keeps."""
    client = connect(data)
    command = ops.Train(asset, client.upload_all(files, table), ops.Span(start, end), shadow, force)
    waiting.report_job(client, client.perform(command), wait, json)


@app.command()
def forget(
    asset: Asset,
    regime: Annotated[str, Option(help="The regime that is no longer normal.")],
    shadow: common.Shadow = False,
    wait: Wait = False,
    data: Data = None,
    json: Json = False,
) -> None:
    """Remove a regime, and deploy the result."""
    client = connect(data)
    waiting.report_job(client, client.perform(ops.ForgetRegime(asset, regime, shadow)), wait, json)


@app.command()
def shadow(asset: Asset, version: Version = None, data: Data = None, json: Json = False) -> None:
    """Run a version beside the live one; without a version, stop."""
    connect(data).perform(ops.SetShadow(asset, version))
    tell(None, json, f"{asset} has {f'version {version}' if version else 'nothing'} in shadow")


@app.command()
def promote(
    asset: Asset,
    version: Version = None,
    agent: Annotated[
        list[str] | None, Option(help="Also on this agent's assets that share the model.")
    ] = None,
    everywhere: Everywhere = False,
    wait: Wait = False,
    data: Data = None,
    json: Json = False,
) -> None:
    """Make a version live: by default the one in shadow. Other agents follow the first."""
    _switch(ops.Promote(asset, version, tuple(agent or ()), everywhere), wait, data, json)


@app.command()
def rollback(
    asset: Asset,
    everywhere: Everywhere = False,
    wait: Wait = False,
    data: Data = None,
    json: Json = False,
) -> None:
    """Return to the version that was live before."""
    _switch(ops.RollBack(asset, everywhere), wait, data, json)


@app.command()
def export(
    asset: Asset,
    out: Annotated[Path, Option(metavar="MODEL", help="The file to write.")],
    version: Version = None,
    data: Data = None,
    json: Json = False,
) -> None:
    """Write a version, by default the live one, as a model file."""
    write_atomically(out, connect(data).perform(ops.ExportModel(asset, version)))
    tell(str(out), json, f"wrote {out}")


@app.command("import")
def import_(
    asset: Asset,
    model: Annotated[Path, Argument(metavar="MODEL")],
    shadow: common.Shadow = False,
    wait: Wait = False,
    data: Data = None,
    json: Json = False,
) -> None:
    """Deploy a model file as the asset's next version."""
    client = connect(data)
    number = client.perform(ops.ImportModel(asset, client.upload(model), shadow))
    if wait:
        waiting.wait_until_deployed(client, [asset])
    tell(number, json, f"{model} is version {number} of {asset}")


def _switch(command: ops.Promote | ops.RollBack, wait: bool, data: Path | None, json: bool) -> None:
    client = connect(data)
    changed = client.perform(command)
    if wait:
        waiting.wait_until_deployed(client, changed)
    live = client.perform(ops.GetAsset(command.asset)).model
    tell(changed, json, f"version {live} is live on {', '.join(changed)}")


def _use(version: VersionView) -> tuple[str, ...]:
    uses = [
        f"{use} on {assets[0] if len(assets) == 1 else f'{len(assets)} assets'}"
        for use, assets in (("live", version.live_on), ("shadow", version.shadow_on))
        if assets
    ]
    if seen := version.comparison:
        uses.append(
            f"of {seen.rows} rows it flagged {seen.flagged_by_shadow} in {seen.shadow_incidents} "
            f"incidents, and the live model {seen.flagged_by_live} in {seen.live_incidents}"
        )
    return tuple(uses)
