"""Process and network incidents on one time axis, a lane for each asset."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

from starlette.responses import Response

from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import IncidentView
from wheeltap_server.charts.drawing import TimeAxis
from wheeltap_server.console.pages.window import Window
from wheeltap_server.console.visit import Visit, page

_MOST_INCIDENTS = 100
_MOST_CARRIED_OVER = 20


class _Choice(Window):
    last: str = "8h"


@page
async def timeline_page(visit: Visit) -> Response:
    window = visit.query(_Choice)
    axis = window.axis(datetime.now(UTC))
    query = ops.ListIncidents(since=axis.start, until=axis.end, limit=_MOST_INCIDENTS)
    found = (await visit.ask(query))[::-1]
    begun = [each for each in found if each.start >= axis.start]
    if is_cut := len(begun) == _MOST_INCIDENTS:  # or the part left out would look quiet
        axis = TimeAxis(min(begun[0].start, axis.end - timedelta(seconds=1)), axis.end)
    at_start = ops.ListIncidents(since=axis.start, until=axis.start, limit=_MOST_CARRIED_OVER)
    earlier = await visit.ask(ops.ListIncidents(until=axis.start, limit=1))
    lanes: defaultdict[str, list[IncidentView]] = defaultdict(list)
    for incident in (*await visit.ask(at_start), *begun):
        if axis.band(incident.start, incident.end):
            lanes[incident.asset].append(incident)
    return visit.show(
        "timeline",
        window=window,
        axis=axis,
        is_cut=is_cut,
        lanes=lanes,
        incidents=begun,
        previous=earlier[0] if earlier else None,
    )
