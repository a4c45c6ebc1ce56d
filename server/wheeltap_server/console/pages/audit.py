"""Who did what, a page at a time."""

import re

from msgspec.structs import replace
from starlette.responses import Response

from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AuditEntry
from wheeltap_server.console.rendering import asset_url
from wheeltap_server.console.visit import Visit, page
from wheeltap_server.fleet.fleet import Fleet

_A_PAGE = 50


@page
async def audit_page(visit: Visit) -> Response:
    query = visit.query(ops.ListAudit)
    found = await visit.ask(replace(query, limit=_A_PAGE + 1))
    entries = [(entry, _linked(visit.fleet, entry)) for entry in found[:_A_PAGE]]
    return visit.show("audit", query=query, entries=entries, has_more=len(found) > _A_PAGE)


def _linked(fleet: Fleet, entry: AuditEntry) -> list[tuple[str, str | None]]:
    """The pieces of its sentence, each with the page of what it names, if there still is one."""
    links = {}
    asset, incident, job = map(entry.about.get, ("asset", "incident", "job"))
    if asset and (asset in fleet.assets.records or fleet.assets.was_removed(asset)):
        links[asset] = asset_url(asset)
    if incident and fleet.incidents.owner_of(incident):
        links[f"incident {incident}"] = f"/incidents/{incident}"
    if job and int(job) in fleet.jobs.records:
        links[f"job {job}"] = f"/jobs/{job}"
    named = "|".join(map(re.escape, links)) or "(?!)"
    pieces = re.split(rf"(?<![\w.-])({named})(?![\w.-])", entry.sentence)
    return [(piece, links.get(piece)) for piece in pieces]
