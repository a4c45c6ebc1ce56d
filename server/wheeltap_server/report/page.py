"""One HTML file that needs no network and no script. It is drawn as the console's charts are."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple, cast

import jinja2
import numpy as np

from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.names import counted, with_unit
from wheeltap_edge.readings import Floats, Times
from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.incident import Incident, IncidentKind, gravity
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND, find_zone, format_duration, to_datetime, to_micros
from wheeltap_server.api.backtests import Event, EventBacktest
from wheeltap_server.backtest import Backtest
from wheeltap_server.charts.drawing import Band, Plot, Tick, TimeAxis, score_plot, series_plot
from wheeltap_server.charts.overlays import draw_overlay
from wheeltap_server.charts.thinning import Buckets
from wheeltap_server.learn.signals.tuning import format_budget, limits_in, signals_of
from wheeltap_server.machines import by_time, only
from wheeltap_server.report.signals import INPUT, signal_rows, watch_of
from wheeltap_server.report.tasks import tasks_of

_TASKS = 5  # that the page opens with
_LISTED, _DRAWN = 500, 20  # incidents, the gravest
_DRAWN_SIGNALS = 100
_CONTEXT_ROWS = 100  # at least, on each side of an incident


@jinja2.pass_context
def _local(context: jinja2.runtime.Context, moment: datetime, pattern: str = "%F %T") -> str:
    return moment.astimezone(context["zone"]).strftime(pattern)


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
_templates.filters |= {
    "counted": counted,
    "drawn": draw_overlay,
    "lasting": lambda span: format_duration(span / timedelta(microseconds=1), digits=2),
    "local": _local,
    "score": lambda score: plain(significant(score, 3)),
}


class _Chart(NamedTuple):
    plots: list[
        tuple[Plot, list[tuple[IncidentKind, Band]]]
    ]  # each with its incidents, after their kinds
    ticks: list[Tick]
    labelled: list[Band]  # where the labels or the failure log say that there is a fault


def write_report(
    path: Path,
    title: str,
    model: Model,
    result: Backtest,
    found: EventBacktest | None = None,
    timezone: str | None = None,
) -> None:
    """Signals get charts if `result` was explained."""
    scores, zone, spec = result.scores, find_zone(timezone or "UTC"), signals_of(model.manifest)
    tasks = tasks_of(result.incidents, zone)
    first = [task.shown for task in tasks[:_TASKS]]
    ranked = [*{i.id: i for i in first + sorted(result.incidents, key=gravity)[::-1]}.values()]
    process = [i for i in ranked if i.kind == "process" and scores.observed is not None]
    drawing = _Drawing(model, by_time(result), found.events if found else (), zone)
    page = _templates.get_template("report.html").render(
        title=title,
        model=model,
        budget=spec and format_budget(spec.budget),
        result=result,
        found=found,
        zone=zone,
        span=None
        if scores.times is None
        else [to_datetime(int(f(scores.times))) for f in (np.min, np.max)],
        tasks=tasks[:_TASKS],
        further=len(tasks[_TASKS:]),
        signals=signal_rows(model.manifest, result),
        overview=drawing.overview(),
        listed=sorted(ranked[:_LISTED], key=lambda incident: incident.start),
        charts=[
            (incident, drawing.of(incident.asset).around(incident)) for incident in process[:_DRAWN]
        ],
        left_out=[text for step in model.manifest.lineage for text in step.left_out],
    )
    write_atomically(path, page.encode())


class _Drawing(NamedTuple):
    model: Model
    result: Backtest
    events: Sequence[Event]
    zone: tzinfo

    @property
    def times(self) -> Times:
        scores = self.result.scores
        return np.arange(len(scores)) * SECOND if scores.times is None else scores.times

    def of(self, asset: str) -> "_Drawing":
        if self.result.scores.asset is None:
            return self
        events = [event for event in self.events if event.asset == asset]
        return self._replace(result=only(self.result, asset), events=events)

    @property
    def names(self) -> tuple[str, ...]:
        schema = schema_of(self.model.manifest)
        return () if self.result.scores.observed is None else schema.shown or schema.names

    def overview(self) -> _Chart:
        """Of too many signals, those that were blamed come first."""
        blamed = {each.name for incident in self.result.incidents for each in incident.signals}
        names = sorted(self.names, key=lambda name: name not in blamed)[:_DRAWN_SIGNALS]
        return self._chart(int(self.times.min()), int(self.times.max()), names)

    def around(self, incident: Incident) -> _Chart:
        span = [to_micros(incident.start), to_micros(incident.end) if incident.end else np.inf]
        first, last = np.searchsorted(self.times, span)
        margin = max(_CONTEXT_ROWS, (last - first) // 2)
        start, end = self.times.take([first - margin, last + margin], mode="clip").tolist()
        return self._chart(start, end, [evidence.name for evidence in incident.signals])

    def _chart(self, start: int, end: int, signals: list[str]) -> _Chart:
        scores, buckets = self.result.scores, Buckets(self.times, start, end)
        axis = TimeAxis(to_datetime(start), to_datetime(max(end, start + SECOND)))
        places, names = list(map(axis.place, buckets.times)), self.names
        bands = [(i, band) for i in self.result.incidents if (band := axis.band(i.start, i.end))]
        score = score_plot(places, buckets.series("", scores.score))
        plots = [(score, sorted({(incident.kind, band) for incident, band in bands}))]
        operating_limits = limits_in(self.model.manifest)
        inputs = {each.name for each in watch_of(self.model.manifest) if each.step == INPUT}
        for name in (each for each in signals if each in names):
            observed, expected = (
                cast(Floats, v)[:, names.index(name)] for v in (scores.observed, scores.expected)
            )
            series = buckets.series(
                with_unit(name, self.model.manifest.units),
                observed,
                None if name in inputs else expected,
            )
            limits = [e.value for e in operating_limits if e.signal == name]
            own = {(i.kind, band) for i, band in bands if any(e.name == name for e in i.signals)}
            plots.append((series_plot(places, series, limits), sorted(own)))
        logged = (axis.band(each.start, each.end) for each in self.events)
        labelled = [*self._labelled(buckets, places), *sorted({*filter(None, logged)})]
        return _Chart(plots, axis.ticks(self.zone), labelled)

    def _labelled(self, buckets: Buckets, places: list[float]) -> list[Band]:
        if self.result.faulty is None:
            return []
        is_faulty = [
            bool(high) for high in buckets.series("", self.result.faulty.astype(float)).high
        ]
        edges = np.flatnonzero(np.diff([False, *is_faulty, False]))
        spans = np.take([*places, 100], edges).reshape(-1, 2).tolist()
        return [Band(left, round(right - left, 2)) for left, right in spans]
