"""An asset's score and signals. Pages load this afterwards, so an agent never holds them up."""

from collections.abc import Sequence

from starlette.responses import Response

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import IncidentView
from wheeltap_server.charts.drawing import Band, TimeAxis, score_plot, series_plot
from wheeltap_server.console.visit import Visit


async def show_chart(
    visit: Visit,
    query: ops.GetTrace,
    incidents: Sequence[IncidentView],
    selected: Band | None = None,
) -> Response:
    try:
        trace = await visit.ask(query)
    except WheeltapError as error:
        return visit.show("chart", trouble=str(error))
    axis = TimeAxis(query.start, query.end)
    places = list(map(axis.place, trace.times))
    plots = [score_plot(places, trace.score)] if trace.score else []
    return visit.show(
        "chart",
        trouble=None,
        asset=query.asset,
        trace=trace,
        axis=axis,
        places=places,
        plots=plots + [series_plot(places, series) for series in trace.signals],
        bands=[(each, band) for each in incidents if (band := axis.band(each.start, each.end))],
        selected=selected,
    )
