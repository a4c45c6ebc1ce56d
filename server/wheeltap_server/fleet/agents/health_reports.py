"""Taking in what agents report of their own health and their assets'."""

from msgspec.structs import replace

from wheeltap_proto.assets import MAX_ASSETS, AssetConfig, Assigned, is_name
from wheeltap_proto.health import AgentHealth, AssetState
from wheeltap_proto.times import SECOND, parse_duration
from wheeltap_server.fleet.agents.links import EARLIEST, LATEST, decoded
from wheeltap_server.fleet.assets.registry import AssetRecord, new_identity
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.jobs.ledger import Plan


def take_health(fleet: Fleet, agent: str, content: bytes) -> None:
    """Each report replaces all of the one before, so an agent costs one message of memory."""
    health = decoded(content, AgentHealth)
    if health is None:
        fleet.links.note_refused(agent)
        return
    fleet.links.health[agent] = replace(health, assets=())
    states = {state.asset: state for state in health.assets[:MAX_ASSETS]}
    if (link := fleet.links.open.get(agent)) and link.is_held and link.holdings is None:
        link.holdings = {
            name: Assigned(config=AssetConfig(name=name), model=state.model)
            for name, state in states.items()
            if is_name(name) and not state.member_of
        }
        link.is_outdated.set()
    try:
        with fleet.store.transaction():
            for state in states.values():
                if state.member_of and state.asset not in fleet.assets.records:
                    _adopt(fleet, agent, *state.member_of)
            for asset in fleet.assets.of_agent(agent):
                if asset.awaits_baseline and asset.name in states:
                    _train_if_baseline_is_full(fleet, asset, states[asset.name])
    finally:  # also on a full disk
        for asset in fleet.assets.of_agent(agent):
            if asset.name in states:
                fleet.links.states[asset.name] = replace(states[asset.name], agent=agent)
            else:
                fleet.links.states.pop(asset.name, None)


def _adopt(fleet: Fleet, agent: str, pattern_name: str, level: str) -> None:
    """Make an asset of what a pattern found. It shares the pattern's model, if it has one."""
    pattern = fleet.assets.records.get(pattern_name)
    if not (pattern and pattern.agent == agent and pattern.config.is_pattern):
        return
    config = pattern.config.member(level)
    if config.name in fleet.assets.records or fleet.assets.count_on(agent) >= MAX_ASSETS:
        return
    if not is_name(config.name) or config.is_pattern or level in pattern.removed:
        return
    member = replace(pattern, config=config, identity=new_identity(), earlier=(), removed=())
    if pattern.live is None and not fleet.jobs.is_busy_with(pattern.lineage):
        member = replace(member, lineage=fleet.lineages.create(), awaits_baseline=True)
    fleet.assets.save(member)
    fleet.audit.note(
        f"agent {agent}", "found-asset", {"asset": config.name, "pattern": pattern.name}
    )


def _train_if_baseline_is_full(fleet: Fleet, asset: AssetRecord, state: AssetState) -> None:
    is_full = state.collected_seconds * SECOND >= max(1, parse_duration(asset.config.baseline))
    if is_full and not fleet.jobs.is_busy_with(asset.lineage):  # or files may yet bring a model
        fleet.assets.save(replace(asset, awaits_baseline=False))
        fleet.jobs.add(asset, Plan(action="train", span=(EARLIEST, LATEST)), "baseline")
