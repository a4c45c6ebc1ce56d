"""The list of incidents, and one incident with its evidence."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo

from msgspec.structs import replace
from starlette.responses import Response

from wheeltap_edge.families.registry import schema_of
from wheeltap_proto.times import MINUTE
from wheeltap_proto.traffic import Sample
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AssetView, IncidentView
from wheeltap_server.charts.drawing import TimeAxis
from wheeltap_server.console.fields import read_fields
from wheeltap_server.console.json_api import export_incidents
from wheeltap_server.console.pages.asset import latest_time
from wheeltap_server.console.pages.charts import show_chart
from wheeltap_server.console.visit import Visit, page
from wheeltap_server.fleet.incidents import judgements, search
from wheeltap_server.recurring import Case, folded, recurring_cases

_A_PAGE = 50  # rows
_MOST_FOLDED = 500  # incidents in a page's rows, or searched for one's recurrences
_NEARBY = 30 * MINUTE
_NEIGHBOURS = 10
_LEAST_CONTEXT = timedelta(minutes=5)


@page
async def list_page(visit: Visit) -> Response:
    query = _query(visit)
    # What waits for someone is a list to work through, so none of it is hidden.
    folds = not (query.unseen or visit.request.query_params.get("each"))
    found = await visit.ask(replace(query, limit=1 + (_MOST_FOLDED if folds else _A_PAGE)))
    shown = found[:_MOST_FOLDED] if folds else found[:_A_PAGE]
    if len(rows := folded(shown)) > _A_PAGE:
        shown = shown[: shown.index(rows[_A_PAGE].latest)]
    return visit.show(
        "incidents",
        query=query,
        names=sorted(visit.fleet.assets.records),
        incidents=shown,
        folds=folds,
        has_more=len(found) > len(shown),
    )


@page
async def download(visit: Visit) -> Response:
    query = replace(_query(visit), before=None)
    return export_incidents(visit.fleet, query, visit.request.path_params["format"])


@page
async def incident_page(visit: Visit) -> Response:
    incident, asset = await _incident(visit)
    versions = await visit.ask(ops.ListVersions(asset.name)) if asset else []
    record = judgements.asset_of(visit.fleet, incident)
    job = judgements.acceptance_of(visit.fleet, incident) if record else None
    nearby, in_all = search.around(visit.fleet.store, incident, _NEARBY, _NEIGHBOURS)
    lesson = next((each for each in versions if job and each.job == job.view.id), None)
    model = record and visit.fleet.lineages.scoring_model(record.lineage, record.live)
    fault = judgements.fault_of(visit.fleet, record, incident) if record else None
    naming = judgements.naming_of(visit.fleet, fault) if fault and fault.name else None
    base = next((each for each in versions if asset and each.number == asset.base), None)
    return visit.show(
        "incident",
        case=await _case_of(visit, incident),
        naming=await visit.ask(ops.GetJob(naming.view.id)) if naming else None,
        fault_names=base.faults if base else (),
        has_waveform=bool(model and incident.signals and schema_of(model.manifest).waveforms),
        incident=incident,
        asset=asset,
        job=await visit.ask(ops.GetJob(job.view.id)) if job else None,
        lesson=lesson,
        earlier=record.earlier if record else (),
        fault=fault,
        raised_by=next((each.number for each in versions if each.model == incident.model), None),
        regimes=base.regimes if base else (),
        flows=_by_field(incident.traffic.samples if incident.traffic else (), visit.zone),
        around=TimeAxis.around(incident.start, incident.start, timedelta(microseconds=_NEARBY)),
        nearby=nearby,
        further=in_all - len(nearby),
    )


@page
async def incident_chart(visit: Visit) -> Response:
    incident, asset = await _incident(visit)
    end = max(incident.end or latest_time(asset), incident.start)
    context = max(_LEAST_CONTEXT, end - incident.start)
    shown = TimeAxis.around(incident.start, end, context)
    last = min(shown.end, max(end, latest_time(asset)))
    names = tuple(each.name for each in incident.signals)
    query = ops.GetTrace(incident.asset, shown.start, last, names, incident.model)
    return await show_chart(visit, query, [incident])


@page
async def download_waveform(visit: Visit) -> Response:
    incident, _ = await _incident(visit)
    name = {"Content-Disposition": f'attachment; filename="incident-{incident.id}.wav"'}
    return Response(await visit.ask(ops.GetWaveform(incident.id)), 200, name, "audio/wav")


def _query(visit: Visit) -> ops.ListIncidents:
    fields = (item for item in visit.request.query_params.multi_items() if item[0] != "each")
    query = read_fields(fields, ops.ListIncidents, visit.zone)
    is_reversed = query.since and query.until and query.until < query.since
    return replace(query, since=query.until, until=query.since) if is_reversed else query


async def _incident(visit: Visit) -> tuple[IncidentView, AssetView | None]:
    """Incidents outlive their asset."""
    incident = await visit.ask(ops.GetIncident(visit.request.path_params["incident"]))
    is_known = judgements.asset_of(visit.fleet, incident)
    return incident, await visit.ask(ops.GetAsset(incident.asset)) if is_known else None


async def _case_of(visit: Visit, incident: IncidentView) -> Case[IncidentView]:
    latest = await visit.ask(ops.ListIncidents(incident.asset, limit=_MOST_FOLDED))
    others = (each for each in latest if each.id != incident.id)
    return recurring_cases([incident, *others])[0]


def _by_field(flows: Sequence[Sample], zone: tzinfo) -> dict[str, list[str]]:
    """Flows have many fields and an incident keeps few flows, so each field gets a row."""
    fields = dict.fromkeys(field for flow in flows for field in flow)
    return {field: [_cell(field, flow.get(field), zone) for flow in flows] for field in fields}


def _cell(field: str, value: float | str | None, zone: tzinfo) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    if field == "time" and value:
        with suppress(ValueError, OverflowError):  # a record may have a "time" of its own
            return datetime.fromisoformat(value).astimezone(zone).time().isoformat("milliseconds")
    return value or ""
