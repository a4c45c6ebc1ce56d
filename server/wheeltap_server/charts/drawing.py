"""The geometry of charts. Places are percentages, so that a chart fits any width with no script."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from wheeltap_edge.rounding import significant
from wheeltap_proto.times import parse_duration
from wheeltap_server.api.views import Series

Values = Sequence[float | None]

_MOST_TIME_TICKS = 7
_TIME_STEPS = "1s 5s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 7d 14d 30d 90d 365d"
_MARGIN = 0.08  # of a plot's range, above and below
_NARROWEST_BAND = 0.4
_LIMIT_REACH = 2.5  # times a plot's range, from its middle
_LARGEST = 1e100  # some devices report a fault as the largest float, which no sum survives


class Tick(NamedTuple):
    place: float
    label: str


class Band(NamedTuple):
    left: float
    width: float


class Plot(NamedTuple):
    title: str
    line: str  # an SVG path
    expected_line: str
    ticks: list[Tick]
    readout: dict[str, Values]  # for the pointer
    threshold: float | None = None


class TimeAxis(NamedTuple):
    start: datetime
    end: datetime

    @classmethod
    def around(cls, start: datetime, end: datetime, margin: timedelta) -> "TimeAxis":
        # Sums of local times would be off by an hour across a change of the clocks.
        return cls(start.astimezone(UTC) - margin, end.astimezone(UTC) + margin)

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def place(self, moment: datetime) -> float:
        return round(100 * min(max((moment - self.start) / self.length, 0), 1), 2)

    def band(self, start: datetime, end: datetime | None) -> Band | None:
        """Without an end, it reaches the edge. None if it is out of sight."""
        if start > self.end or (end and end < self.start):
            return None
        left = min(self.place(start), 100 - _NARROWEST_BAND)
        return Band(left, round(max(self.place(end or self.end) - left, _NARROWEST_BAND), 2))

    def ticks(self, zone: tzinfo) -> list[Tick]:
        steps = (timedelta(microseconds=parse_duration(step)) for step in _TIME_STEPS.split())
        least = self.length / _MOST_TIME_TICKS
        step = next((step for step in steps if step >= least), least)
        moment = self.start.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        moment += (self.start.astimezone(zone) - moment) // step * step + step
        ticks = []
        while moment <= self.end:
            ticks.append(Tick(self.place(moment), _label(moment, step)))
            moment += step
        return ticks


def _label(moment: datetime, step: timedelta) -> str:
    if step >= timedelta(days=1) or not (moment.hour or moment.minute or moment.second):
        return f"{moment:%b %Y}" if step > timedelta(days=30) else f"{moment.day} {moment:%b}"
    return f"{moment:%H:%M:%S}" if step < timedelta(minutes=1) else f"{moment:%H:%M}"


def score_height(score: float) -> float:
    """One scale for all scores, with the threshold in the middle and no score off the chart."""
    return round(100 / (1 + max(score, 0)), 1)


def score_plot(places: Sequence[float], score: Series) -> Plot:
    heights = [None if value is None else score_height(value) for value in score.high]
    ticks = [Tick(score_height(level), f"{level:g}") for level in (0, 1, 10)]
    line = _path(places, heights, heights)
    return Plot("Score", line, "", ticks, {"": _brief(score.high)}, score_height(1))


def series_plot(places: Sequence[float], series: Series, limits: Sequence[float] = ()) -> Plot:
    """The nearest of the user's `limits` is drawn, unless it would squash the rest."""
    values = *series.low, *series.high, *series.expected
    known = [_bounded(value) for value in values if value is not None] or [0.0]
    middle, reach = (max(known) + min(known)) / 2, _LIMIT_REACH * (max(known) - min(known))
    near = sorted(
        (each for each in limits if abs(each - middle) <= reach),
        key=lambda each: abs(each - middle),
    )
    known += near[:1]
    spread = max(max(known) - min(known), 1e-6 * abs(known[0]), 1 / _LARGEST)
    top = (max(known) + min(known)) / 2 + (0.5 + _MARGIN) * spread

    def heights(values: Iterable[float | None]) -> list[float | None]:
        scale = 100 / ((1 + 2 * _MARGIN) * spread)
        return [None if v is None else round((top - _bounded(v)) * scale, 1) for v in values]

    levels = _round_levels(min(known), max(known), spread)
    ticks = [Tick(y or 0, f"{level:.8g}") for y, level in zip(heights(levels), levels, strict=True)]
    readout = {"": _brief(series.high), "expected": _brief(series.expected)}
    expected = heights(series.expected)
    return Plot(
        f"{series.name} ({series.unit})" if series.unit else series.name,
        _path(places, heights(series.low), heights(series.high)),
        _path(places, expected, expected),
        ticks,
        readout,
        next(iter(heights(near)), None),
    )


def sparkline(scores: Values) -> str:
    heights = [None if score is None else score_height(score) for score in scores]
    return _path(evenly(len(scores)), heights, heights)


def evenly(count: int) -> list[float]:
    return [round(100 * index / max(count - 1, 1), 1) for index in range(count)]


def _bounded(value: float) -> float:
    return min(max(value, -_LARGEST), _LARGEST)


def _round_levels(low: float, high: float, spread: float) -> list[float]:
    unit = 10.0 ** math.floor(math.log10(spread / 3))
    step = next(unit * factor for factor in (1, 2, 5, 10) if spread / (unit * factor) < 4)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)] or [low]


def _path(places: Sequence[float], lows: Values, highs: Values) -> str:
    parts, is_drawing = [], False
    for x, low, high in zip(places, lows, highs, strict=False):
        if low is not None:
            # A stroke of no length still shows, so a lone point is not lost.
            parts.append(f"L{x} {low}" if is_drawing else f"M{x} {low}h0")
            parts.append("" if high == low else f"V{high}")
        is_drawing = low is not None
    return "".join(parts)


def _brief(values: Values) -> Values:
    return [None if value is None else significant(value, 5) for value in values]
