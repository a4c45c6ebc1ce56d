"""Whether a conversation or a request that the baseline lacks is news."""

from wheeltap_edge.families.records import addresses
from wheeltap_edge.families.records.baseline import Baseline, Conversation
from wheeltap_edge.families.records.findings import Finding, amount
from wheeltap_edge.families.records.rows import FAILED, NOWHERE, Row
from wheeltap_edge.families.records.spec import RecordDetection
from wheeltap_proto.incident import Severity
from wheeltap_proto.traffic import (
    CHANGES,
    INDUSTRIAL_PORTS,
    LARGE_TRANSFER,
    NEW_CONVERSATION,
    NEW_HOST,
    NEW_REQUEST,
    PROGRAM_TRANSFER,
)

_NEW_SOURCE = Finding(NEW_HOST, "medium", "{source} was never seen before", "source")
_NEW_TARGET = Finding(NEW_HOST, "medium", "{destination} was never seen before", "destination")
_NEW_PAIR = Finding(
    NEW_CONVERSATION, "medium", "it never talked to {destination} before", "destination"
)
_NEW_SERVICE = Finding(NEW_CONVERSATION, "medium", "these two never used that service", "port")
_INTRUDER = Finding(NEW_HOST, "high", "{source} is outside, and the device answered", "source")
CHATTER = Finding(NEW_CONVERSATION, "low", "hosts announce themselves so", "destination", "")
_ROAMING = Finding(NEW_CONVERSATION, "low", "it often starts new ones", "destination")
_NEWCOMER = Finding(NEW_HOST, "low", "hosts often come and go there", "source", "")

_MOSTLY_SENT = 4  # times what is received, where polling receives more than it sends


class Novelty:
    def __init__(self, baseline: Baseline, config: RecordDetection) -> None:
        self._config, known = config, baseline.conversations
        answered = [each for each in known if each.is_answered]
        self._hosts = {each.source for each in known} | {each.destination for each in answered}
        clients = {each.source for each in answered}
        self._subnets = set(map(addresses.subnet, clients))
        self._pairs = {(each.source, each.destination) for each in known}
        self._devices = {each.destination for each in answered if each.is_industrial}
        self._roaming, self._public = set(baseline.roaming), set(baseline.public)
        self._open_subnets = set(baseline.open_subnets)
        self._has_routines = bool(self._roaming or self._public or self._open_subnets)
        self._knows_quiet_hosts = baseline.span >= config.span_to_know_hosts
        self.services = {(each.protocol, each.port) for each in known if each.source in clients}
        self._most_sent: dict[str, float] = {}
        for each in known:
            self._most_sent[each.source] = max(self._most_sent.get(each.source, 0), each.most_sent)

    def of_conversation(self, row: Row) -> Finding | None:
        source, destination, _, port = row.key
        reach, is_known = addresses.reach(source, destination), source in self._hosts
        is_industrial = bool(row.request) or port in INDUSTRIAL_PORTS
        if row.effect in CHANGES:
            why = "that conversation is new" if is_known else _NEW_SOURCE.why
            return Finding(row.effect, "high", why, "request")
        if not is_industrial and (routine := self._routine(row, reach, is_known)):
            # A short baseline cannot say which of its hosts' chatter is new.
            is_expected = routine is CHATTER and is_known and not self._knows_quiet_hosts
            return self.upload(row) or (None if is_expected else routine)
        if row.sent + row.received > self._config.large:
            is_program = is_industrial and row.sent > _MOSTLY_SENT * row.received
            why = f"{amount(row.sent + row.received)} went over a conversation that is new"
            if is_program:
                return Finding(PROGRAM_TRANSFER, "high", why, "sent_bytes")
            field = "sent_bytes" if row.sent > row.received else "received_bytes"
            return Finding(LARGE_TRANSFER, "medium", why, field)
        if not is_known:
            is_reached = is_industrial and reach == "outside" and row.state not in FAILED
            is_stranger = is_reached and addresses.subnet(source) not in self._subnets
            return _INTRUDER if is_stranger else _NEW_SOURCE
        if (source, destination) in self._pairs:
            return _NEW_SERVICE
        is_heard_of = destination in self._hosts or reach == "broadcast" or row.state in FAILED
        return _NEW_PAIR if is_heard_of else _NEW_TARGET

    def _routine(self, row: Row, reach: addresses.Reach, is_known: bool) -> Finding | None:
        source, destination, protocol, port = row.key
        if addresses.is_chatter(protocol, port, reach):
            is_sure = self._knows_quiet_hosts and not addresses.is_provisional(source)
            if is_known or not is_sure:
                return CHATTER
        if not self._has_routines or source in self._devices or destination in self._devices:
            return None
        if (source, reach) in self._roaming:
            return _ROAMING
        if (destination, reach) in self._public:
            why = "{destination} often gets new clients"
            return Finding(NEW_CONVERSATION, "low", why, "source", destination)
        is_welcome = self._open_subnets and addresses.subnet(source) in self._open_subnets
        return _NEWCOMER if is_welcome and not is_known else None

    def roams(self, row: Row) -> bool:
        return (row.key[0], addresses.reach(*row.key[:2])) in self._roaming

    def upload(self, row: Row) -> Finding | None:
        """Where new conversations are routine, so are downloads."""
        most = self._most_sent.get(row.key[0], 0)
        if row.sent <= max(self._config.large_upload, self._config.size_factor * most):
            return None
        why = f"it sent {amount(row.sent)}, and never over {amount(most)} before"
        return Finding(LARGE_TRANSFER, "medium", why, "sent_bytes")


def of_request(row: Row, known: Conversation) -> Finding | None:
    """A log that gives no unit or address, now or in the baseline, is not held to one."""
    changes = row.effect in CHANGES
    behaviour = row.effect if changes else NEW_REQUEST
    severity: Severity = "high" if changes else "medium"
    if not known.operations:
        why = "the model has learned no requests of this conversation"
        return Finding(behaviour, severity, why, "request") if changes else None
    alike = [o for o in known.operations if (o.request, o.effect) == (row.request, row.effect)]
    if not alike:
        return Finding(behaviour, severity, "it never sent that request there", "request")
    alike = [each for each in alike if each.unit == row.unit or not (each.unit and row.unit)]
    if not alike:
        return Finding(behaviour, severity, "it never sent that request to that unit", "unit")
    ranges = [span for each in alike for span in each.ranges]
    last = row.address + max(row.quantity, 1) - 1
    if (
        row.address == NOWHERE
        or not ranges
        or any(a <= row.address and last <= b for a, b in ranges)
    ):
        return None
    if known.reads_anywhere and not changes:
        return Finding(behaviour, "low", "it often reads new addresses", "address")
    return Finding(behaviour, severity, "it never used that address", "address")
