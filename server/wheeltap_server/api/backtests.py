"""A backtest against a failure log, as commands, the notebook, the console and the API show it."""

from datetime import datetime, timedelta
from statistics import median
from typing import Annotated

from msgspec import Struct

from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.options import Option
from wheeltap_proto.times import DAY, SECOND, format_duration

Budgets = Annotated[
    tuple[str, ...], Option("A budget to compare with the model's own.", "RATE", flag="budget")
]
Lead = Annotated[
    str | None, Option("How long before an event a warning may end, and count.", "DURATION")
]


class Event(Struct, frozen=True):
    """An entry of a failure log."""

    start: datetime
    end: datetime
    name: str = ""
    asset: str = ""  # where the log says whose it is

    @property
    def title(self) -> str:
        return ": ".join(filter(None, (self.asset, self.name)))


class BudgetResult(Struct, frozen=True, kw_only=True):
    budget: str | None  # none for a model that has none to change
    is_own: bool
    # For each event, the seconds from its first warning to its start: negative if that came later,
    # and none if it was missed.
    leads: tuple[float | None, ...]
    false_incidents: int
    false_a_week: float | None  # of the time that was scored outside the events,
    in_alarm: float | None  # and the share of that time

    @property
    def caught(self) -> int:
        return sum(lead is not None for lead in self.leads)

    @property
    def label(self) -> str:
        return f"{self.budget} (now)" if self.budget and self.is_own else self.budget or "model"

    @property
    def told_leads(self) -> list[str]:
        return ["missed" if lead is None else _told(lead) for lead in self.leads]

    def as_text(self) -> dict[str, str]:
        leads = [lead for lead in self.leads if lead is not None]
        rate, share = self.false_a_week, self.in_alarm
        of_events = {
            "events caught": f"{self.caught} of {len(self.leads)}",
            "median lead time": _told(median(leads)) if leads else "-",
        }
        return {
            "budget": self.label,
            **(of_events if self.leads else {}),
            "false incidents": f"{self.false_incidents:,}",
            "a week": "-" if rate is None else plain(significant(rate, 2)),
            "time in alarm": "-" if share is None else f"{share:.1%}",
        }


class EventBacktest(Struct, frozen=True, kw_only=True):
    events: tuple[Event, ...]  # that lie within the data, the earliest first
    outside: int  # events that do not
    lead: timedelta  # an incident that ended longer before an event is no warning of it
    healthy: timedelta  # the time that was scored outside the events
    results: tuple[BudgetResult, ...]  # the least sensitive first

    @property
    def notes(self) -> list[str]:
        lead, healthy = (each.total_seconds() * SECOND for each in (self.lead, self.healthy))
        notes = [
            f"With no event, each incident in these {format_duration(healthy)} counts as false."
        ]
        if self.events:
            notes = [
                f"An incident catches an event if it is open during it, or in the "
                f"{format_duration(lead)} before. Any other is false.",
                f"The rate and the time in alarm are of the other {format_duration(healthy)}.",
            ]
        if self.outside:
            notes.append(f"Events outside the data, and not counted: {self.outside:,}.")
        if healthy < 7 * DAY:
            notes.append("That is under a week, so the weekly rate is only a guess.")
        return notes


def _told(lead: float) -> str:
    span = format_duration(abs(lead) * SECOND, digits=2)
    return "at once" if not lead else f"{span} {'early' if lead > 0 else 'late'}"
