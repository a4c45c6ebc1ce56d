"""`wheeltap asset`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app, with_groups
from wheeltap_edge.cli.payload_options import Hold, Rebirth
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.training import TrainOptions
from wheeltap_server.api import operations as ops
from wheeltap_server.cli.asset_file import read_asset_file
from wheeltap_server.cli.options import table_options, train_options
from wheeltap_server.cli.remote import common, waiting
from wheeltap_server.cli.remote.common import Asset, Remote, Wait, remote_command
from wheeltap_server.tables.options import TableOptions

app = new_app("Add, list and remove the things that are watched.")


@remote_command(app)
@with_groups(training=train_options, table=table_options)
def add(
    server: Remote,
    asset: Asset,
    agent: Annotated[str, Option(help="The agent that is to watch it.")],
    training: TrainOptions,
    table: TableOptions,
    topic: Annotated[list[str] | None, Option(help="A topic filter of its readings.")] = None,
    follow: Annotated[list[str] | None, Option(help="A flow log on the agent's machine.")] = None,
    history: Annotated[list[Path] | None, Option(help="A file to train on now.")] = None,
    baseline: Annotated[str, Option(help="Without history, how long to collect first.")] = "24h",
    model_of: Annotated[str | None, Option(help="Share this other asset's models.")] = None,
    hold: Hold = False,
    rebirth: Rebirth = False,
    publish_scores: Annotated[bool, Option("--publish-scores", help="On MQTT.")] = False,
    wait: Wait = False,
) -> None:
    """Start watching an asset. Its model is trained on its history, or on a baseline."""
    config = AssetConfig(
        name=asset,
        topics=tuple(topic or ()),
        follow=tuple(follow or ()),
        kind=table.kind,
        payload=PayloadOptions(
            timezone=table.timezone or "UTC",
            rename=table.rename,
            ignore=table.ignore,
            where=table.where,
            good_quality=table.good_quality,
            hold=hold,
            rebirth=rebirth,
        ),
        training=training,
        baseline=baseline,
        publish_scores=publish_scores,
    )
    config.check()
    entry = ops.AssetEntry(config, agent, server.client.upload_all(history, table), model_of)
    _apply(server, [entry], only_new=True, wait=wait)


@remote_command(app)
def apply(
    server: Remote,
    file: Annotated[Path, Argument(metavar="FILE", help="A TOML file of [[assets]].")],
    agent: Annotated[str | None, Option(help="For the assets that name none.")] = None,
    wait: Wait = False,
) -> None:
    """Add or change the assets in a file. Others stay as they are."""
    listed = read_asset_file(file, agent)
    trained = {asset.name for asset in server.perform(ops.ListAssets()) if asset.model}
    entries = []
    for each in listed:
        wanted = None if each.config.name in trained else each.history
        history = server.client.upload_all(wanted, each.table)
        entries.append(ops.AssetEntry(each.config, each.agent, history, each.model_of))
    _apply(server, entries, only_new=False, wait=wait)


@remote_command(app, "list")
def list_(server: Remote) -> None:
    """List the assets and how they are doing."""
    server.tabulate(
        server.perform(ops.ListAssets()),
        {
            "ASSET": lambda asset: asset.name,
            "AGENT": lambda asset: asset.agent,
            "STATUS": lambda asset: asset.status,
            "MODEL": lambda asset: asset.model,
            "SCORE": lambda asset: asset.current_state and asset.current_state.score,
            "REGIME": lambda asset: asset.current_state and asset.current_state.regime,
            "OPEN": lambda asset: asset.open_incidents,
            "NOTES": lambda asset: asset.notes,
        },
    )


@remote_command(app)
def show(server: Remote, asset: Asset) -> None:
    """Show an asset's inputs, counts and problems."""
    found = server.perform(ops.GetAsset(asset))
    lines = [
        f"{found.name} on {found.agent}: {found.status}, {found.open_incidents} open incidents",
        f"inputs: {', '.join(address for _, address in found.config.inputs)}",
        f"model version: {found.model or 'none yet'}",
    ]
    if state := found.state:
        lines.append(
            f"received {state.received}, scored {state.scored}, rejected {state.rejected}, "
            f"dropped {state.dropped}, lag {state.lag_seconds:.1f} s"
        )
        lines += [f"  {count} rejected: {reason}" for reason, count in state.reasons.items()]
    server.tell(found, *lines, *found.notes)


@remote_command(app)
@with_groups(table=table_options)
def accept(
    server: Remote,
    asset: Asset,
    table: TableOptions,
    files: common.Files = None,
    start: common.From = None,
    end: common.To = None,
    regime: common.Regime = None,
    shadow: common.Shadow = False,
    force: common.Force = False,
    wait: Wait = False,
) -> None:
    """This is normal now: learn a time range or files, and deploy the result."""
    uploaded, span = server.client.upload_all(files, table), ops.Span(start, end)
    job = server.perform(ops.AcceptRows(asset, uploaded, span, regime, shadow, force))
    waiting.report_job(server, job, wait)


@remote_command(app)
def maintenance(
    server: Remote,
    asset: Asset,
    duration: Annotated[str, Option("--for", help="How long.")] = "8h",
    start: common.From = None,
    end: Annotated[bool, Option("--end", help="End it now instead.")] = False,
) -> None:
    """Raise no alarms for an asset for a while. Its incidents are still recorded."""
    if end:
        server.perform(ops.EndMaintenance(asset))
    else:
        server.perform(ops.PlanMaintenance(asset, duration, start))
    server.tell(None, f"{asset}: maintenance " + ("has ended" if end else f"for {duration}"))


@remote_command(app)
def remove(server: Remote, asset: Asset) -> None:
    """Stop watching an asset, and delete its models. Its incidents stay."""
    server.perform(ops.RemoveAsset(asset))
    server.tell(None, f"{asset} is removed")


def _apply(
    server: Remote, entries: Sequence[ops.AssetEntry], *, only_new: bool, wait: bool
) -> None:
    names = [entry.config.name for entry in entries]
    jobs = server.perform(ops.ApplyAssets(tuple(entries), only_new))
    if wait:
        jobs = waiting.wait_for_jobs(server, jobs)
        failed = {job.asset for job in jobs if job.state != "done"}
        waiting.wait_until_deployed(server, [name for name in names if name not in failed])
        waiting.require_success(jobs)
    saved = f"saved {names[0]}" if len(names) == 1 else f"saved {len(names)} assets"
    server.tell(jobs, saved, *map(waiting.describe_job, jobs))
