"""How assets are doing, by what their agents report."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from wheeltap_edge.families.signals.operating_limits import parse_limits
from wheeltap_edge.names import fold, some_names
from wheeltap_proto.times import to_datetime, wall_time
from wheeltap_server.api.views import AssetView, ConfigView
from wheeltap_server.fleet.agents.status import problems_of
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet


def is_deployed(fleet: Fleet, record: AssetRecord) -> bool:
    state, assigned = fleet.links.states.get(record.name), fleet.assets.assigned(record)
    if not (record.live and fleet.links.is_answering(record.agent)):
        return False
    if record.config.is_pattern:
        link = fleet.links.open[record.agent]
        sent, _ = fleet.assets.fitted(record, link.capabilities)  # it has no state
        return not link.is_held and (sent.model, sent.shadow) == (assigned.model, assigned.shadow)
    shadow = state.shadow.model if state and state.shadow else None
    return state is not None and (state.model, shadow) == (assigned.model, assigned.shadow)


def missing_limits(fleet: Fleet, record: AssetRecord) -> list[str]:
    """Those of its settings that its live version lacks, as after a rollback or an import."""
    if not (record.live and (wanted := record.config.training.limit)):
        return []
    held = parse_limits(fleet.lineages.version(record.lineage, record.live).limits, None)
    known = {replace(each, signal=fold(each.signal)) for each in held}
    limits = parse_limits(wanted, None)
    return [e.condition for e in limits if replace(e, signal=fold(e.signal)) not in known]


def views_of(fleet: Fleet, records: Iterable[AssetRecord]) -> list[AssetView]:
    now, failures = wall_time(), fleet.jobs.latest_failures()
    open_incidents, severities = fleet.incidents.open_by_asset()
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
        if record.live is None and not (record.lineage in busy or record.awaits_baseline):
            job = failures.get((record.name, record.identity))
            problems += (
                f"it has no model, as job {job.id} failed: {job.error}"
                if job
                else "it has no model, and none is on its way: use `wheeltap model train`",
            )
        if record.lineage not in busy and (missing := missing_limits(fleet, record)):
            problems += (
                f"version {record.live} does not watch {some_names(missing)}, which its settings "
                "ask for: promote one that does, or save them again with `wheeltap asset apply`",
            )
        until, deployed = record.maintenance_until(now), is_deployed(fleet, record)
        views.append(
            AssetView(
                name=record.name,
                agent=record.agent,
                revision=record.revision,
                status=status,
                severity=severities.get(record.name),
                model=record.live,
                shadow=record.shadow,
                running=record.live if deployed else _running(fleet, record),
                base=fleet.lineages.records[record.lineage].head,
                is_deployed=deployed,
                is_training=record.lineage in busy,
                open_incidents=open_incidents[record.name],
                maintenance_until=to_datetime(until) if until else None,
                problems=problems,
                state=state,
                config=msgspec.convert(record.config, ConfigView, from_attributes=True),
            )
        )
    return views


def _running(fleet: Fleet, record: AssetRecord) -> int | None:
    """One model may be several versions, as when it is imported twice."""
    state = fleet.links.states.get(record.name)
    versions = fleet.lineages.records[record.lineage].versions.values()
    same = [each.number for each in versions if state and each.model == state.model]
    return record.live if record.live in same else max(same, default=None)
