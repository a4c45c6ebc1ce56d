"""What operators teach: this is normal, this is a fault, this is normal no more."""

from msgspec.structs import replace

from wheeltap_edge.families.registry import FAMILIES
from wheeltap_edge.readings import pack
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.times import to_datetime, to_iso, to_micros, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import FaultView, IncidentView, JobView
from wheeltap_server.fleet.agents.links import EARLIEST, LATEST
from wheeltap_server.fleet.assets.history import rows_of
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.jobs.ledger import Plan

_KEPT_FAULT_ROWS = 20_000  # the beginning of a fault is what must be caught


def train(fleet: Fleet, command: ops.Train, actor: str) -> JobView:
    asset = fleet.assets.records.named(command.asset)
    span = None if command.files else _span(asset, command.span)
    plan = Plan(
        action="train", files=command.files, span=span, shadow=command.shadow, force=command.force
    )
    return start_job(fleet, asset, plan, actor)


def accept_rows(fleet: Fleet, command: ops.AcceptRows, actor: str) -> JobView:
    asset = fleet.assets.records.named(command.asset)
    plan = _lesson(command)
    if command.files:
        return start_job(fleet, asset, replace(plan, files=command.files), actor)
    if command.span.start is None:
        raise WheeltapError("say which rows are normal: give files, or a time with --from")
    span = _span(asset, command.span)
    return start_job(fleet, asset, replace(plan, span=span, name=_regime_name(span)), actor)


def accept_incident(fleet: Fleet, command: ops.AcceptIncident, actor: str) -> JobView:
    incident = _judgeable(fleet, command.incident)
    span = _span_of(incident)
    plan = replace(
        _lesson(command),
        span=span,
        name=_regime_name(span),
        source=incident.traffic and incident.traffic.source,
        incident=incident.id,
    )
    return start_job(fleet, fleet.assets.records.named(incident.asset), plan, actor)


def forget_regime(fleet: Fleet, command: ops.ForgetRegime, actor: str) -> JobView:
    plan = Plan(action="forget", regime=command.regime, shadow=command.shadow)
    return start_job(fleet, fleet.assets.records.named(command.asset), plan, actor)


async def confirm_span(fleet: Fleet, command: ops.ConfirmSpan, actor: str) -> FaultView:
    if command.span.start is None:
        raise WheeltapError("say when the fault began, with --from")
    asset = fleet.assets.records.named(command.asset)
    return await _confirm(fleet, asset, _span(asset, command.span), None)


async def confirm_incident(fleet: Fleet, command: ops.ConfirmIncident, actor: str) -> FaultView:
    incident = _judgeable(fleet, command.incident)
    asset = fleet.assets.records.named(incident.asset)
    return await _confirm(fleet, asset, _span_of(incident), incident)


def list_faults(fleet: Fleet, query: ops.ListFaults, actor: str) -> list[FaultView]:
    return fleet.excerpts.faults(fleet.assets.records.named(query.asset).lineage)


def withdraw_fault(fleet: Fleet, command: ops.WithdrawFault, actor: str) -> None:
    fleet.excerpts.withdraw_fault(command.fault)


def start_job(fleet: Fleet, asset: AssetRecord, plan: Plan, actor: str) -> JobView:
    if plan.action != "train":
        asset.require_live()
    if plan.files and plan.files.options.kind:
        FAMILIES[plan.files.options.kind]  # better refused now than when the job's turn comes
    for upload in plan.uploads:
        fleet.uploads.path(upload)
    if plan.span:
        plan = replace(plan, span=_up_to_now(fleet, asset, plan.span))
    if plan.span and not plan.force:
        _require_no_fault_within(fleet, asset, plan)
    if asset.awaits_baseline:
        fleet.assets.save(replace(asset, awaits_baseline=False))
    return fleet.jobs.add(asset, plan, actor)


def _up_to_now(fleet: Fleet, asset: AssetRecord, span: tuple[int, int]) -> tuple[int, int]:
    """A job may wait for hours, and nobody has said that the rows which come then are normal."""
    (start, end), now, state = span, wall_time(), fleet.links.states.get(asset.name)
    latest = to_micros(state.latest) if state and state.latest else start
    is_clock_ahead = max(start, latest) > now  # the sender's, so ours cannot say where now is
    return span if end != LATEST or is_clock_ahead else (start, now)


def _require_no_fault_within(fleet: Fleet, asset: AssetRecord, plan: Plan) -> None:
    start, end = plan.span or (EARLIEST, LATEST)
    for fault in fleet.excerpts.faults(asset.lineage):
        first, last = to_micros(fault.start), to_micros(fault.end)
        is_apart = plan.source and fault.source and plan.source != fault.source
        if fault.asset == asset.name and first <= end and start <= last and not is_apart:
            raise UpdateRefusedError(
                f"those rows hold confirmed fault {fault.id} ({to_iso(first)} to {to_iso(last)}), "
                "so the live model stays: choose a range without it, or take the fault back "
                "with `wheeltap fault withdraw`"
            )


async def _confirm(
    fleet: Fleet, asset: AssetRecord, span: tuple[int, int], incident: IncidentView | None
) -> FaultView:
    source = incident.traffic.source if incident and incident.traffic else None
    rows = await rows_of(fleet, asset, *span, source=source, with_lead_in=True)
    last = span[0] if rows.times is None else max(span[0], int(rows.times.max()))
    kept = rows.take(slice(_KEPT_FAULT_ROWS))
    fault = FaultView(
        id=0,
        asset=asset.name,
        start=to_datetime(span[0]),
        end=to_datetime(last),
        source=source,
        rows=len(kept),
    )
    with fleet.store.transaction():
        if incident:
            fleet.incidents.mark(incident.id, judgement="fault")
        return fleet.excerpts.add_fault(asset.lineage, fault, pack(kept))


def _lesson(command: ops.AcceptRows | ops.AcceptIncident) -> Plan:
    return Plan(action="learn", regime=command.regime, shadow=command.shadow, force=command.force)


def _judgeable(fleet: Fleet, incident_id: str) -> IncidentView:
    incident = fleet.incidents.get(incident_id)
    if incident.kind == "data":
        raise WheeltapError(
            f"{incident.id} is trouble with the data, which no model can learn: shelve it instead"
        )
    return incident


def _span(asset: AssetRecord, span: ops.Span) -> tuple[int, int]:
    start = asset.micros(span.start) if span.start else EARLIEST
    end = asset.micros(span.end) if span.end else LATEST
    if end <= start:
        raise WheeltapError("the range ends before it begins: swap --from and --to")
    return start, end


def _span_of(incident: IncidentView) -> tuple[int, int]:
    return to_micros(incident.start), to_micros(incident.end) if incident.end else LATEST


def _regime_name(span: tuple[int, int]) -> str:
    return f"since {to_datetime(span[0]):%Y-%m-%d %H.%M}"
