"""One HTML file that needs no network and no script. It is drawn as the console's charts are."""

from datetime import UTC, timedelta
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.names import with_unit
from wheeltap_edge.readings import Times
from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.incident import Incident, gravity
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND, format_duration, to_datetime, to_micros
from wheeltap_server.backtest import Backtest
from wheeltap_server.charts.drawing import Band, Plot, Tick, TimeAxis, score_plot, series_plot
from wheeltap_server.charts.overlays import draw_overlay
from wheeltap_server.charts.thinning import Buckets

_LISTED, _DRAWN = 500, 20  # incidents, the gravest
_CONTEXT_ROWS = 100  # at least, on each side of an incident

_templates = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [
            jinja2.PackageLoader("wheeltap_server.report", "."),
            jinja2.PackageLoader("wheeltap_server.console"),
            jinja2.PackageLoader("wheeltap_server.console", "static"),
        ]
    ),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["drawn"] = draw_overlay
_templates.filters["lasting"] = lambda span: format_duration(span / timedelta(microseconds=1))


class _Chart(NamedTuple):
    plots: list[Plot]
    ticks: list[Tick]
    bands: list[tuple[str, Band]]  # each after the kind of its incidents
    labelled: list[Band]  # where the labels say that there is a fault


def write_report(path: Path, title: str, model: Model, result: Backtest) -> None:
    """Incidents get charts of their signals if `result` was explained."""
    scores = result.scores
    times = np.arange(len(scores)) * SECOND if scores.times is None else scores.times
    ranked = sorted(result.incidents, key=gravity, reverse=True)
    listed = sorted(ranked[:_LISTED], key=lambda incident: incident.start)
    process = [i for i in ranked if i.kind == "process" and scores.observed is not None]
    drawing = _Drawing(model, result, times, listed)
    page = _templates.get_template("report.html").render(
        title=title,
        model=model,
        result=result,
        is_timed=scores.times is not None,
        overview=drawing.chart(int(times.min()), int(times.max()), []),
        listed=listed,
        charts={incident.id: drawing.around(incident) for incident in process[:_DRAWN]},
    )
    write_atomically(path, page.encode())


class _Drawing(NamedTuple):
    model: Model
    result: Backtest
    times: Times
    incidents: list[Incident]

    def around(self, incident: Incident) -> _Chart:
        span = [to_micros(incident.start), to_micros(incident.end) if incident.end else np.inf]
        first, last = np.searchsorted(self.times, span)
        margin = max(_CONTEXT_ROWS, (last - first) // 2)
        start, end = self.times.take([first - margin, last + margin], mode="clip").tolist()
        return self.chart(start, end, [evidence.name for evidence in incident.signals])

    def chart(self, start: int, end: int, signals: list[str]) -> _Chart:
        scores, buckets = self.result.scores, Buckets(self.times, start, end)
        axis = TimeAxis(to_datetime(start), to_datetime(max(end, start + SECOND)))
        places = list(map(axis.place, buckets.times))
        plots = [score_plot(places, buckets.series("", scores.score))]
        if scores.observed is not None and scores.expected is not None:
            schema = schema_of(self.model.manifest)
            for name in signals:
                column = (schema.shown or schema.names).index(name)
                series = buckets.series(
                    with_unit(name, self.model.manifest.units),
                    scores.observed[:, column],
                    scores.expected[:, column],
                )
                plots.append(series_plot(places, series))
        bands = {(i.kind, band) for i in self.incidents if (band := axis.band(i.start, i.end))}
        return _Chart(plots, axis.ticks(UTC), sorted(bands), self._labelled(buckets, places))

    def _labelled(self, buckets: Buckets, places: list[float]) -> list[Band]:
        if self.result.faulty is None:
            return []
        is_faulty = [
            bool(high) for high in buckets.series("", self.result.faulty.astype(float)).high
        ]
        edges = np.flatnonzero(np.diff([False, *is_faulty, False]))
        spans = np.take([*places, 100], edges).reshape(-1, 2).tolist()
        return [Band(left, round(right - left, 2)) for left, right in spans]
