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
        current, gravest = case.current, case.gravest
        is_pressing = current.state == "open" and current.severity == gravest.severity
        tasks.append(Task(case, current if is_pressing else gravest, _advice(case, zone)))
    return tasks


def _gravity(case: Case[Incident]) -> tuple[int, bool, bool, float, int]:
    gravest, current = case.gravest, case.current
    rank, peak = SEVERITIES.index(gravest.severity), gravest.peak_score or 0
    return rank, current.state == "open", current.trend == "worsening", peak, len(case.incidents)


def _advice(case: Case[Incident], zone: tzinfo) -> str:
    current, is_open = case.current, case.current.state == "open"
    if current.kind == "data":
        return "Mend the sensor or its link" if is_open else "Find why the data was lost"
    if is_open and any(isinstance(each.limit, float) for each in current.signals):
        return "Act now"
    if is_open and current.forecast:
        return f"Repair before {current.forecast.earliest.astimezone(zone):%F %R}"
    if is_open:
        return "Inspect soon" if current.trend == "worsening" else "Inspect"
    return "Find why it keeps coming back" if len(case.incidents) > 2 else "Check what happened"
