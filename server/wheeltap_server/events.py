"""Judging a model by a failure log, at several budgets side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.times import DAY, MINUTE, SECOND, parse_duration, to_datetime, to_iso, to_micros
from wheeltap_proto.training import Tuning
from wheeltap_server.api.backtests import BudgetResult, Event, EventBacktest
from wheeltap_server.backtest import Backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.tuning import (
    format_budget,
    parse_budget,
    require_tunable,
    signals_of,
    tuned,
)

_USUAL_BUDGETS = "1/month", "1/week", "1/day", "4/day"
_LEAD_ROWS = 12  # a machine that fails stops, which closes its incident a little before the entry
_LEAD_WITHOUT_GRID = 10 * MINUTE
_MOST_BUDGETS = 12
_EVER = 2**62
_order = attrgetter("start", "end", "asset", "name")

Run = Callable[[Model, Dataset], Backtest]


class _Variant(NamedTuple):
    budget: str | None
    model: Model


class _Machine(NamedTuple):
    name: str | None  # none where the data is of only one
    rows: slice
    events: list[Event]  # the earliest first


class Trial:
    """Made before any scoring, so that what is wrong with it shows at once."""

    def __init__(self, model: Model, budgets: Sequence[str] = (), lead: str | None = None) -> None:
        self._model, self._variants = model, _variants(model, budgets)
        schema = schema_of(model.manifest)
        usual = _LEAD_ROWS * schema.grid.period if schema.grid else _LEAD_WITHOUT_GRID
        self._lead = usual if lead is None else parse_duration(lead)
        self._longest_row = min(schema.grid.stale_after) if schema.grid else schema.silence

    def judge(
        self,
        dataset: Dataset,
        events: Sequence[Event],
        run: Run,
        *,
        own: Backtest | None = None,
        excerpts: Mapping[Event, Dataset] = {},
    ) -> EventBacktest:
        """`own` is the model's result, if known. An event outside the data may have an excerpt."""
        machines = [*_machines(dataset, events)]
        inside = [event for machine in machines for event in machine.events]
        apart = [event for event in excerpts if event not in inside]
        if events and not (inside or apart):
            times = cast(Times, dataset.readings.times)
            first, last = to_iso(times.min()), to_iso(times.max())
            raise WheeltapError(
                f"no event lies in the data, which runs from {first} to {last}: "
                "check the log, --date-order and --timezone"
            )
        known = sorted([*inside, *apart], key=_order)
        results, healthy = [], 0
        for budget, model in self._variants:
            result = own if own and model is self._model else run(model, dataset)
            leads, totals = dict[Event, float | None](), np.zeros(3, np.int64)
            for machine in machines:
                leads |= self._leads(_alarms(result, machine), machine.events)
                totals += self._outside_events(result, machine)
            for event in apart:
                whole = _Machine(None, slice(None), [event])
                leads |= self._leads(_alarms(run(model, excerpts[event]), whole), [event])
            false, in_alarm, healthy = totals.tolist()
            results.append(
                BudgetResult(
                    budget=budget,
                    is_own=model is self._model,
                    leads=tuple(leads[event] for event in known),
                    false_incidents=false,
                    false_a_week=false * 7 * DAY / healthy if healthy else None,
                    in_alarm=in_alarm / healthy if healthy else None,
                )
            )
        return EventBacktest(
            events=tuple(known),
            outside=len({*events} - {*known}),
            lead=timedelta(microseconds=self._lead),
            healthy=timedelta(microseconds=healthy),
            results=tuple(results),
        )

    def _outside_events(self, result: Backtest, machine: _Machine) -> tuple[int, int, int]:
        """The incidents, the time in alarm, and all the time that was scored."""
        scores, events = result.scores, _spans(machine.events)
        times = cast(Times, scores.times)[machine.rows]
        order, lasted = np.argsort(times, kind="stable"), np.zeros(len(times), np.int64)
        lasted[order[:-1]] = np.diff(times[order]).clip(max=self._longest_row)
        lasted[np.isnan(scores.score[machine.rows]) | self._touches(times, times, events)] = 0
        alarms = _alarms(result, machine)
        false = len(alarms) - self._touches(alarms[:, 0], alarms[:, 1], events).sum()
        return int(false), int(lasted[scores.anomaly[machine.rows]].sum()), int(lasted.sum())

    def _touches(self, starts: Times, ends: Times, events: Times) -> NDArray[np.bool_]:
        """Whether each stretch of time reaches into an event, or into the lead before one."""
        begun = np.searchsorted(events[:, 0] - self._lead, ends, "right")
        latest_end: Times = np.maximum.accumulate(np.r_[-_EVER, events[:, 1]])[begun]
        return latest_end >= starts

    def _leads(self, alarms: Times, events: Sequence[Event]) -> dict[Event, float | None]:
        """An alarm that was already on at the last event warns of this one only from then on."""
        leads, repaired = dict[Event, float | None](), -_EVER
        for event, (start, end) in zip(events, _spans(events).tolist(), strict=True):
            warned = alarms[(alarms[:, 0] <= end) & (alarms[:, 1] >= start - self._lead), 0]
            since = max(int(warned.min(initial=_EVER)), repaired if repaired < start else -_EVER)
            leads[event] = (start - since) / SECOND if len(warned) else None
            repaired = max(repaired, end)
        return leads


