"""Choosing which version each asset runs."""

import asyncio
import time

from msgspec.structs import asdict, replace

from wheeltap_edge.families.registry import open_detector
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import VersionView
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.assets import is_deployed
from wheeltap_server.fleet.models.lineages import Packaged
from wheeltap_server.learn.validation import require_still_caught

_FIRST_STAGE_SECONDS = 30


def list_versions(fleet: Fleet, query: ops.ListVersions, actor: str) -> list[VersionView]:
    asset = fleet.assets.records.named(query.asset)
    sharing, state = fleet.assets.sharing(asset.lineage), fleet.links.states.get(asset.name)
    compared = state.shadow if state else None
    return [
        VersionView(
            **asdict(version),
            live_on=tuple(other.name for other in sharing if other.live == number),
            shadow_on=tuple(other.name for other in sharing if other.shadow == number),
            comparison=compared if compared and asset.shadow == number else None,
        )
        for number, version in fleet.lineages.records[asset.lineage].versions.items()
    ]


def export_model(fleet: Fleet, query: ops.ExportModel, actor: str) -> bytes:
    asset = fleet.assets.records.named(query.asset)
    return fleet.lineages.whole(asset.lineage, query.version or asset.require_live())


async def import_model(fleet: Fleet, command: ops.ImportModel, actor: str) -> int:
    asset = fleet.assets.records.named(command.asset)
    path = fleet.uploads.path(command.upload)
    live = fleet.lineages.scoring_model(asset.lineage, asset.live)
    faults = fleet.excerpts.fault_rows(asset.lineage)

    def checked() -> Packaged:
        content = path.read_bytes()
        model = Model.from_bytes(content, command.upload.name)
        open_detector(model, asset.config)
        if live:
            require_still_caught((fault.dataset() for fault in faults), before=live, after=model)
        return Packaged.from_bytes(content)

    try:
        packaged = await asyncio.to_thread(checked)
    finally:
        fleet.uploads.delete([command.upload])
    with fleet.store.transaction():
        asset = fleet.assets.records.named(command.asset)
        number = fleet.lineages.add(asset.lineage, packaged, parent=None, job=None)
        fleet.assets.deploy(replace(asset, shadow=None), number, shadow=command.shadow)
        return number


async def promote(fleet: Fleet, command: ops.Promote, actor: str) -> list[str]:
    asset = fleet.assets.records.named(command.asset)
    number = command.version or asset.shadow or asset.require_live()
    fleet.lineages.version(asset.lineage, number)
    agents = {fleet.agents.records.named(agent).name for agent in command.agents}
    chosen = [
        other
        for other in fleet.assets.sharing(asset.lineage)
        if other is asset or command.everywhere or other.agent in agents
    ]
    first = [other.name for other in chosen if other.agent == asset.agent]
    rest = [other.name for other in chosen if other.agent != asset.agent]
    _make_live(fleet, asset.lineage, first, number)
    if rest:
        await _require_running(fleet, first)
        _make_live(fleet, asset.lineage, rest, number)
    return first + rest


def roll_back(fleet: Fleet, command: ops.RollBack, actor: str) -> list[str]:
    asset = fleet.assets.records.named(command.asset)
    if not asset.earlier:
        raise WheeltapError(f"{asset.name} has run no other version: see `wheeltap model list`")
    sharing = fleet.assets.sharing(asset.lineage) if command.everywhere else [asset]
    chosen = [other for other in sharing if other.live == asset.live]
    for other in chosen:
        *earlier, previous = other.earlier or asset.earlier
        fleet.assets.save(replace(other, live=previous, shadow=None, earlier=tuple(earlier)))
    fleet.lineages.move_head(asset.lineage, asset.earlier[-1])
    return [other.name for other in chosen]


def set_shadow(fleet: Fleet, command: ops.SetShadow, actor: str) -> None:
    asset = fleet.assets.records.named(command.asset)
    if command.version:
        fleet.lineages.version(asset.lineage, command.version)
    fleet.assets.save(replace(asset, shadow=command.version))
    fleet.lineages.move_head(asset.lineage, command.version or asset.live)


def _make_live(fleet: Fleet, lineage: str, names: list[str], number: int) -> None:
    with fleet.store.transaction():
        for name in names:
            fleet.assets.make_live(fleet.assets.records.named(name), number)
        fleet.lineages.move_head(lineage, number)


async def _require_running(fleet: Fleet, names: list[str]) -> None:
    deadline = time.monotonic() + _FIRST_STAGE_SECONDS
    for name in names:
        while not is_deployed(fleet, asset := fleet.assets.records.named(name)):
            if time.monotonic() > deadline:
                raise WheeltapError(
                    f"the agent {asset.agent} has not taken the version up, so the other agents "
                    f"keep theirs: see `wheeltap asset show {name}`"
                )
            await asyncio.sleep(0.05)
