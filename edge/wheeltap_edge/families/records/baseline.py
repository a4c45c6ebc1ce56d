"""Who talks to whom on a network, as its normal traffic showed."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.families.records.addresses import Reach
from wheeltap_proto.traffic import INDUSTRIAL_PORTS

Key = tuple[str, str, str, int]  # source, destination, protocol, port
Range = tuple[int, int]  # the first and last address

DYNAMIC = -1  # stands for any port from FIRST_DYNAMIC on, where a pair keeps taking new ones
FIRST_DYNAMIC = 1024
MAX_RANGES = 64  # of one operation; beyond that, the nearest are joined


def is_dynamic(port: int) -> bool:
    """Whether it may be one that a client or a session picked at random."""
    return port >= FIRST_DYNAMIC and port not in INDUSTRIAL_PORTS


class Operation(Struct, frozen=True, omit_defaults=True):
    request: str
    effect: str
    unit: str = ""
    ranges: tuple[Range, ...] = ()


class Pulse(Struct, frozen=True):
    """The pace of a conversation that was regular throughout."""

    period: int
    silence: int  # after which it has stopped
    of_requests: bool  # its connection stays open, so only requests show that it goes on


class Conversation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    source: str
    destination: str
    protocol: str
    port: int
    service: str = ""
    first_seen: int
    last_seen: int
    flows: int = 0
    requests: int = 0
    bytes: float = 0
    is_answered: bool = True
    is_persistent: bool = False  # so a flow's size tells only how long it happened to stay open
    most_flows: int = 0  # in a minute
    most_requests: int = 0
    most_sent: float = 0  # bytes in a flow
    most_received: float = 0
    bytes_a_second: float = 0
    usual_score: float = 1.0  # over 1 where the networks find it odd as a rule
    pulse: Pulse | None = None
    operations: tuple[Operation, ...] = ()
    reads_anywhere: bool = False  # it kept reading new addresses, as an operator's screens do

    @property
    def key(self) -> Key:
        return self.source, self.destination, self.protocol, self.port

    @property
    def is_industrial(self) -> bool:
        return bool(self.operations) or self.port in INDUSTRIAL_PORTS

    def merged(self, other: Self) -> Self:
        """It allows whatever either does."""
        added = {name: getattr(self, name) + getattr(other, name) for name in _ADDED}
        greater = {name: max(getattr(self, name), getattr(other, name)) for name in _GREATER}
        pulses = filter(None, (self.pulse, other.pulse))
        return replace(
            self,
            first_seen=min(self.first_seen, other.first_seen),
            pulse=max(pulses, key=lambda pulse: pulse.silence, default=None),
            operations=merged_operations([*self.operations, *other.operations]),
            **added,
            **greater,
        )


_ADDED = ("flows", "requests", "bytes")
_GREATER = (
    *("service", "last_seen", "is_answered", "is_persistent", "most_flows", "most_requests"),
    *("most_sent", "most_received", "bytes_a_second", "usual_score", "reads_anywhere"),
)


class Baseline(Struct, frozen=True, kw_only=True, omit_defaults=True):
    conversations: tuple[Conversation, ...] = ()
    span: int = 0  # how long it was watched
    # Where new conversations kept appearing, so that more of them are no news:
    roaming: tuple[tuple[str, Reach], ...] = ()  # clients, such as a PC that browses
    public: tuple[tuple[str, Reach], ...] = ()  # servers
    open_subnets: tuple[str, ...] = ()  # where hosts come and go

    @classmethod
    def merged(cls, baselines: Sequence[Self]) -> Self:
        found: dict[Key, Conversation] = {}
        for each in (each for baseline in baselines for each in baseline.conversations):
            found[each.key] = found[each.key].merged(each) if each.key in found else each
        return cls(
            conversations=tuple(found.values()),
            span=sum(baseline.span for baseline in baselines),
            roaming=tuple(sorted({each for b in baselines for each in b.roaming})),
            public=tuple(sorted({each for b in baselines for each in b.public})),
            open_subnets=tuple(sorted({each for b in baselines for each in b.open_subnets})),
        )


def merged_operations(operations: Iterable[Operation]) -> tuple[Operation, ...]:
    ranges: dict[tuple[str, str, str], list[Range]] = {}
    for each in operations:
        ranges.setdefault((each.request, each.effect, each.unit), []).extend(each.ranges)
    return tuple(Operation(*kind, _joined(spans)) for kind, spans in ranges.items())


def _joined(ranges: Iterable[Range]) -> tuple[Range, ...]:
    apart: list[Range] = []
    for first, last in sorted(ranges):
        if apart and first <= apart[-1][1] + 1:
            apart[-1] = apart[-1][0], max(apart[-1][1], last)
        else:
            apart.append((first, last))
    if len(apart) <= MAX_RANGES:
        return tuple(apart)
    by_gap = sorted(range(1, len(apart)), key=lambda at: apart[at - 1][1] - apart[at][0])
    cuts = [0, *sorted(by_gap[: MAX_RANGES - 1]), len(apart)]
    return tuple((apart[start][0], apart[stop - 1][1]) for start, stop in pairwise(cuts))
