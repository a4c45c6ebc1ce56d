"""Learning a network's baseline: who talks to whom, how often, how much, and what they ask."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.clock.flows import EventClock
from wheeltap_edge.families.records import addresses
from wheeltap_edge.families.records.addresses import Reach
from wheeltap_edge.families.records.baseline import (
    DYNAMIC,
    Baseline,
    Conversation,
    Key,
    Operation,
    Pulse,
    is_dynamic,
    merged_operations,
)
from wheeltap_edge.families.records.rows import FAILED, NOWHERE, Row, rows_of
from wheeltap_edge.families.records.spec import Endpoints
from wheeltap_edge.formats.flow_fields import NO_SERVICE, interleaved
from wheeltap_edge.names import counted, some_names
from wheeltap_edge.readings import Records, Times, join_records
from wheeltap_proto.times import MINUTE, SECOND
from wheeltap_proto.traffic import CHANGES
from wheeltap_server.learn.records.baseline_config import BaselineConfig

MAX_CONVERSATIONS = 20_000  # of one lesson; the busiest are kept
MAX_OPERATIONS = 1000  # of one conversation

_BLOCK_ROWS = 1 << 16
_ROWS_AHEAD = 10
Asked = tuple[str, str, str, int, int]  # request, effect, unit, address, quantity
Scope = TypeVar("Scope")
_Meetings = defaultdict[Scope, list[tuple[str, list[int]]]]  # each peer, and when


class Seen:
    """The rows of one conversation, a column at a time. Times leave out gaps between files."""

    def __init__(self) -> None:
        self.flows: list[tuple[int, int, bool, float, float, float]] = []
        self.requests: list[tuple[int, int]] = []
        self.asked: dict[Asked, int] = {}  # with the number of requests before its first
        self.services: set[str] = set()

    def add(self, row: Row) -> None:
        self.services.add(row.service)
        if row.request:
            asked = row.request, row.effect, row.unit, row.address, row.quantity
            self.asked.setdefault(asked, len(self.requests))
            self.requests.append((row.now, row.start))
        else:
            is_answered = row.state not in FAILED
            self.flows.append(
                (row.now, row.start, is_answered, row.duration, row.sent, row.received)
            )

    def absorb(self, other: "Seen") -> None:
        self.flows, self.requests = (
            sorted(self.flows + other.flows),
            sorted(self.requests + other.requests),
        )
        self.asked, self.services = other.asked | self.asked, self.services | other.services


def watched(logs: Sequence[Records]) -> tuple[Records, NDArray[np.int64]]:
    """Logs as one stream, and the time for which it has been watched at each row."""
    times = [cast(Times, log.times) for log in logs]
    records = join_records(logs).take(interleaved(times)) if len(logs) > 1 else logs[0]
    clock = np.array(EventClock().advance(records), np.int64)
    steps = np.diff(clock, prepend=clock[0]).clip(0)
    is_covered = np.zeros(len(clock), bool)
    for each in times:
        is_covered |= (each.min() <= clock - steps) & (clock <= each.max())
    elapsed = (steps * is_covered).cumsum()
    # After a pause, the clock waits for a second row to bear the first out. Here that is known.
    soon = elapsed.take(np.arange(len(clock)) + _ROWS_AHEAD, mode="clip")
    early = (cast(Times, records.times) - clock).clip(0, soon - elapsed)
    return records, np.maximum.accumulate(elapsed + early)


def learn_baseline(
    logs: Sequence[Records], ends: Endpoints, config: BaselineConfig, shortest_for_pulse: int = 0
) -> Baseline:
    records, clock = watched(logs)
    seen: defaultdict[Key, Seen] = defaultdict(Seen)
    for start in range(0, len(records), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        for row in rows_of(records.take(block), ends, clock[block].tolist()):
            seen[row.key].add(row)
    _place_requests(seen)
    _fold_dynamic_ports(seen, config)
    span = max(int(clock[-1]), SECOND)
    baseline = _with_routines(Baseline(span=span), seen, config)
    busiest = sorted(seen, key=lambda key: -len(seen[key].flows) - len(seen[key].requests))
    conversations = []
    for key in sorted(key for key in busiest[:MAX_CONVERSATIONS] if key[0] and key[1]):
        conversation, reach = _described(key, seen[key], span, config), addresses.reach(*key[:2])
        comes_and_goes = (key[0], reach) in baseline.roaming or (key[1], reach) in baseline.public
        is_casual = comes_and_goes or addresses.is_chatter(*key[2:], reach)
        if span >= shortest_for_pulse and (conversation.is_industrial or not is_casual):
            conversation = replace(
                conversation, pulse=_pulse_of(conversation, seen[key], span, config)
            )
        conversations.append(conversation)
    return replace(baseline, conversations=tuple(conversations))


def describe(baseline: Baseline) -> list[str]:
    """Findings, among them what a person should confirm is normal."""
    known = baseline.conversations
    hosts = {each.source for each in known} | {
        each.destination for each in known if each.is_answered
    }
    found = [
        f"Learned {counted(len(known), 'conversation')} of {counted(len(hosts), 'host')}, "
        f"{sum(each.pulse is not None for each in known):,} regular: "
        "`wheeltap inventory` lists them."
    ]
    if len(known) == MAX_CONVERSATIONS:
        found.append("Those are the busiest, and the others will count as new.")
    if restless := sorted({host for host, _ in (*baseline.roaming, *baseline.public)}):
        found.append(
            f"New conversations are routine, and of low severity, for {some_names(restless, str)}."
        )
    for effect in CHANGES:
        doing = [each for each in known if any(o.effect == effect for o in each.operations)]
        if pairs := [f"{each.source} to {each.destination}" for each in doing]:
            found.append(f"Check that a {effect} is normal from {some_names(pairs, str)}.")
    return found


def _place_requests(seen: dict[Key, Seen]) -> None:
    """Zeek's logs of requests name no protocol."""
    for key in [key for key in seen if not key[2] and seen[key].requests]:
        source, destination, _, port = key
        protocol = "udp" if (source, destination, "udp", port) in seen else "tcp"
        seen[source, destination, protocol, port].absorb(seen.pop(key))


