"""A case: the findings that make one incident, and the name that they have together."""

from msgspec import Struct, field

from wheeltap_edge.families.records.baseline import Key
from wheeltap_edge.families.records.findings import Finding
from wheeltap_edge.families.records.rows import FAILED, NOWHERE, Row
from wheeltap_edge.families.records.spec import RecordDetection
from wheeltap_proto.incident import SEVERITIES, Evidence, Severity
from wheeltap_proto.times import MINUTE, SECOND
from wheeltap_proto.traffic import (
    BEACON,
    CHANGES,
    DEVICE_DOWN,
    FLOOD,
    INDUSTRIAL_PORTS,
    LARGE_TRANSFER,
    NEW_CONVERSATION,
    NEW_HOST,
    NEW_REQUEST,
    SCAN,
    UNKNOWN,
    Sample,
)

MAX_MEMBERS = 128
MAX_REQUESTS = 32  # of one member

# Of two names that both fit, the later says more.
_RANKS = {
    name: rank
    for rank, name in enumerate(
        (UNKNOWN, NEW_REQUEST, NEW_CONVERSATION, NEW_HOST, BEACON, FLOOD, SCAN, LARGE_TRANSFER)
    )
} | dict.fromkeys((*CHANGES, DEVICE_DOWN), 10)


class Member(Struct, array_like=True):
    """One conversation of a case."""

    service: str
    first: int
    last: int
    has_failed: bool
    flows: int = 0
    gap: int = 0  # between its last two flows
    steady: int = 0  # gaps on end that were like the one before
    requests: list[tuple[str, str]] = field(default_factory=list)  # each with its unit


class Case(Struct):
    group: str
    subject: str  # a source, or a target of many; empty for the whole network
    start: int
    last: int  # by the stream's clock, as is `joined`
    joined: int  # when it last gained a conversation
    end: int = 0
    is_on_target: bool = False
    behaviour: str = UNKNOWN
    severity: Severity = "low"
    why: str = ""
    pattern: str = ""  # what its rows show together
    lead: Key = ("", "", "", 0)  # the conversation that `why` is about
    asked: str = ""  # and its request
    peak_score: float = 0.0
    count: int = 0
    requests: int = 0  # of that count
    failures: int = 0  # of its members
    members: dict[Key, Member] = field(default_factory=dict)
    breadth: int = 0  # its members and their requests
    has_more: bool = False
    is_approved: bool = False  # a later model has learned it, so it is over
    votes: dict[str, int] = field(default_factory=dict)  # for labelled classes
    # The rest is kept by whoever reports it.
    id: str = ""
    revision: int = 0
    reported_as: tuple[str, str] = ("", "")  # its class and severity
    reported_count: int = 0
    reported_breadth: int = 0
    reported_at: int = 0
    samples: list[Sample] = field(default_factory=list)
    probability: float | None = None
    regime: str | None = None
    evidence: tuple[Evidence, ...] = ()

    @property
    def class_(self) -> str:
        """A labelled class, if most of its flows are of one. A change to a device says more."""
        if self.behaviour not in CHANGES:
            for name, votes in self.votes.items():
                if 2 * votes > self.count - self.requests:
                    return name
        return self.behaviour

    @property
    def is_probing(self) -> bool:
        return self.failures == len(self.members)

    def add(self, row: Row, finding: Finding, config: RecordDetection) -> None:
        self.count += 1 + finding.earlier
        self.last = row.now
        if (end := row.start + row.duration * SECOND) > self.end:
            self.end = int(end)
        if row.score > self.peak_score:
            self.peak_score = row.score
        if row.named:
            self.votes[row.named] = self.votes.get(row.named, 0) + 1 + finding.earlier
        if not self.why or _RANKS[finding.behaviour] > _RANKS[self.behaviour]:
            self._name(finding.behaviour, finding.why, row)
        if finding.severity != self.severity:
            self.severity = max(self.severity, finding.severity, key=SEVERITIES.index)
        self.requests += bool(row.request)
        if (member := self.members.get(row.key) or self._admit(row)) is None:
            return
        if row.request:
            self._note_request(member, row)
        else:
            member.flows += 1
        if self.severity != "low" and self.behaviour != DEVICE_DOWN and row.key[0]:
            self._look_for_pattern(member, row, config)

    def _look_for_pattern(self, member: Member, row: Row, config: RecordDetection) -> None:
        if len(member.requests) >= config.scan_requests:
            self._rename(SCAN, "it asks for one thing after another", row)
        elif self.failures >= config.scan_probes and 2 * self.failures >= len(self.members):
            self._rename(SCAN, "most were refused or not answered", row)
        elif len(self.members) >= MAX_MEMBERS // 2 and self.behaviour != UNKNOWN:
            self._rename(SCAN, "none of these conversations was seen before", row)
        if not row.request:
            self._note_pace(member, row, config)

    def _admit(self, row: Row) -> Member | None:
        self.joined = row.now
        if len(self.members) >= MAX_MEMBERS:
            self.has_more = True
            return None
        member = self.members[row.key] = Member(
            row.service, row.start, row.start, row.state in FAILED
        )
        self.breadth += 1
        self.failures += member.has_failed
        return member

    def _note_request(self, member: Member, row: Row) -> None:
        member.service = row.service
        if (row.request, row.unit) not in member.requests:
            if len(member.requests) < MAX_REQUESTS:
                member.requests.append((row.request, row.unit))
                self.breadth += 1
            else:
                self.has_more = True

    def _note_pace(self, member: Member, row: Row, config: RecordDetection) -> None:
        gap = abs(row.start - member.last)
        is_like = gap >= SECOND and abs(gap - member.gap) <= config.beacon_jitter * gap
        member.steady = member.steady + 1 if is_like else 0
        member.gap, member.last = gap, row.start
        # Polling is regular by nature, so it is no beacon.
        if member.steady >= config.beacon_gaps and row.key[3] not in INDUSTRIAL_PORTS:
            self._rename(BEACON, "it calls like clockwork", row)
        minutes = max((row.start - member.first) / MINUTE, 1)
        if member.flows > 2 * config.flood_slack * minutes:
            self._rename(FLOOD, "they come by the hundred in a minute", row)

    def _rename(self, behaviour: str, why: str, row: Row) -> None:
        if _RANKS[behaviour] > _RANKS[self.behaviour]:
            self._name(behaviour, self.why, row)
            self.pattern = why

    def _name(self, behaviour: str, why: str, row: Row) -> None:
        self.behaviour, self.lead, self.pattern = behaviour, row.key, ""
        self.why = why.replace("{source}", row.key[0]).replace("{destination}", row.key[1])
        self.asked = row.request
        if row.unit:
            self.asked += f", {'unit ' * row.unit.isdecimal()}{row.unit}"
        if row.address != NOWHERE:
            last = f" to {row.address + row.quantity - 1}" * (row.quantity > 1)
            self.asked += f", address {row.address}{last}"
