"""An incident is accepted as normal, or confirmed as a fault, and never both."""

from collections.abc import Collection

from wheeltap_proto.errors import UpdateRefusedError
from wheeltap_proto.times import to_datetime, to_micros
from wheeltap_server.api.operations import MAX_PAGE, ListIncidents
from wheeltap_server.api.views import FaultView, IncidentView
from wheeltap_server.fleet.agents.links import LATEST
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.incidents.search import find
from wheeltap_server.fleet.jobs.ledger import JobRecord, Plan


def asset_of(fleet: Fleet, incident: IncidentView) -> AssetRecord | None:
    """None once it is removed, even if another asset has taken its name."""
    asset, owner = fleet.assets.records.get(incident.asset), fleet.incidents.owner_of(incident.id)
    return asset if asset and owner and owner.identity == asset.identity else None


def acceptance_of(fleet: Fleet, incident: IncidentView) -> JobRecord | None:
    """The latest job that set out to learn it as normal."""
    jobs = (job for job in fleet.jobs.records.values() if incident.id in job.plan.accepts)
    return max(jobs, key=lambda job: job.view.id, default=None)


def naming_of(fleet: Fleet, fault: FaultView) -> JobRecord | None:
    """The latest job that set out to teach its name."""
    jobs = (job for job in fleet.jobs.records.values() if fault.case.is_of(job.plan.case))
    return max(jobs, key=lambda job: job.view.id, default=None)


def stands(fleet: Fleet, asset: AssetRecord, job: JobRecord) -> bool:
    """Whether asking for it again would only learn the same twice."""
    if not job.view.is_over:
        return True
    lineage, taught = fleet.lineages.records[asset.lineage], job.view.version
    if not (job.plan.action == "learn" and lineage.head and taught and taught in lineage.versions):
        return False
    # A model that was trained anew descends from the old one, but has none of its regimes.
    is_named = set(lineage.versions[taught].step.regimes) <= set(
        lineage.versions[lineage.head].regimes
    )
    return is_named and fleet.lineages.holds_lesson(asset.lineage, lineage.head, taught)


def fault_of(fleet: Fleet, asset: AssetRecord, incident: IncidentView) -> FaultView | None:
    faults = fleet.excerpts.faults(asset.lineage)
    return next((fault for fault in faults if is_about(fault, incident)), None)


def is_about(fault: FaultView, incident: IncidentView) -> bool:
    source = incident.traffic.source if incident.traffic else None
    return (fault.asset, fault.start, fault.source) == (incident.asset, incident.start, source)


def covered(fleet: Fleet, asset: AssetRecord, span: tuple[int, int]) -> tuple[str, ...]:
    """The incidents that lie at least half within a span. A hand never drags to the second."""
    state = fleet.links.states.get(asset.name)
    latest = to_micros(state.latest) if state and state.latest else span[1]
    until = None if span[1] == LATEST else to_datetime(span[1])
    query = ListIncidents(asset.name, since=to_datetime(span[0]), until=until, limit=MAX_PAGE)
    found = []
    for incident in find(fleet.store, query):
        start, end = to_micros(incident.start), to_micros(incident.end) if incident.end else latest
        if incident.kind != "data" and 2 * (min(end, span[1]) - max(start, span[0])) >= end - start:
            found.append(incident.id)
    return tuple(found)


def require_no_fault_within(fleet: Fleet, asset: AssetRecord, plan: Plan) -> None:
    for fault in fleet.excerpts.faults(asset.lineage):
        if fault.asset == asset.name and _overlap(plan, fault):
            first, last = (asset.local(to_micros(time)) for time in (fault.start, fault.end))
            raise UpdateRefusedError(
                f"those rows hold confirmed fault {fault.id} ({first} to {last}), so the live "
                "model stays: choose a range without it, or take the fault back with "
                "`wheeltap fault withdraw`"
            )


def require_not_being_learned(fleet: Fleet, fault: FaultView) -> None:
    for job in fleet.jobs.unfinished():
        if job.view.asset == fault.asset and _overlap(job.plan, fault):
            raise UpdateRefusedError(
                f"{job.view.actor} has said that those rows are normal, and job {job.view.id} is "
                "learning them: stop it first with `wheeltap job cancel`"
            )


def review(fleet: Fleet, assets: Collection[str]) -> None:
    """An incident counts as accepted for as long as its asset's models hold that lesson."""
    taught: dict[bool, set[str]] = {True: set(), False: set()}
    for job in fleet.jobs.records.values():
        if job.view.asset in assets and job.view.version and job.plan.accepts:
            asset = fleet.assets.records[job.view.asset]
            if job.identity == asset.identity:
                holds = any(
                    fleet.lineages.holds_lesson(asset.lineage, number, job.view.version)
                    for number in filter(None, (asset.live, asset.shadow))
                )
                taught[holds].update(job.plan.accepts)
    fleet.incidents.judge(taught[False] - taught[True], before="normal", after=None)
    fleet.incidents.judge(taught[True], before=None, after="normal")


def _overlap(plan: Plan, fault: FaultView) -> bool:
    if plan.span is None or (plan.source and fault.source and plan.source != fault.source):
        return False
    return to_micros(fault.start) <= plan.span[1] and plan.span[0] <= to_micros(fault.end)
