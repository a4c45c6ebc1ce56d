"""Choosing which version each asset runs."""

import asyncio
import time
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from wheeltap_edge.families.trial import try_model
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import MAX_MODEL_BYTES, Model
from wheeltap_server.api import operations as ops
from wheeltap_server.api.errors import ChangedError
from wheeltap_server.api.inventory import Inventory
from wheeltap_server.api.views import VersionView
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.assets.status import is_deployed
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.incidents.judgements import review
from wheeltap_server.fleet.models.gate import require_fit
from wheeltap_server.fleet.models.lineages import Packaged
from wheeltap_server.inventory import inventory_of, spec_of

_FIRST_STAGE_SECONDS = 30


def list_versions(fleet: Fleet, query: ops.ListVersions, actor: str) -> list[VersionView]:
    asset = fleet.assets.named(query.asset)
    sharing, state = fleet.assets.sharing(asset.lineage), fleet.links.states.get(asset.name)
    compared = state.shadow if state else None
    return [
        VersionView(
            **asdict(version),
            live_on=tuple(other.name for other in sharing if other.live == number),
            shadow_on=tuple(other.name for other in sharing if other.shadow == number),
            comparison=(
                compared
                if compared and (asset.shadow, compared.model) == (number, version.model)
                else None
            ),
        )
        for number, version in fleet.lineages.records[asset.lineage].versions.items()
    ]


def export_model(fleet: Fleet, query: ops.ExportModel, actor: str) -> bytes:
    asset = fleet.assets.named(query.asset)
    return fleet.lineages.whole(asset.lineage, query.version or asset.require_live())


async def get_inventory(fleet: Fleet, query: ops.GetInventory, actor: str) -> Inventory:
    model = fleet.assets.live_model(fleet.assets.named(query.asset))
    return await asyncio.to_thread(lambda: inventory_of(spec_of(model.manifest).baselines.values()))


async def import_model(fleet: Fleet, command: ops.ImportModel, actor: str) -> int:
    asset = fleet.assets.named(command.asset, command.revision)
    path = fleet.uploads.path(command.upload)

    def read() -> tuple[Model, Packaged]:
        content = path.read_bytes()
        model = Model.from_bytes(content, command.upload.name)
        try_model(model, asset.config)
        return model, Packaged.from_bytes(content)

    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise WheeltapError(f"{command.upload.name} is too large for a model: check the file")
        model, packaged = await asyncio.to_thread(read)
    finally:
        fleet.uploads.delete([command.upload], sparing=fleet.jobs.claimed_uploads())
    if not (command.force or (command.shadow and asset.live)):
        await require_fit(fleet, [asset], model)
    with fleet.store.transaction():
        asset = fleet.assets.named(asset.name, asset.revision)
        number = fleet.lineages.add(asset.lineage, packaged, parent=None, job=None)
        fleet.assets.deploy([asset], number, shadow=command.shadow)
        return number


async def promote(fleet: Fleet, command: ops.Promote, actor: str) -> list[str]:
    asset = fleet.assets.named(command.asset, command.revision)
    number = command.version or asset.shadow or asset.require_live()
    agents = {fleet.agents.records.named(agent).name for agent in command.agents}
    others = [
        other
        for other in fleet.assets.sharing(asset.lineage)
        if other is not asset and (command.everywhere or other.agent in agents)
    ]
    first = [asset, *(other for other in others if other.agent == asset.agent)]
    rest = [other for other in others if other.agent != asset.agent]
    await _require_fit(fleet, [*first, *rest], number, force=command.force)
    _make_live(fleet, first, number)
    if rest:
        await _require_running(fleet, first)
        _make_live(fleet, rest, number)
    return [each.name for each in (*first, *rest)]


async def roll_back(fleet: Fleet, command: ops.RollBack, actor: str) -> list[str]:
    asset = fleet.assets.named(command.asset, command.revision)
    if command.version and command.version == asset.live:
        return []
    if not asset.earlier:
        raise WheeltapError(f"{asset.name} has run no other version: see `wheeltap model list`")
    if command.version not in (None, asset.earlier[-1]):
        raise ChangedError(
            f"{asset.name} would go back to version {asset.earlier[-1]}, not {command.version}, so "
            "nothing was done: choose that version with `wheeltap model promote`"
        )
    sharing = fleet.assets.sharing(asset.lineage) if command.everywhere else []
    chosen = [asset, *(each for each in sharing if each.live == asset.live and each is not asset)]
    pasts = {each.name: each.earlier or asset.earlier for each in chosen}
    for number in {past[-1] for past in pasts.values()}:
        returning = [each for each in chosen if pasts[each.name][-1] == number]
        await _require_fit(fleet, returning, number, force=command.force)
    with fleet.store.transaction():
        for each in chosen:
            *earlier, previous = pasts[each.name]
            each = fleet.assets.named(each.name, each.revision)
            fleet.assets.save(replace(each, live=previous, shadow=None, earlier=tuple(earlier)))
        fleet.lineages.move_head(asset.lineage, asset.earlier[-1])
        review(fleet, pasts)
    return list(pasts)


def set_shadow(fleet: Fleet, command: ops.SetShadow, actor: str) -> None:
    asset = fleet.assets.named(command.asset, command.revision)
    if command.version:
        fleet.lineages.version(asset.lineage, command.version)
    fleet.assets.save(replace(asset, shadow=command.version))
    # An older version is there to be compared. Updates that built on it would lose later lessons.
    fleet.lineages.move_head(asset.lineage, max(command.version or 0, asset.live or 0) or None)
    review(fleet, [asset.name])


async def _require_fit(
    fleet: Fleet, assets: Sequence[AssetRecord], number: int, *, force: bool
) -> None:
    model = fleet.lineages.scoring_model(assets[0].lineage, number)
    if model and not force and (changing := [each for each in assets if each.live != number]):
        await require_fit(fleet, changing, model)


def _make_live(fleet: Fleet, assets: Sequence[AssetRecord], number: int) -> None:
    with fleet.store.transaction():
        for asset in assets:
            fleet.assets.make_live(fleet.assets.named(asset.name, asset.revision), number)
        fleet.lineages.move_head(assets[0].lineage, number)
        review(fleet, {asset.name for asset in assets})


async def _require_running(fleet: Fleet, assets: Sequence[AssetRecord]) -> None:
    deadline = time.monotonic() + _FIRST_STAGE_SECONDS
    for asset in assets:
        while not is_deployed(fleet, fleet.assets.named(asset.name)):
            if time.monotonic() > deadline:
                raise WheeltapError(
                    f"the agent {asset.agent} has not taken the version up on {asset.name}, so "
                    "the other agents keep theirs: see `wheeltap asset show`"
                )
            await asyncio.sleep(0.05)
