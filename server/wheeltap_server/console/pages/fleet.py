"""The fleet, trouble first; and the steps that lead to one."""

import socket
from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.incident import SEVERITIES
from wheeltap_proto.training import TrainOptions
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AgentView, AssetView, IncidentView
from wheeltap_server.console import trends
from wheeltap_server.console.conditions import KINDS, Kind, condition_of, urgency_of
from wheeltap_server.console.forms import fields_of
from wheeltap_server.console.visit import Visit, page
from wheeltap_server.tables.options import TableOptions

_ASSETS_A_PAGE = 100
_AGENTS_SHOWN = 12
_INCIDENTS_SHOWN = 6


class _Choice(Struct):
    condition: Kind | None = None
    find: str = ""
    page: Annotated[int, Meta(ge=1)] = 1
    all_agents: bool = False


@page
async def fleet_page(visit: Visit) -> Response:
    assets, choice = await visit.ask(ops.ListAssets()), visit.query(_Choice)
    if not assets:
        return await setup_page(visit)
    kinds = {asset.name: condition_of(asset).kind for asset in assets}
    chosen = [
        asset
        for asset in assets
        if choice.condition in (None, kinds[asset.name]) and _mentions(asset, choice.find)
    ]
    chosen.sort(key=lambda asset: urgency_of(asset, kinds[asset.name]))
    agents = sorted(await visit.ask(ops.ListAgents()), key=_agent_urgency)
    first = (choice.page - 1) * _ASSETS_A_PAGE
    return visit.show(
        "fleet",
        choice=choice,
        counts=dict.fromkeys(KINDS, 0) | Counter(kinds.values()),
        incidents=await _needing_attention(visit),
        assets=chosen[first : first + _ASSETS_A_PAGE],
        first=first,
        matching=len(chosen),
        trends=visit.site.trends,
        trend_minutes=trends.MINUTES,
        agents=agents if choice.all_agents else agents[:_AGENTS_SHOWN],
        agent_count=len(agents),
    )


async def setup_page(visit: Visit) -> Response:
    listening = visit.fleet.listening
    is_everywhere = listening != listening.from_this_machine()
    hosts = (
        *visit.fleet.settings.public_names,
        socket.gethostname() if is_everywhere else listening.host,
    )
    return visit.show(
        "setup",
        agents=await visit.ask(ops.ListAgents()),
        has_assets=bool(visit.fleet.assets.records),
        dial=listening._replace(host=hosts[0]),
        draft=visit.draft(),
        fields=fields_of(AssetConfig) | fields_of(TableOptions),
        training=fields_of(TrainOptions),
        reading=fields_of(TableOptions),
    )


async def _needing_attention(visit: Visit) -> list[IncidentView]:
    """The open ones, then those that came and went unseen. Of each, the gravest first."""
    queries = [
        ops.ListIncidents(state="open", severity=severity, unseen=unseen)
        for severity in reversed(SEVERITIES)
        for unseen in (True, False)
    ]
    found: dict[str, IncidentView] = {}
    for query in (*queries, ops.ListIncidents(state="closed", unseen=True)):
        if len(found) < _INCIDENTS_SHOWN:
            latest = sorted(await visit.ask(query), key=lambda i: -SEVERITIES.index(i.severity))
            found |= {each.id: each for each in latest if not each.is_quiet}
    return list(found.values())[:_INCIDENTS_SHOWN]


def _mentions(asset: AssetView, text: str) -> bool:
    names = asset.name, asset.agent, *asset.config.topics
    return any(text.strip().casefold() in name.casefold() for name in names)


def _agent_urgency(agent: AgentView) -> tuple[bool, bool]:
    needs_a_person = agent.status in ("down", "unapproved") or agent.surplus
    return not needs_a_person, agent.status == "revoked" or not agent.problems
