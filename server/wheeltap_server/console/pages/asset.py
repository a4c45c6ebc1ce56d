"""One asset: its charts, incidents, regimes and versions."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from starlette.responses import Response

from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.training import TrainOptions
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AssetView, JobView
from wheeltap_server.charts.drawing import TimeAxis
from wheeltap_server.console.forms import fields_of, texts_of
from wheeltap_server.console.pages.charts import show_chart
from wheeltap_server.console.pages.window import Window
from wheeltap_server.console.visit import Notice, Visit, action, page
from wheeltap_server.fleet.incidents.judgements import asset_of
from wheeltap_server.inventory import has_inventory
from wheeltap_server.tables.options import TableOptions

_INCIDENTS_SHOWN = 8
_JOB_SHOWN_FOR = timedelta(minutes=30)


class _Choice(Window):
    signal: tuple[str, ...] = ()


@page
async def asset_page(visit: Visit) -> Response:
    if visit.fleet.assets.was_removed(name := visit.request.path_params["asset"]):
        notice = Notice(f"{name} was removed. Its incidents stay")
        return visit.go(f"/incidents?{urlencode({'asset': name})}", notice)
    asset, choice = await _asset(visit), visit.query(_Choice)
    incidents = await visit.ask(ops.ListIncidents(asset.name, limit=_INCIDENTS_SHOWN))
    versions = await visit.ask(ops.ListVersions(asset.name))
    record = visit.fleet.assets.records[asset.name]
    model = visit.fleet.lineages.scoring_model(record.lineage, record.live)
    return visit.show(
        "asset",
        has_inventory=model is not None and has_inventory(model.manifest),
        asset=asset,
        window=choice,
        span=_span(asset, choice),
        job=await _recent_job(visit, asset),
        incidents=[each for each in incidents if asset_of(visit.fleet, each)],
        versions=versions[::-1],
        live=next((each for each in versions if each.number == asset.model), None),
        base=next((each for each in versions if each.number == asset.base), None),
        earlier=record.earlier,
        faults=await visit.ask(ops.ListFaults(asset.name)),
    )


@page
async def asset_chart(visit: Visit) -> Response:
    asset, choice = await _asset(visit), visit.query(_Choice)
    shown = span = _span(asset, choice)
    if not choice.is_live:  # what lies around a range helps to judge it
        shown = TimeAxis.around(*span, span.length / 4)
    query = ops.GetTrace(asset.name, *shown, choice.signal)
    incidents = await visit.ask(ops.ListIncidents(asset.name, since=shown.start, until=shown.end))
    return await show_chart(visit, query, incidents, None if choice.is_live else shown.band(*span))


@action
async def settings_page(visit: Visit) -> Response:
    asset = await _asset(visit)
    return visit.show(
        "settings",
        asset=asset,
        agents=await visit.ask(ops.ListAgents()),
        draft=visit.draft(texts_of(asset.config) | {"agent": asset.agent}),
        fields=fields_of(AssetConfig),
        training=fields_of(TrainOptions),
    )


@action
async def upload_page(visit: Visit) -> Response:
    asset = await _asset(visit)
    return visit.show(
        "upload",
        asset=asset,
        draft=visit.draft({"purpose": "learn" if asset.model else "train"}),
        fields=fields_of(ops.AcceptRows),
        reading=fields_of(TableOptions),
    )


@page
async def download_model(visit: Visit) -> Response:
    asked = visit.request.path_params
    content = await visit.ask(ops.ExportModel(asked["asset"], asked["version"]))
    return Response(content, media_type="application/zip")


async def _recent_job(visit: Visit, asset: AssetView) -> JobView | None:
    """Its latest job, until that is old news. Without a model, why that is so never gets old."""
    for job in await visit.ask(ops.ListJobs(asset.name, limit=1)):
        if not (job.finished and asset.model and datetime.now(UTC) - job.finished > _JOB_SHOWN_FOR):
            return job
    return None


def latest_time(asset: AssetView | None) -> datetime:
    """By the data's own clock, which is not ours when it is replayed."""
    return (asset and asset.state and asset.state.latest) or datetime.now(UTC)


async def _asset(visit: Visit) -> AssetView:
    return await visit.ask(ops.GetAsset(visit.request.path_params["asset"]))


def _span(asset: AssetView, window: Window) -> TimeAxis:
    return window.axis(latest_time(asset))
