"""What a person decides after a restore: who may connect, and what becomes of their newer work."""

import asyncio

from msgspec.structs import replace

from wheeltap_proto.assets import Assigned
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.agents.holdings import settle
from wheeltap_server.fleet.agents.links import Link
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.assets import save_entry
from wheeltap_server.fleet.models.lineages import Packaged


def approve_agents(fleet: Fleet, command: ops.ApproveAgents, actor: str) -> list[str]:
    if not (command.agents or command.every):
        raise WheeltapError("say which agents may connect: name them, or give --all")
    waiting = [name for name, agent in fleet.agents.records.items() if agent.awaits_approval]
    names = list(command.agents or waiting)
    for name in names:
        if (agent := fleet.agents.records.named(name)).is_revoked:
            raise WheeltapError(f"{name} is revoked: give it a token with `wheeltap agent token`")
        fleet.agents.records[name] = replace(agent, awaits_approval=False)
    return names


async def keep_surplus(fleet: Fleet, command: ops.KeepSurplus, actor: str) -> list[str]:
    link = _link_of(fleet, command.agent)
    kept = [held for name, held in (link.holdings or {}).items() if name in link.surplus]
    if not all(held.config.inputs for held in kept):
        raise WheeltapError(
            f"{link.agent} is too old to hand over what it has: upgrade it, or add those assets "
            "and import their models again"
        )
    models = {
        version: await asyncio.to_thread(Packaged.from_bytes, await link.model(version))
        for version in {held.model for held in kept if held.model}
    }
    with fleet.store.transaction():
        sharers: dict[str | None, str] = {}  # new assets that run one model share it again
        for held in kept:
            entry = ops.AssetEntry(held.config, link.agent, model_of=sharers.get(held.model))
            save_entry(fleet, entry)
            if held.model:
                _take_model(fleet, held, models[held.model])
                sharers.setdefault(held.model, held.config.name)
        settle(fleet, link)
    return [held.config.name for held in kept]


def discard_surplus(fleet: Fleet, command: ops.DiscardSurplus, actor: str) -> list[str]:
    link = _link_of(fleet, command.agent)
    if names := list(link.surplus):
        settle(fleet, link)
    return names


def _link_of(fleet: Fleet, agent: str) -> Link:
    if link := fleet.links.open.get(fleet.agents.records.named(agent).name):
        return link
    raise WheeltapError(f"the agent {agent} is not connected: decide once it has said what it has")


def _take_model(fleet: Fleet, held: Assigned, packaged: Packaged) -> None:
    """It runs there already, so it passes no gate."""
    asset = fleet.assets.records[held.config.name]
    versions = fleet.lineages.records[asset.lineage].versions.values()
    number = next((each.number for each in versions if each.model == packaged.model), None)
    number = number or fleet.lineages.add(asset.lineage, packaged, parent=None, job=None)
    fleet.assets.make_live(replace(asset, maintenance=held.maintenance), number)
    fleet.lineages.move_head(asset.lineage, number)
