"""What operators teach: this is normal, this is a fault of that name, this is normal no more."""

from datetime import timedelta

from msgspec.structs import replace

from wheeltap_edge.families.registry import FAMILIES, schema_of
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Samples, pack
from wheeltap_proto.errors import NotFoundError, UpdateRefusedError, WheeltapError
from wheeltap_proto.naming import checked_name
from wheeltap_proto.times import to_datetime, to_micros, wall_time
from wheeltap_proto.traffic import DEVICE_DOWN
from wheeltap_server.api import operations as ops
from wheeltap_server.api.errors import ChangedError
from wheeltap_server.api.views import FaultView, IncidentView, JobView
from wheeltap_server.fleet.agents.links import LATEST
from wheeltap_server.fleet.assets.history import rows_of, span_of
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.incidents import judgements
from wheeltap_server.fleet.incidents.approval import conversations_of
from wheeltap_server.fleet.incidents.overlap import span_alone, span_of_incident, without_others
from wheeltap_server.fleet.incidents.search import find
from wheeltap_server.fleet.jobs.ledger import Plan
from wheeltap_server.learn.records.outages import outage_of

_KEPT_FAULT_ROWS = 20_000  # the beginning of a fault is what must be caught


def train(fleet: Fleet, command: ops.Train, actor: str) -> JobView:
    asset = fleet.assets.named(command.asset, command.revision)
    span = None if command.files else span_of(asset, command.span)
    plan = Plan(
        action="train", files=command.files, span=span, shadow=command.shadow, force=command.force
    )
    return start_job(fleet, asset, plan, actor)


def accept_rows(fleet: Fleet, command: ops.AcceptRows, actor: str) -> JobView:
    asset = fleet.assets.named(command.asset, command.revision)
    if command.files:
        return start_job(fleet, asset, replace(_lesson(command), files=command.files), actor)
    if command.span.start is None:
        raise WheeltapError("say which rows are normal: give files, or a time with --from")
    span = span_of(asset, command.span)
    covers = judgements.covered(fleet, asset, span)
    plan = replace(_lesson(command), span=span, name=_regime_name(asset, span), covers=covers)
    return start_job(fleet, asset, plan, actor)


def accept_incident(fleet: Fleet, command: ops.AcceptIncident, actor: str) -> JobView:
    incident, asset = _judgeable(fleet, command)
    if incident.judgement == "fault":
        raise UpdateRefusedError(
            "that incident is a confirmed fault, so it is not learned: take that back first with "
            "`wheeltap fault withdraw`"
        )
    job = judgements.acceptance_of(fleet, incident)
    if job and judgements.stands(fleet, asset, job):
        return fleet.jobs.view(job.view.id)
    span = span_of_incident(incident) if command.force else span_alone(fleet, incident)
    plan = replace(
        _lesson(command),
        span=span,
        name=_regime_name(asset, span),
        source=incident.traffic and incident.traffic.source,
        conversations=conversations_of(incident),
        incident=incident.id,
    )
    fleet.incidents.acknowledge(incident, actor)
    return start_job(fleet, asset, plan, actor)


def forget_regime(fleet: Fleet, command: ops.ForgetRegime, actor: str) -> JobView:
    plan = Plan(action="forget", regime=command.regime, shadow=command.shadow)
    return start_job(fleet, fleet.assets.named(command.asset, command.revision), plan, actor)


async def confirm_span(fleet: Fleet, command: ops.ConfirmSpan, actor: str) -> FaultView:
    if command.span.start is None:
        raise WheeltapError("say when the fault began, with --from")
    asset = fleet.assets.named(command.asset, command.revision)
    name = _name_for(fleet, asset, command.fault_name)
    fault, rows = await _fault(fleet, asset, span_of(asset, command.span), None)
    with fleet.store.transaction():
        kept = fleet.excerpts.add_fault(asset.lineage, fault, rows)
        return _named(fleet, asset, kept, name, actor)


async def confirm_incident(fleet: Fleet, command: ops.ConfirmIncident, actor: str) -> FaultView:
    incident, asset = _judgeable(fleet, command)
    name = _name_for(fleet, asset, command.fault_name)
    if incident.judgement == "fault" and (known := judgements.fault_of(fleet, asset, incident)):
        with fleet.store.transaction():
            return _named(fleet, asset, replace(known, incident=incident.id), name, actor)
    fault, rows = await _fault(fleet, asset, span_of_incident(incident), incident)
    if (incident := fleet.incidents.get(incident.id)).judgement == "normal":
        raise UpdateRefusedError(
            "that incident was accepted as normal, so the model would miss it: undo that first "
            "with `wheeltap model rollback` or `wheeltap model forget`"
        )
    with fleet.store.transaction():
        fleet.incidents.acknowledge(incident, actor)
        fleet.incidents.judge([incident.id], before=None, after="fault")
        kept = fleet.excerpts.add_fault(asset.lineage, replace(fault, incident=incident.id), rows)
        return _named(fleet, asset, kept, name, actor)


def forget_name(fleet: Fleet, command: ops.ForgetName, actor: str) -> JobView:
    asset = fleet.assets.named(command.asset, command.revision)
    name, faults = checked_name(command.fault_name), fleet.excerpts.faults(asset.lineage)
    head = fleet.assets.base_model(asset)
    known = [*dict.fromkeys([*head.faults, *filter(None, (fault.name for fault in faults))])]
    if name.casefold() not in map(str.casefold, known):
        advice = f"give one of {some_names(known)}" if known else "it knows no names"
        raise NotFoundError(f"{asset.name} has no fault named {name!r}: {advice}")
    for fault in faults:
        if (fault.name or "").casefold() == name.casefold():  # or a new model would learn it again
            fleet.excerpts.revise_fault(replace(fault, name=None))
    return start_job(fleet, asset, Plan(action="forget", fault=name), actor)