def _machines(dataset: Dataset, events: Sequence[Event]) -> Iterator[_Machine]:
    """Each with the events that lie within its own rows."""
    is_fleet, assets = dataset.machines is not None, sorted({event.asset for event in events})
    if is_fleet and "" in assets:
        raise WheeltapError("the data is of several machines: give each event's in a column asset")
    if not is_fleet and len(assets) > 1:
        raise WheeltapError(
            f"the events are of {some_names(assets)}, and the data of one machine: "
            "give only its events, or choose them with --where"
        )
    by_asset, row = defaultdict[str | None, list[Event]](list), 0
    for event in sorted({*events}, key=_order):
        by_asset[event.asset if is_fleet else None].append(event)
    for name, own in dataset.by_machine().items():
        if (times := own.readings.times) is None:
            raise WheeltapError(f"{name} has no times to find events by: name them with --time")
        first, last, key = (
            to_datetime(times.min()),
            to_datetime(times.max()),
            name if is_fleet else None,
        )
        # A machine that is run to failure fails just after its last row.
        last += (last - first) / max(len(times) - 1, 1) * _LEAD_ROWS
        inside = [event for event in by_asset[key] if event.start <= last and first <= event.end]
        yield _Machine(key, slice(row, row := row + len(times)), inside)


def _variants(model: Model, budgets: Sequence[str]) -> list[_Variant]:
    if len(budgets) > _MOST_BUDGETS:
        raise WheeltapError(f"each budget takes a run of its own: give up to {_MOST_BUDGETS}")
    require_tunable(model.manifest.kind, Tuning(budget=next(iter(budgets), None)))
    if (spec := signals_of(model.manifest)) is None:
        return [_Variant(None, model)]
    asked = {parse_budget(text): text for text in budgets or _USUAL_BUDGETS}
    variants = {
        span: _Variant(format_budget(span), tuned(model, Tuning(budget=text)))
        for span, text in asked.items()
    }
    variants[spec.budget] = _Variant(format_budget(spec.budget), model)
    return [variants[span] for span in sorted(variants, reverse=True)]


def _alarms(result: Backtest, machine: _Machine) -> Times:
    """Trouble with the data neither warns of a failure nor cries wolf."""
    last = int(cast(Times, result.scores.times)[machine.rows].max())
    spans = [
        (to_micros(each.start), to_micros(each.end) if each.end else last)
        for each in result.incidents
        if each.kind != "data" and machine.name in (None, each.asset)
    ]
    return np.array(spans, np.int64).reshape(-1, 2)


def _spans(events: Sequence[Event]) -> Times:
    spans = [(to_micros(event.start), to_micros(event.end)) for event in events]
    return np.array(spans, np.int64).reshape(-1, 2)
