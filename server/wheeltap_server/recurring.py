"""Incidents with one signature, as one recurring case."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from wheeltap_proto.incident import Incident, gravity
from wheeltap_proto.traffic import UNKNOWN

T = TypeVar("T", bound=Incident)


class Signature(NamedTuple):
    asset: str
    kind: str
    title: str  # such as "seal leak", "pressure high" or "scan from 192.0.2.7"


@dataclass(frozen=True)
class Case(Generic[T]):
    signature: Signature
    incidents: tuple[T, ...]  # the earliest first

    @property
    def first(self) -> T:
        return self.incidents[0]

    @property
    def latest(self) -> T:
        return self.incidents[-1]

    @property
    def current(self) -> T:
        """The latest that is open, or else the latest."""
        return max(reversed(self.incidents), key=lambda each: each.state == "open")

    @property
    def gravest(self) -> T:
        """Of equals, the latest."""
        return max(reversed(self.incidents), key=gravity)


def recurring_cases(incidents: Iterable[T]) -> list[Case[T]]:
    """Each incident is in one case, perhaps alone. They come in the order of the incidents."""
    incidents = list(incidents)
    # The incident that taught a name was raised before the name was known.
    taught = {
        each.earlier_case.incident: each.class_
        for each in sorted(incidents, key=attrgetter("start"))
        if each.earlier_case
    }
    groups = defaultdict[Signature, list[T]](list)
    for incident in incidents:
        title = taught.get(incident.id) or _title(incident)
        groups[Signature(incident.asset, incident.kind, title)].append(incident)
    return [
        Case(signature, tuple(sorted(group, key=attrgetter("start"))))
        for signature, group in groups.items()
    ]


def folded(incidents: Iterable[T]) -> list[Case[T]]:
    """The rows of a list, the latest first. An open incident is never hidden behind a later one."""
    rows = []
    for case in recurring_cases(incidents):
        earlier = case.incidents[:-1]
        ended = (each for each in earlier if each.state == "closed")
        rows.append(Case(case.signature, (*ended, case.latest)))
        rows += [Case(case.signature, (each,)) for each in earlier if each.state == "open"]
    return sorted(rows, key=lambda row: (row.latest.start, row.latest.id), reverse=True)


def _title(incident: Incident) -> str:
    """Its name if it has one, or else the signal most to blame and the way that it is off."""
    if traffic := incident.traffic:
        ends = {"from": traffic.source, "to": None if traffic.source else traffic.destination}
        where = "".join(f" {word} {address}" for word, address in ends.items() if address)
        return f"{incident.class_ or UNKNOWN}{where}"
    if incident.class_ and incident.class_ != UNKNOWN:
        return incident.class_
    if not incident.signals:
        return f"{incident.kind} trouble"  # such as a silence
    lead = incident.signals[0]
    observed, expected = lead.observed, lead.expected
    if isinstance(observed, float | int) and isinstance(expected, float | int):
        more, less = ("noisy", "smooth") if lead.aspect == "noise" else ("high", "low")
        return f"{lead.name} {more if observed >= expected else less}"
    return f"{lead.name} {observed}" if isinstance(observed, str) else lead.name