def list_faults(fleet: Fleet, query: ops.ListFaults, actor: str) -> list[FaultView]:
    return fleet.excerpts.faults(fleet.assets.named(query.asset).lineage)


def withdraw_fault(fleet: Fleet, command: ops.WithdrawFault, actor: str) -> None:
    if fault := fleet.excerpts.withdraw_fault(command.fault):
        until = fault.start + timedelta(microseconds=1)
        query = ops.ListIncidents(fault.asset, since=fault.start, until=until, limit=ops.MAX_PAGE)
        about = (each.id for each in find(fleet.store, query) if judgements.is_about(fault, each))
        fleet.incidents.judge(about, before="fault", after=None)
        if fault.name and (asset := fleet.assets.records.get(fault.asset)) and asset.live:
            start_job(fleet, asset, Plan(action="forget", case=fault.case), actor)


def start_job(fleet: Fleet, asset: AssetRecord, plan: Plan, actor: str) -> JobView:
    """Asked again while it is under way or its lesson stands, it is the same job."""
    if plan.action != "train":
        asset.require_live()
    if plan.files and plan.files.options.kind:
        FAMILIES[plan.files.options.kind]  # better refused now than when the job's turn comes
    for upload in plan.uploads:
        fleet.uploads.path(upload)
    if plan.span:
        plan = replace(plan, span=_up_to_now(fleet, asset, plan.span))
    if not plan.force:
        judgements.require_no_fault_within(fleet, asset, plan)
    for job in fleet.jobs.records.values():
        is_same = (job.view.asset, job.identity, job.plan) == (asset.name, asset.identity, plan)
        if is_same and judgements.stands(fleet, asset, job):
            return fleet.jobs.view(job.view.id)
    return fleet.jobs.add(asset, plan, actor)


def _name_for(fleet: Fleet, asset: AssetRecord, given: str | None) -> str | None:
    """Checked before the fault is kept, so that a refusal changes nothing."""
    if given is None:
        return None
    if not schema_of(fleet.assets.base_model(asset).manifest).grid:
        raise WheeltapError("only faults in signals can be named: confirm it without a name")
    return checked_name(given)


def _named(
    fleet: Fleet, asset: AssetRecord, fault: FaultView, name: str | None, actor: str
) -> FaultView:
    """With the job that teaches its name, unless the model knows it by that already."""
    if name is None:
        return fault
    fleet.excerpts.revise_fault(fault := replace(fault, name=name))
    naming = fleet.assets.base_model(asset).manifest.naming
    is_known = naming and any((e.fault, e.case) == (name, fault.case) for e in naming.examples)
    if is_known and not fleet.jobs.is_busy_with(asset.lineage):
        return fault
    job = start_job(fleet, asset, Plan(action="name", fault=name, case=fault.case), actor)
    return replace(fault, job=job.id)


def _up_to_now(fleet: Fleet, asset: AssetRecord, span: tuple[int, int]) -> tuple[int, int]:
    """A job may wait for hours, and nobody has said that the rows which come then are normal."""
    (start, end), now, state = span, wall_time(), fleet.links.states.get(asset.name)
    latest = to_micros(state.latest) if state and state.latest else start
    is_clock_ahead = max(start, latest) > now  # the sender's, so ours cannot say where now is
    return span if end != LATEST or is_clock_ahead else (start, now)


async def _fault(
    fleet: Fleet, asset: AssetRecord, span: tuple[int, int], incident: IncidentView | None
) -> tuple[FaultView, bytes]:
    """Of a device that was down, the rows are all of other hosts, and only tell the time."""
    source = incident.traffic.source if incident and incident.traffic else None
    is_down = incident and incident.traffic and incident.class_ == DEVICE_DOWN
    rows = await rows_of(fleet, asset, *span, source=None if is_down else source, with_lead_in=True)
    kept = rows.take(slice(0 if is_down else _KEPT_FAULT_ROWS))
    if incident and isinstance(kept, Samples):
        kept = without_others(fleet, asset, incident, kept)
    end = span[0] if rows.times is None else int(rows.times.max())
    fault = FaultView(
        id=0,
        asset=asset.name,
        start=to_datetime(span[0]),
        end=to_datetime(end),
        outage=outage_of(incident, end) if incident else None,
        source=source,
        rows=len(kept),
    )
    if fleet.assets.named(asset.name).identity != asset.identity:
        raise ChangedError(f"{asset.name} was removed and added again meanwhile: look at it again")
    judgements.require_not_being_learned(fleet, fault)
    return fault, pack(kept)


def _lesson(command: ops.AcceptRows | ops.AcceptIncident) -> Plan:
    return Plan(action="learn", regime=command.regime, shadow=command.shadow, force=command.force)


def _judgeable(
    fleet: Fleet, command: ops.AcceptIncident | ops.ConfirmIncident
) -> tuple[IncidentView, AssetRecord]:
    incident = fleet.incidents.get(command.incident, command.revision)
    if incident.kind == "data":
        raise WheeltapError(
            f"{incident.id} is trouble with the data, which no model can learn: shelve it instead"
        )
    if (asset := judgements.asset_of(fleet, incident)) is None:
        raise ChangedError(f"the {incident.asset} that had this incident was removed")
    return incident, asset


def _regime_name(asset: AssetRecord, span: tuple[int, int]) -> str:
    return f"since {asset.local(span[0], '%F %H.%M')}"
