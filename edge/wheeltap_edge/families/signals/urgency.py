"""How much an open incident matters: the limits that it has passed or is nearing, and its trend."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
from msgspec import UNSET, Struct, field
from msgspec.structs import replace

from wheeltap_edge.families.signals.features import Inputs
from wheeltap_edge.families.signals.operating_limits import past_its_limit
from wheeltap_edge.families.signals.scorer import Scorer
from wheeltap_edge.incidents.forecast import bins_until
from wheeltap_edge.incidents.track import Track, is_growing
from wheeltap_edge.readings import Floats
from wheeltap_edge.rounding import plain
from wheeltap_proto.incident import GROSS_SCORE, Evidence, Forecast, Incident, Severity, Trend
from wheeltap_proto.times import DAY, format_duration, to_datetime

_LEAD_IN = 64  # rows from before the incident, which show where the rise set out from
_CHECK_SHARE = 8  # the next check is this part of the incident's age away, so they grow rare
_FIRST_FORECAST = 6  # rows into an incident; sooner, a step would pass for a steep rise
_FEWEST_ROWS = 3  # from one check to the next, with a limit near
_MOVED = 1.5  # times as near or as far, a forecast is worth a new report
_CENTURY = 36_500 * DAY
_UNITS = {"d": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}


class UrgencyState(Struct):
    start: int = 0
    rows: int = 0  # since then
    checked: int = 0  # at this row,
    check_at: int = 0  # and next at this
    size: Track = field(default_factory=Track)  # of the residuals
    approaches: dict[str, Track] = {}  # to each limit, by its key, signed so as to rise
    passed: dict[str, Evidence] = {}  # the furthest reading beyond each
    trend: Trend | None = None
    forecast: Forecast | None = None  # as last told


class Urgency:
    def __init__(self, scorer: Scorer, state: UrgencyState) -> None:
        self._scorer, self.state = scorer, state
        names = scorer.spec.names
        self._limits = [(each, names.index(each.signal)) for each in scorer.spec.operating_limits]

    def begin(self, window: Inputs, readings: Floats, time: int) -> None:
        """At the window's last row, which must still be noted."""
        spec = self._scorer.spec
        wait = _FIRST_FORECAST if self._limits else spec.detection.first_review
        self.state = UrgencyState(start=time, check_at=1 + wait)
        converted = {*spec.counters, *(angle.column for angle in spec.angles)}
        for limit, column in self._limits:
            track = self.state.approaches[limit.key] = Track()
            past = window[-_LEAD_IN - 1 :, column].astype(float)
            if column not in converted and np.isfinite(past[-1]):
                for value in (past[:-1] - past[-1] + readings[column]).tolist():
                    track.add(limit.sign * value)

    def note(self, readings: Floats, *, is_broken: bool, is_off: bool = False) -> bool:
        """Each row of the incident. Says whether it is the first beyond one of the limits."""
        state, is_first = self.state, False
        state.rows += 1
        for limit, column in self._limits:
            value = np.nan if is_off and not limit.when_off else readings.item(column)
            state.approaches.setdefault(limit.key, Track()).add(limit.sign * value)
            if is_broken and limit.is_broken_by(np.array(value)):
                is_first |= limit.note_furthest(value, state.passed)
        if is_first:
            state.forecast = None
        return is_first

    @property
    def is_due(self) -> bool:
        return self.state.rows >= self.state.check_at

    def check(self, window: Inputs, expert: int, time: int) -> bool:
        """Says whether there is news."""
        state, spec = self.state, self._scorer.spec
        before = state.trend, state.forecast
        growing = self._follow_trend(
            window[-min(state.rows - state.checked, len(window)) :], expert
        )
        # By the pace so far, so that gaps in the data count as time.
        pace = max(time - state.start, 0) / max(state.rows - 1, 1) or spec.grid.period
        forecast = self._nearest_forecast(time, pace, growing)
        wait = max(min(state.rows - 1, spec.detection.first_review), state.rows // _CHECK_SHARE, 1)
        if forecast:
            width = max(track.width for track in state.approaches.values())
            near = (forecast.earliest - forecast.made) / timedelta(microseconds=pace)
            wait = min(wait, max(_FEWEST_ROWS, width, int(near / 3)))
            state.trend = "worsening"  # whatever the other signals do
        if _has_moved(state.forecast, forecast, timedelta(microseconds=pace * wait)):
            state.forecast = forecast
        state.checked, state.check_at = state.rows, state.rows + min(wait, spec.memory)
        return before != (state.trend, state.forecast)

    def severity(self, peak: float, *, is_slight: bool) -> Severity:
        state = self.state
        forecast, is_worsening = state.forecast, state.trend == "worsening"
        is_near = forecast and forecast.earliest - forecast.made < timedelta(microseconds=DAY)
        if state.passed or is_near or (is_worsening and peak >= GROSS_SCORE / 2):
            return "high"
        return "low" if is_slight and not (is_worsening or forecast) else "medium"

    def details(self, blame: Mapping[str, Any], *, is_over: bool) -> dict[str, Any]:
        """Adds to the signals and the summary of a diagnosis."""
        state, units = self.state, self._scorer.units
        signals = {each.name: each for each in blame["signals"]}
        sentences = []
        for each in state.passed.values():
            own = replace(each, share=0.0 if blame["signals"] else 1.0)
            signals[each.name] = replace(signals.get(each.name, own), limit=each.limit)
            sentences.append(past_its_limit(own, units))
        trend, forecast = (None, None) if is_over else (state.trend, state.forecast)
        return {
            "signals": tuple(signals.values()),
            "summary": "; ".join(
                filter(None, [*sentences, blame["summary"], _outlook(trend, forecast, units)])
            ),
            "trend": trend or UNSET,
            "forecast": forecast or UNSET,
        }

    def _follow_trend(self, rows: Inputs, expert: int) -> int | None:
        """By residuals that need no past. A score would climb for a while as its averages fill.

        If they are growing, it gives the signal that is furthest astray.
        """
        state, residuals = self.state, np.abs(self._scorer.judge_apart(rows, expert), dtype=float)
        # This norm hears of a few large residuals, and little of the noise of hundreds.
        sizes = np.linalg.norm(residuals, 4, axis=1)
        for size in np.where(np.isnan(rows[:, :-1]).all(1), np.nan, sizes).tolist():
            state.size.add(size)
        if (filled := state.size.filled()) is None:
            return None
        is_worse = is_growing(filled, was_growing=state.trend == "worsening")
        state.trend = "worsening" if is_worse else "steady"
        return int(residuals.sum(0).argmax()) % len(self._scorer.spec.names) if is_worse else None

    def _nearest_forecast(self, time: int, pace: float, growing: int | None) -> Forecast | None:
        """A rough load hides a rise in a signal's readings, though not in its residuals."""
        forecasts = []
        for limit, column in self._limits:
            track, known = self.state.approaches[limit.key], self.state.passed.get(limit.key)
            if (known and known.limit == limit.value) or (highs := track.filled()) is None:
                continue
            if self.state.rows > 2 * _LEAD_IN:  # by now, it is too coarse to show an onset
                highs = highs[-(self.state.rows // track.width) :]
            if bins := bins_until(highs, limit.sign * limit.value, is_rising=column == growing):
                earliest, latest = (max(0, n * track.width - track.pending) * pace for n in bins)
                forecasts.append(
                    Forecast(
                        signal=limit.signal,
                        limit=limit.value,
                        made=to_datetime(time),
                        earliest=to_datetime(time + int(min(earliest, _CENTURY))),
                        latest=to_datetime(time + int(latest)) if latest < _CENTURY else None,
                    )
                )
        return min(forecasts, key=lambda each: each.earliest, default=None)


def outlook(incident: Incident, units: Mapping[str, str]) -> str:
    """The end of an open incident's summary."""
    return _outlook(incident.trend or None, incident.forecast or None, units)


def _outlook(trend: Trend | None, forecast: Forecast | None, units: Mapping[str, str]) -> str:
    if forecast is None:
        return {"worsening": "getting worse", "steady": "not getting worse", None: ""}[trend]
    earliest, latest = (
        moment and _roughly(moment - forecast.made)
        for moment in (forecast.earliest, forecast.latest)
    )
    when = f"in {earliest} to {latest}" if latest else f"in {earliest} or more"
    if forecast.earliest == forecast.made:
        when = f"within {latest}" if latest else "at any time"
    limit = plain(forecast.limit, units.get(forecast.signal))
    return f"getting worse: {forecast.signal} may reach its limit of {limit} {when}"


def _roughly(span: timedelta) -> str:
    """With its unit spelt out, since a planner may read 3m as three months."""
    brief = format_duration(span / timedelta(microseconds=1), digits=2)
    number = brief.rstrip("dhms")
    unit = _UNITS[brief.removeprefix(number)]
    return f"{number} {unit}{'s' * (number != '1')}"


def _has_moved(told: Forecast | None, now: Forecast | None, slack: timedelta) -> bool:
    """By the time that is left, which is what a summary says."""
    if told is None or now is None:
        return told != now
    if (told.signal, told.limit, told.latest is None) != (
        now.signal,
        now.limit,
        now.latest is None,
    ):
        return True
    if told.latest and told.latest < now.made + slack:
        return True
    for was, is_now in ((told.earliest, now.earliest), (told.latest, now.latest)):
        if was and is_now:
            ratio = (was - told.made + slack) / (is_now - now.made + slack)
            if not 1 / _MOVED < ratio < _MOVED:
                return True
    return False
