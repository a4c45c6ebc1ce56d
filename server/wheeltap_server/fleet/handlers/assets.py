"""Adding, changing, showing and removing assets."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from wheeltap_edge.formats.opening import open_decoder
from wheeltap_proto.assets import MAX_ASSETS, AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AssetView, JobView
from wheeltap_server.fleet.assets.patterns import level_of, members_of
from wheeltap_server.fleet.assets.registry import AssetRecord, new_identity
from wheeltap_server.fleet.assets.status import views_of
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.feedback import start_job
from wheeltap_server.fleet.handlers.tuning import follow_settings
from wheeltap_server.fleet.housekeeping import prune
from wheeltap_server.fleet.jobs.ledger import Plan


def list_assets(fleet: Fleet, query: ops.ListAssets, actor: str) -> list[AssetView]:
    return views_of(fleet, (record for _, record in sorted(fleet.assets.records.items())))


def get_asset(fleet: Fleet, query: ops.GetAsset, actor: str) -> AssetView:
    return views_of(fleet, [fleet.assets.named(query.asset)])[0]


def apply_assets(fleet: Fleet, command: ops.ApplyAssets, actor: str) -> list[JobView]:
    entries = [replace(entry, config=_trimmed(entry.config)) for entry in command.assets]
    for name, count in Counter(entry.config.name for entry in entries).items():
        if count > 1:
            raise WheeltapError(f"{count} assets are named {name}: rename all but one")
    if command.only_new:
        _require_new(fleet, entries)
    jobs = []
    for entry in sorted(entries, key=lambda entry: entry.model_of is not None):
        before, record = fleet.assets.records.get(entry.config.name), save_entry(fleet, entry)
        jobs += follow_settings(fleet, before, record, actor)
        if entry.history and record.live is None and not fleet.jobs.is_busy_with(record.lineage):
            jobs.append(start_job(fleet, record, Plan(action="train", files=entry.history), actor))
    unused = [upload for e in command.assets if e.history for upload in e.history.uploads]
    fleet.uploads.delete(unused, sparing=fleet.jobs.claimed_uploads())
    return jobs


def change_asset(fleet: Fleet, command: ops.ChangeAsset, actor: str) -> None:
    record = fleet.assets.named(command.asset, command.revision)
    config = replace(_trimmed(command.config), name=record.name)
    follow_settings(fleet, record, save_entry(fleet, ops.AssetEntry(config, command.agent)), actor)


def remove_asset(fleet: Fleet, command: ops.RemoveAsset, actor: str) -> None:
    record = fleet.assets.named(command.asset, command.revision)
    for pattern in fleet.assets.of_agent(record.agent):  # or it would find the asset again
        if pattern.config.is_pattern and (level := level_of(record, pattern)) is not None:
            fleet.assets.save(replace(pattern, removed=tuple(sorted({*pattern.removed, level}))))
    for job in fleet.jobs.unfinished():
        if job.view.asset == record.name:
            fleet.jobs.finish(job.view.id, state="cancelled")
    fleet.assets.remove(record.name)
    fleet.links.states.pop(record.name, None)
    for incident in fleet.incidents.open_on(record.name, record.agent):
        fleet.incidents.close(incident.id, "the asset was removed")
    prune(fleet)


def _trimmed(config: AssetConfig) -> AssetConfig:
    """A space that was pasted along with a topic would leave the asset blind."""
    topics, follow = (tuple(map(str.strip, each)) for each in (config.topics, config.follow))
    return replace(config, name=config.name.strip(), topics=topics, follow=follow)


def _require_new(fleet: Fleet, entries: Iterable[ops.AssetEntry]) -> None:
    """An asset whose history could not be learned may be added again, as with another option."""
    failures = fleet.jobs.latest_failures()
    for entry in entries:
        known = fleet.assets.records.get(entry.config.name)
        if known and not (
            entry.history and known.live is None and (known.name, known.identity) in failures
        ):
            raise WheeltapError(
                f"there is an asset {known.name} already: choose another name, "
                "or change it with `wheeltap asset apply`"
            )


def save_entry(fleet: Fleet, entry: ops.AssetEntry) -> AssetRecord:
    config, agent = entry.config, fleet.agents.ensure(entry.agent).name
    config.check()
    open_decoder(config, config.kind)  # better refused here than on the agent
    if known := fleet.assets.records.get(config.name):
        record = replace(known, config=config, agent=agent)
        if config.is_pattern:
            for level in members_of(fleet.assets, known):
                save_entry(fleet, ops.AssetEntry(config.member(level), agent))
        if known.agent != agent:
            fleet.links.states.pop(config.name, None)
            for incident in fleet.incidents.open_on(config.name, known.agent):
                fleet.incidents.close(incident.id, f"the asset moved to {agent}")
    elif entry.model_of:
        other = fleet.assets.records.named(entry.model_of)
        record = AssetRecord(config=config, agent=agent, lineage=other.lineage)
        record = replace(
            record, identity=new_identity(), live=other.live, fallbacks=other.fallbacks
        )
    else:
        record = AssetRecord(config=config, agent=agent, lineage=fleet.lineages.create())
        # Whoever brings history has not said that the rows to come are normal.
        record = replace(record, identity=new_identity(), awaits_baseline=not entry.history)
    fleet.assets.save(record)
    if fleet.assets.count_on(agent) > MAX_ASSETS:
        raise WheeltapError(f"an agent watches up to {MAX_ASSETS} assets: put some on another")
    return record
