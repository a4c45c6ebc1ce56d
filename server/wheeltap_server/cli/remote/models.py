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
from wheeltap_server.cli.remote.common import Asset, Remote, Wait, remote_command
from wheeltap_server.tables.options import TableOptions

app = new_app("List, train, promote and roll back an asset's models.")

Version = Annotated[int | None, Argument(metavar="[VERSION]", help="As `model list` numbers it.")]
Everywhere = Annotated[bool, Option("--everywhere", help="On all assets that share the model.")]


@remote_command(app, "list")
def list_(server: Remote, asset: Asset) -> None:
    """List an asset's versions, and how the one in shadow compares."""
    server.tabulate(
        server.perform(ops.ListVersions(asset)),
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


@remote_command(app)
@with_groups(table=table_options)
def train(
    server: Remote,
    asset: Asset,
    table: TableOptions,
    files: common.Files = None,
    start: common.From = None,
    end: common.To = None,
    shadow: common.Shadow = False,
    force: common.Force = False,
    wait: Wait = False,
) -> None:
    """Train a model from nothing: on files, or on the rows that the agent keeps."""
    uploaded, span = server.client.upload_all(files, table), ops.Span(start, end)
    waiting.report_job(
        server, server.perform(ops.Train(asset, uploaded, span, shadow, force)), wait
    )


@remote_command(app)
def forget(
    server: Remote,
    asset: Asset,
    regime: Annotated[str, Option(help="The regime that is no longer normal.")],
    shadow: common.Shadow = False,
    wait: Wait = False,
) -> None:
    """Remove a regime, and deploy the result."""
    waiting.report_job(server, server.perform(ops.ForgetRegime(asset, regime, shadow)), wait)


@remote_command(app)
def shadow(server: Remote, asset: Asset, version: Version = None) -> None:
    """Run a version beside the live one; without a version, stop."""
    server.perform(ops.SetShadow(asset, version))
    server.tell(None, f"{asset} has {f'version {version}' if version else 'nothing'} in shadow")


@remote_command(app)
def promote(
    server: Remote,
    asset: Asset,
    version: Version = None,
    agent: Annotated[
        list[str] | None, Option(help="Also on this agent's assets that share the model.")
    ] = None,
    everywhere: Everywhere = False,
    wait: Wait = False,
) -> None:
    """Make a version live: by default the one in shadow. Other agents follow the first."""
    _switch(ops.Promote(asset, version, tuple(agent or ()), everywhere), wait, server)


@remote_command(app)
def rollback(
    server: Remote, asset: Asset, everywhere: Everywhere = False, wait: Wait = False
) -> None:
    """Return to the version that was live before."""
    _switch(ops.RollBack(asset, everywhere), wait, server)


@remote_command(app)
def export(
    server: Remote,
    asset: Asset,
    out: Annotated[Path, Option(metavar="MODEL", help="The file to write.")],
    version: Version = None,
) -> None:
    """Write a version, by default the live one, as a model file."""
    write_atomically(out, server.perform(ops.ExportModel(asset, version)))
    server.tell(str(out), f"wrote {out}")


@remote_command(app, "import")
def import_(
    server: Remote,
    asset: Asset,
    model: Annotated[Path, Argument(metavar="MODEL")],
    shadow: common.Shadow = False,
    wait: Wait = False,
) -> None:
    """Deploy a model file as the asset's next version."""
    number = server.perform(ops.ImportModel(asset, server.client.upload(model), shadow))
    if wait:
        waiting.wait_until_deployed(server, [asset])
    server.tell(number, f"{model} is version {number} of {asset}")


def _switch(command: ops.Promote | ops.RollBack, wait: bool, server: Remote) -> None:
    changed = server.perform(command)
    if wait:
        waiting.wait_until_deployed(server, changed)
    live = server.perform(ops.GetAsset(command.asset)).model
    server.tell(changed, f"version {live} is live on {', '.join(changed)}")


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
