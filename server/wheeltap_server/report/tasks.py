"""From incidents to the few things that a planner should do, the gravest first."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import NamedTuple

from wheeltap_proto.incident import SEVERITIES, Incident
from wheeltap_server.recurring import Case, recurring_cases


class Task(NamedTuple):
    case: Case[Incident]
    shown: Incident  # the one that is still open, or else the gravest
    advice: str


def tasks_of(incidents: Sequence[Incident], zone: tzinfo) -> list[Task]:
    """One for each recurring case. Those of low severity are for review, and get none."""
    cases = [case for case in recurring_cases(incidents) if case.gravest.severity != "low"]
    tasks = []
    for case in sorted(cases, key=_gravity, reverse=True):
        is_pressing = case.latest.state == "open" and case.latest.severity == case.gravest.severity
        shown = case.latest if is_pressing else case.gravest
        tasks.append(Task(case, shown, _advice(case, zone)))
    return tasks


def _gravity(case: Case[Incident]) -> tuple[int, bool, bool, float, int]:
    gravest, latest = case.gravest, case.latest
    rank, peak = SEVERITIES.index(gravest.severity), gravest.peak_score or 0
    return rank, latest.state == "open", latest.trend == "worsening", peak, len(case.incidents)


def _advice(case: Case[Incident], zone: tzinfo) -> str:
    latest, is_open = case.latest, case.latest.state == "open"
    if latest.kind == "data":
        return "Mend the sensor or its link" if is_open else "Find why the data was lost"
    if is_open and any(isinstance(each.limit, float) for each in latest.signals):
        return "Act now"
    if is_open and latest.forecast:
        return f"Repair before {latest.forecast.earliest.astimezone(zone):%F %R}"
    if is_open:
        return "Inspect soon" if latest.trend == "worsening" else "Inspect"
    return "Find why it keeps coming back" if len(case.incidents) > 2 else "Check what happened"
