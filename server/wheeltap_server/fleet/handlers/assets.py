"""Adding, changing, showing and removing assets."""

from collections import Counter
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from wheeltap_edge.formats.opening import open_decoder
from wheeltap_proto.assets import MAX_ASSETS, PLACEHOLDER
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import to_datetime, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AssetView, ConfigView, JobView
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.agents import problems_of
from wheeltap_server.fleet.handlers.feedback import start_job
from wheeltap_server.fleet.housekeeping import prune
from wheeltap_server.fleet.jobs.ledger import Plan


def list_assets(fleet: Fleet, query: ops.ListAssets, actor: str) -> list[AssetView]:
    return _views(fleet, (record for _, record in sorted(fleet.assets.records.items())))


def get_asset(fleet: Fleet, query: ops.GetAsset, actor: str) -> AssetView:
    return _views(fleet, [fleet.assets.records.named(query.asset)])[0]


def apply_assets(fleet: Fleet, command: ops.ApplyAssets, actor: str) -> list[JobView]:
    for name, count in Counter(entry.config.name for entry in command.assets).items():
        if count > 1:
            raise WheeltapError(f"{count} assets are named {name}: rename all but one")
    if command.only_new:
        _require_new(fleet, command.assets)
    jobs = []
    for entry in sorted(command.assets, key=lambda entry: entry.model_of is not None):
        record = _apply(fleet, entry)
        if entry.history and record.live is None and not fleet.jobs.is_busy_with(record.lineage):
            jobs.append(start_job(fleet, record, Plan(action="train", files=entry.history), actor))
    unused = [upload for e in command.assets if e.history for upload in e.history.uploads]
    fleet.uploads.delete(unused, sparing=fleet.jobs.claimed_uploads())
    return jobs


def remove_asset(fleet: Fleet, command: ops.RemoveAsset, actor: str) -> None:
    record = fleet.assets.records.named(command.asset)
    for job in fleet.jobs.unfinished():
        if job.view.asset == record.name:
            fleet.jobs.finish(job.view.id, state="cancelled")
    fleet.assets.remove(record.name)
    fleet.links.states.pop(record.name, None)
    for incident in fleet.incidents.open_on(record.name, record.agent):
        fleet.incidents.close(incident, "the asset was removed")
    prune(fleet)


def _require_new(fleet: Fleet, entries: Iterable[ops.AssetEntry]) -> None:
    """An asset whose history could not be learned may be added again, as with another option."""
    failures = fleet.jobs.latest_failures()
    for entry in entries:
        known = fleet.assets.records.get(entry.config.name)
        if known and not (entry.history and known.live is None and known.name in failures):
            raise WheeltapError(
                f"there is an asset {known.name} already: choose another name, "
                "or change it with `wheeltap asset apply`"
            )


def _apply(fleet: Fleet, entry: ops.AssetEntry) -> AssetRecord:
    config, agent = entry.config, fleet.agents.ensure(entry.agent).name
    config.check()
    open_decoder(config, config.kind)  # better refused here than on the agent
    if known := fleet.assets.records.get(config.name):
        record = replace(known, config=config, agent=agent)
        if known.config.is_pattern and config.is_pattern:
            for level in _matched_levels(fleet, known):
                _apply(fleet, ops.AssetEntry(config.member(level), agent))
        if known.agent != agent:
            fleet.links.states.pop(config.name, None)
            for incident in fleet.incidents.open_on(config.name, known.agent):
                fleet.incidents.close(incident, f"the asset moved to {agent}")
    elif entry.model_of:
        other = fleet.assets.records.named(entry.model_of)
        record = AssetRecord(config=config, agent=agent, lineage=other.lineage)
        record = replace(record, live=other.live, fallbacks=other.fallbacks)
    else:
        lineage = fleet.lineages.create()
        record = AssetRecord(config=config, agent=agent, lineage=lineage, awaits_baseline=True)
    fleet.assets.save(record)
    if len(fleet.assets.ever_on(agent)) > MAX_ASSETS:
        raise WheeltapError(f"an agent watches up to {MAX_ASSETS} assets: put some on another")
    return record


def _matched_levels(fleet: Fleet, pattern: AssetRecord) -> list[str]:
    """Those of the assets that a pattern found, and that nobody has changed since."""
    position = pattern.config.topics[0].split("/").index(PLACEHOLDER)
    return [
        level
        for asset in fleet.assets.of_agent(pattern.agent)
        for topic in asset.config.topics[:1]
        for level in topic.split("/")[position : position + 1]
        if level != PLACEHOLDER and asset.config == pattern.config.member(level)
    ]


def is_deployed(fleet: Fleet, record: AssetRecord) -> bool:
    state, assigned = fleet.links.states.get(record.name), fleet.assets.assigned(record)
    if not (record.live and fleet.links.is_answering(record.agent)):
        return False
    if record.config.is_pattern:
        sent, _ = fleet.assets.fitted(record, fleet.links.open[record.agent].capabilities)
        return (sent.model, sent.shadow) == (assigned.model, assigned.shadow)  # it has no state
    shadow = state.shadow.model if state and state.shadow else None
    return state is not None and (state.model, shadow) == (assigned.model, assigned.shadow)


def _views(fleet: Fleet, records: Iterable[AssetRecord]) -> list[AssetView]:
    now = wall_time()
    open_incidents, failures = fleet.incidents.open_by_asset(), fleet.jobs.latest_failures()
    busy = {job.lineage for job in fleet.jobs.unfinished()}
    busy |= {
        record.lineage
        for record in fleet.assets.records.values()
        if record.awaits_baseline and not record.config.is_pattern  # which collects nothing
    }
    views = []
    for record in records:
        state = fleet.links.states.get(record.name)
        problems = problems_of(fleet, fleet.agents.records[record.agent])
        if link := fleet.links.open.get(record.agent):
            problems += tuple(link.upgrade_notices.get(record.name, ()))
        if not fleet.links.is_answering(record.agent):
            status = "offline"
        elif state:
            status, problems = state.status, problems + state.problems
        else:
            status = "pattern" if record.config.is_pattern else "waiting"
        if record.live is None and (job := failures.get(record.name)):
            problems += (f"it has no model, as job {job.id} failed: {job.error}",)
        elif record.live is None and not (record.lineage in busy or record.awaits_baseline):
            problems += ("it has no model, and none is on its way: use `wheeltap model train`",)
        until = record.maintenance_until(now)
        views.append(
            AssetView(
                name=record.name,
                agent=record.agent,
                status=status,
                model=record.live,
                shadow=record.shadow,
                is_deployed=is_deployed(fleet, record),
                is_training=record.lineage in busy,
                open_incidents=open_incidents[record.name],
                maintenance_until=to_datetime(until) if until else None,
                problems=problems,
                state=state,
                config=msgspec.convert(record.config, ConfigView, from_attributes=True),
            )
        )
    return views
