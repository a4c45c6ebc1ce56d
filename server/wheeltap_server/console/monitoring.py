"""The server's metrics and health. Its metrics cover the whole fleet, so one target is enough."""

import asyncio
from collections import Counter
from functools import partial
from http import HTTPStatus
from typing import get_args

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from wheeltap_edge.monitoring.metrics import MEDIA_TYPE, Metrics
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AgentView, AssetView, JobState
from wheeltap_server.console.conditions import condition_of
from wheeltap_server.console.json_api import admit
from wheeltap_server.fleet.handlers.dispatch import perform


async def is_alive(request: Request) -> Response:
    return PlainTextResponse("ok\n")


async def is_ready(request: Request) -> Response:
    fleet = request.app.state.site.fleet
    troubles = {
        "the server cannot write to its disk, so incidents wait\n": fleet.store.failure,
        "Ray is not up, so jobs wait\n": not fleet.ray.is_up,
    }
    text = "".join(trouble for trouble, holds in troubles.items() if holds)
    return PlainTextResponse(
        text or "ok\n", HTTPStatus.SERVICE_UNAVAILABLE if text else HTTPStatus.OK
    )


async def metrics(request: Request) -> Response:
    fleet, actor = admit(request)
    server = await perform(fleet, ops.GetServer(), actor)
    agents = await perform(fleet, ops.ListAgents(), actor)
    assets = await perform(fleet, ops.ListAssets(), actor)
    found = Metrics()
    found.add("ray_up", "1 while jobs can run.", server.ray_is_up)
    found.add("server_can_write", "1 while incidents can be stored.", server.can_write)
    found.add("server_problems", "Troubles of the server itself.", len(server.problems))
    jobs = Counter(fleet.jobs.view(job).state for job in fleet.jobs.records)
    for state in get_args(JobState):
        found.add("jobs", "Jobs on record.", jobs[state], state=state)
    content = await asyncio.to_thread(_with_fleet, found, agents, assets)
    return Response(content, media_type=MEDIA_TYPE)


def _with_fleet(found: Metrics, agents: list[AgentView], assets: list[AssetView]) -> bytes:
    for agent in (each for each in agents if each.status in ("up", "down", "unapproved")):
        found.add_agent(agent.name, len(agent.problems), agent.undelivered)
        add = partial(found.add, agent=agent.name)
        add("agent_up", "1 while the agent answers the server.", agent.status == "up")
        add(
            "agent_certificate_expiry_timestamp_seconds",
            "When the agent's certificate expires, unless it is renewed.",
            agent.certificate_expires.timestamp() if agent.certificate_expires else None,
        )
    for asset in assets:
        own = {"asset": asset.name, "agent": asset.agent}
        found.add_asset(asset.status, len(asset.problems), asset.current_state, **own)
        add = partial(found.add, asset=asset.name, agent=asset.agent)
        shown = "1 for the condition that the console shows for the asset."
        add("asset_condition", shown, 1, condition=condition_of(asset).kind)
        add("asset_in_maintenance", "1 during planned maintenance.", bool(asset.maintenance_until))
        add("asset_open_incidents", "Incidents that have not ended.", asset.open_incidents)
    return found.to_bytes()
