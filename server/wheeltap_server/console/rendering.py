"""Filling templates. Everything is escaped, and nothing is ever marked as safe."""

from datetime import UTC, datetime, timedelta, tzinfo
from urllib.parse import quote

import jinja2
from jinja2.runtime import Context

from wheeltap_edge.rounding import plain
from wheeltap_proto.times import to_iso, to_micros
from wheeltap_server.charts import drawing
from wheeltap_server.charts.overlays import draw_overlay
from wheeltap_server.console.advice import advice
from wheeltap_server.console.conditions import condition_of
from wheeltap_server.recurring import folded

_UNITS = {"d": 86_400, "h": 3600, "min": 60, "s": 1}
_EARLIEST, _LATEST = datetime(2, 1, 1, tzinfo=UTC), datetime(9998, 1, 1, tzinfo=UTC)


def render(template: str, *, zone: tzinfo, **values: object) -> str:
    return _templates.get_template(f"{template}.html").render(zone=zone, **values)


def asset_url(name: str) -> str:
    return f"/assets/{quote(name, safe='')}"


@jinja2.pass_context
def _local(context: Context, moment: datetime, pattern: str | None = None) -> str:
    """In the browser's zone. By default the date is left out while it is today's."""
    local = min(max(moment, _EARLIEST), _LATEST).astimezone(context["zone"])
    today = context["now"].astimezone(context["zone"]).date()
    return local.strftime(pattern or ("%T" if local.date() == today else "%F %T"))


def _length(span: timedelta) -> str:
    """In two neighbouring units at most, like 3 min 20 s."""
    seconds = abs(round(span.total_seconds()))
    parts: list[str] = []
    for unit, size in _UNITS.items():
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0 s"


def _number(value: object) -> object:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "\N{EN DASH}" if value is None else value


def _score(value: float | None) -> object:
    return f"{value:.2f}" if value is not None and value < 100 else _number(value and round(value))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("wheeltap_server.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "advice": advice,
    "drawn": draw_overlay,
    "folded": folded,
    "asset_url": asset_url,
    "condition": condition_of,
    "iso": lambda moment: to_iso(to_micros(moment)),
    "lasting": _length,
    "local": _local,
    "number": _number,
    "percent": lambda share: _number(None) if share is None else f"{100 * share:.3g}%",
    "reading": lambda value: plain(value) if isinstance(value, float) else _number(value),
    "score": _score,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "sparkline": drawing.sparkline,
}
