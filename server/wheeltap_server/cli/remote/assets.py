"""`wheeltap asset`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from wheeltap_edge.cli.command import App
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.options import Argument, Option
from wheeltap_proto.times import find_zone
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AssetView
from wheeltap_server.cli.asset_file import read_asset_file
from wheeltap_server.cli.remote import waiting
from wheeltap_server.cli.remote.common import Files, Remote, Wait, relay
from wheeltap_server.tables.options import TableOptions

app = App("Add, list and remove the things that are watched.")


@app.add
def add(
    server: Remote,
    table: TableOptions,
    config: AssetConfig,
    agent: Annotated[str, Option("The agent that is to watch it.")],
    history: Annotated[tuple[Path, ...], Option("A file to train on now.")] = (),
    model_of: Annotated[str | None, Option("Share this other asset's models.")] = None,
    wait: Wait = False,
) -> None:
    """Start watching an asset. Its model is trained on its history, or on a baseline."""
    config.check()
    entry = ops.AssetEntry(config, agent, server.client.upload_all(history, table), model_of)
    _apply(server, [entry], only_new=True, wait=wait)


@app.add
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
        wanted = () if each.config.name in trained else each.history
        history = server.client.upload_all([file.parent / name for name in wanted], each.table)
        entries.append(ops.AssetEntry(each.config, each.agent, history, each.model_of))
    _apply(server, entries, only_new=False, wait=wait)


def _notes(asset: AssetView) -> tuple[str, ...]:
    notes = list(asset.notes)
    if asset.model and asset.running != asset.model and asset.status != "offline":
        notes.append(f"version {asset.model} is not yet running")
    if until := asset.maintenance_until:
        local = until.astimezone(find_zone(asset.config.payload.timezone))
        notes.append(f"in maintenance until {local:%F %R %Z}")
    return tuple(notes)


relay(
    app,
    "list",
    ops.ListAssets,
    {
        "ASSET": lambda asset: asset.name,
        "AGENT": lambda asset: asset.agent,
        "STATUS": lambda asset: asset.status,
        "MODEL": lambda asset: asset.model,
        "SCORE": lambda asset: asset.current_state and asset.current_state.score,
        "REGIME": lambda asset: asset.current_state and asset.current_state.regime,
        "OPEN": lambda asset: asset.open_incidents,
        "NOTES": _notes,
    },
)
relay(app, "remove", ops.RemoveAsset, "{asset} is removed")


@app.add
def show(server: Remote, query: ops.GetAsset) -> None:
    """Show an asset's inputs, counts and problems."""
    found = server.perform(query)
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
    server.tell(found, *lines, *_notes(found))


@app.add
def accept(
    server: Remote,
    command: ops.AcceptRows,
    table: TableOptions,
    files: Files = (),
    wait: Wait = False,
) -> None:
    """This is normal now: learn a time range or files, and deploy the result."""
    waiting.report_job(server, replace(command, files=server.client.upload_all(files, table)), wait)


@app.add
def maintenance(
    server: Remote, plan: ops.PlanMaintenance, end: Annotated[bool, Option("End it now.")] = False
) -> None:
    """Raise no alarms for an asset for a while. Its incidents are still recorded."""
    server.perform(ops.EndMaintenance(plan.asset) if end else plan)
    server.tell(None, f"{plan.asset}: maintenance {'has ended' if end else f'for {plan.duration}'}")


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