def _fold_dynamic_ports(seen: dict[Key, Seen], config: BaselineConfig) -> None:
    """DCOM and FTP agree on a new port for each session."""
    ports: defaultdict[Key, list[Key]] = defaultdict(list)
    for key, each in seen.items():
        is_plain = is_dynamic(key[3]) and not each.requests
        if is_plain and 0 < sum(flow[2] for flow in each.flows) <= config.flows_on_dynamic_port:
            ports[*key[:3], DYNAMIC].append(key)
    for folded, keys in ports.items():
        if len(keys) >= config.dynamic_ports:
            seen[folded].flows = sorted(flow for key in keys for flow in seen.pop(key).flows)


def _with_routines(
    baseline: Baseline, seen: Mapping[Key, Seen], config: BaselineConfig
) -> Baseline:
    """As in Good-Turing estimation: what still brought new peers late will go on doing so."""
    clients: _Meetings[tuple[str, Reach]] = defaultdict(list)
    servers: _Meetings[tuple[str, Reach]] = defaultdict(list)
    subnets: _Meetings[str] = defaultdict(list)
    for (source, destination, _, _), each in seen.items():
        reach, times = addresses.reach(source, destination), [flow[0] for flow in each.flows]
        clients[source, reach].append((destination, times))
        servers[destination, reach].append((source, times))
        subnets[addresses.subnet(source)].append((source, times))

    def is_restless(meetings: Sequence[tuple[str, list[int]]]) -> bool:
        if len(meetings) < config.late_peers or not any(times for _, times in meetings):
            return False
        settled = np.quantile(np.concatenate([times for _, times in meetings]), config.settling)
        early = {peer for peer, times in meetings if times and times[0] <= settled}
        late = {peer: times[0] // MINUTE for peer, times in meetings if times and peer not in early}
        return len(late) >= config.late_peers and len(set(late.values())) > 1

    return replace(
        baseline,
        roaming=tuple(sorted(each for each in clients if is_restless(clients[each]))),
        public=tuple(sorted(each for each in servers if is_restless(servers[each]))),
        open_subnets=tuple(sorted(each for each in subnets if is_restless(subnets[each]))),
    )


def _described(key: Key, seen: Seen, span: int, config: BaselineConfig) -> Conversation:
    _, starts, answered, durations, sent, received = np.array(seen.flows, float).reshape(-1, 6).T
    asked_at = np.array([start for _, start in seen.requests], float)
    longest = durations.max(initial=0) * SECOND
    operations = merged_operations(
        Operation(
            request, effect, unit, ((at, at + max(quantity, 1) - 1),) if at != NOWHERE else ()
        )
        for request, effect, unit, at, quantity in seen.asked
    )
    late_reads = [
        asked
        for asked, before in seen.asked.items()
        if before > max(config.settling * len(seen.requests), config.rows_for_pulse)
        and asked[1] not in CHANGES
    ]
    lasting = min(config.persistent, max(span / 2, config.pulse_slack))
    total = float(sent.sum() + received.sum())
    return Conversation(
        source=key[0],
        destination=key[1],
        protocol=key[2],
        port=key[3],
        service=min(seen.services - {"", NO_SERVICE}, default=""),
        first_seen=int(np.concatenate([starts, asked_at]).min()),
        last_seen=int(np.concatenate([starts + durations * SECOND, asked_at]).max()),
        flows=len(starts),
        requests=len(asked_at),
        bytes=total,
        is_answered=bool(len(asked_at) or 2 * answered.sum() >= len(starts)),
        is_persistent=bool(longest >= lasting),
        most_flows=_most_in_a_minute(starts),
        most_requests=_most_in_a_minute(asked_at),
        most_sent=float(sent.max(initial=0)),
        most_received=float(received.max(initial=0)),
        bytes_a_second=round(total * SECOND / max(span, float(durations.sum()) * SECOND), 3),
        operations=operations[:MAX_OPERATIONS],
        reads_anywhere=len(late_reads) >= config.late_reads,
    )


def _most_in_a_minute(times: NDArray[np.float64]) -> int:
    return max(Counter((times // MINUTE).tolist()).values(), default=0)


def _pulse_of(known: Conversation, seen: Seen, span: int, config: BaselineConfig) -> Pulse | None:
    flows = [flow[0] for flow in seen.flows if flow[2] or not known.is_answered]
    for times, of_requests in ((flows, False), ([now for now, _ in seen.requests], True)):
        if len(times) >= config.rows_for_pulse:
            gaps = np.sort(np.diff([0, *times, span]))
            # The gap that a moment usually lies in, however many rows come in each burst.
            period = int(gaps[np.searchsorted(gaps.cumsum(), span / 2)])
            on_time = gaps[gaps <= max(config.pulse_jitter * period, config.pulse_slack)].sum()
            if on_time >= config.pulse_share * span and period * config.periods_for_pulse <= span:
                silence = max(config.stop_factor * int(gaps[-1]), config.shortest_stop)
                return Pulse(period, silence, of_requests)
    return None
