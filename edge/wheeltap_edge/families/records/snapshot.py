"""What a record detector stores, to go on from after a restart or a change of model."""

from msgspec import Struct, field

from wheeltap_edge.clock.flows import EventClock
from wheeltap_edge.families.records.baseline import Key
from wheeltap_edge.families.records.cases import Case, Member
from wheeltap_edge.families.records.connections import Connection
from wheeltap_edge.families.records.evidence import Scope
from wheeltap_edge.families.records.grouping import ODD
from wheeltap_edge.families.records.watch import Track
from wheeltap_proto.incident import Evidence
from wheeltap_proto.traffic import UNKNOWN, Sample


class _FirstGroup(Struct):
    """The flagged records of one source and class, as the first release kept them."""

    source: str
    class_: str
    start: int
    last: int
    count: int
    open: bool
    id: str
    revision: int
    samples: list[Sample]
    peak_score: float
    evidence: tuple[Evidence, ...]

    def as_case(self) -> Case:
        named, key = "" if self.class_ == UNKNOWN else self.class_, (self.source, "", "", 0)
        group = ODD if self.source else f"{ODD} {named}"
        case = Case(group, self.source, self.start, self.last, self.last, self.last)
        case.severity, case.why, case.lead = "medium", "that is unlike any normal traffic", key
        case.members[key] = Member("", self.start, self.last, has_failed=False)
        case.votes = {named: self.count} if named else {}
        case.count = case.reported_count = self.count
        case.id, case.revision, case.reported_as = self.id, self.revision, (self.class_, "medium")
        case.samples, case.peak_score, case.evidence = self.samples, self.peak_score, self.evidence
        return case


class _FirstSuspect(Struct):
    groups: dict[str, _FirstGroup]


class _FirstGrouping(Struct):
    suspects: dict[str, _FirstSuspect]
    everyone: _FirstSuspect


class Snapshot(Struct, tag="records", omit_defaults=True):
    clock: EventClock
    window: list[Connection]
    model: str = ""
    swept: int = 0
    tracks: dict[Key, Track] = field(default_factory=dict)
    scopes: dict[Key, Scope] = field(default_factory=dict)
    cases: list[Case] = field(default_factory=list)
    grouping: _FirstGrouping | None = None

    def __post_init__(self) -> None:
        if self.grouping:
            suspects = *self.grouping.suspects.values(), self.grouping.everyone
            self.cases = [g.as_case() for each in suspects for g in each.groups.values() if g.open]
