"""The server's metrics and health. Its metrics cover the whole fleet, so one target is enough."""

import asyncio
from collections import Counter
from http import HTTPStatus
from typing import get_args

from prometheus_client.core import Metric
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from wheeltap_edge.monitoring.metrics import (
    MEDIA_TYPE,
    AgentFigures,
    AssetFigures,
    Exposition,
    agent_metrics,
    asset_metrics,
    metric,
)
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AgentView, AssetView, JobState
from wheeltap_server.console.conditions import condition_of
from wheeltap_server.console.json_api import admit
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.dispatch import perform


async def is_alive(request: Request) -> Response:
    return PlainTextResponse("ok\n")


async def is_ready(request: Request) -> Response:
    if request.app.state.site.fleet.ray.is_up:
        return PlainTextResponse("ok\n")
    return PlainTextResponse("Ray is not up, so jobs wait\n", HTTPStatus.SERVICE_UNAVAILABLE)


async def metrics(request: Request) -> Response:
    fleet, actor = admit(request)
    server = await perform(fleet, ops.GetServer(), actor)
    agents = await perform(fleet, ops.ListAgents(), actor)
    assets = await perform(fleet, ops.ListAssets(), actor)
    own = [
        metric("ray_up", "1 while jobs can run.", (), {(): server.ray_is_up}),
        metric(
            "server_problems", "Troubles with Ray or a webhook.", (), {(): len(server.problems)}
        ),
        _jobs(fleet),
    ]
    content = await asyncio.to_thread(
        lambda: Exposition([*own, *_of_agents(agents), *_of_assets(assets)]).to_bytes()
    )
    return Response(content, media_type=MEDIA_TYPE)


def _jobs(fleet: Fleet) -> Metric:
    counts = Counter(fleet.jobs.view(job).state for job in fleet.jobs.records)
    states = get_args(JobState)
    return metric("jobs", "Jobs on record.", ("state",), {(each,): counts[each] for each in states})


def _of_agents(everyone: list[AgentView]) -> list[Metric]:
    agents = [each for each in everyone if each.status in ("up", "down")]
    return [
        *agent_metrics([AgentFigures(a.name, len(a.problems), a.undelivered) for a in agents]),
        metric(
            "agent_up",
            "1 while the agent answers the server.",
            ("agent",),
            {(each.name,): each.status == "up" for each in agents},
        ),
        metric(
            "agent_certificate_expiry_timestamp_seconds",
            "When the agent's certificate expires, unless it is renewed.",
            ("agent",),
            {(a.name,): a.certificate_expires.timestamp() for a in agents if a.certificate_expires},
        ),
    ]


def _of_assets(assets: list[AssetView]) -> list[Metric]:
    figures = [
        AssetFigures(each.name, each.agent, each.status, len(each.problems), each.current_state)
        for each in assets
    ]
    return [
        *asset_metrics(figures),
        metric(
            "asset_condition",
            "1 for the condition that the console shows for the asset.",
            ("asset", "agent", "condition"),
            {(each.name, each.agent, condition_of(each).kind): 1 for each in assets},
        ),
        metric(
            "asset_in_maintenance",
            "1 during planned maintenance.",
            ("asset", "agent"),
            {(each.name, each.agent): each.maintenance_until is not None for each in assets},
        ),
        metric(
            "asset_open_incidents",
            "Incidents that have not ended.",
            ("asset", "agent"),
            {(each.name, each.agent): each.open_incidents for each in assets},
        ),
    ]
