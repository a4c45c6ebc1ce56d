"""A network's hosts and conversations, as a model knows them or as files show them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from wheeltap_edge.families.records import addresses
from wheeltap_edge.families.records.allow_list import parse_address
from wheeltap_edge.families.records.baseline import (
    DYNAMIC,
    FIRST_DYNAMIC,
    Baseline,
    Conversation,
    Operation,
    merged_operations,
)
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.families.records.summaries import service_name
from wheeltap_edge.formats.flow_fields import LAST_SECOND
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.times import SECOND, to_datetime
from wheeltap_proto.traffic import PROGRAM_TRANSFER
from wheeltap_server.api.inventory import Host, Inventory, Talk


def has_inventory(manifest: Manifest) -> bool:
    return bool(manifest.spec.get("baselines"))


def spec_of(manifest: Manifest) -> RecordSpec:
    """Of a model that has a baseline."""
    if not has_inventory(manifest):
        raise WheeltapError(
            "the model has learned no conversations: train one on flow logs or captures"
        )
    return RecordSpec.of(manifest)


def inventory_of(baselines: Iterable[Baseline]) -> Inventory:
    baseline = Baseline.merged([*baselines])
    known = sorted(
        baseline.conversations, key=lambda each: (*map(_in_order, each.key[:2]), each.key)
    )
    own: defaultdict[str, list[Conversation]] = defaultdict(list)
    for each in known:
        own[each.source].append(each)
        if each.is_answered and addresses.reach(*each.key[:2]) != "broadcast":
            own[each.destination].append(each)
    watched = {host for host, _ in (*baseline.roaming, *baseline.public)}
    hosts = (
        _host(host, own[host], is_inside=host in watched) for host in sorted(own, key=_in_order)
    )
    return Inventory(tuple(hosts), tuple(map(_talk, known)))


def news(seen: Inventory, known: Inventory) -> Inventory:
    """The hosts and conversations that are new, and of known conversations the new operations."""
    hosts = {host.address for host in known.hosts}
    before = {(t.source, t.destination, t.protocol, t.port): t for t in known.conversations}
    talks = []
    for talk in seen.conversations:
        pair, is_dynamic = (
            (talk.source, talk.destination, talk.protocol),
            (talk.port or 0) >= FIRST_DYNAMIC,
        )
        old = before.get((*pair, talk.port)) or (before.get((*pair, None)) if is_dynamic else None)
        if old is None:
            talks.append(talk)
        elif added := set(merged_operations([*old.operations, *talk.operations])) - {
            *old.operations
        }:
            kinds = {(each.request, each.unit) for each in added}
            operations = tuple(o for o in talk.operations if (o.request, o.unit) in kinds)
            talks.append(replace(talk, operations=operations))
    return Inventory(tuple(host for host in seen.hosts if host.address not in hosts), tuple(talks))


def operation_text(operation: Operation) -> str:
    """Such as "READ_COILS unit 1: 0-15, 32"."""
    ranges = (str(a) if a == b else f"{a}-{b}" for a, b in operation.ranges)
    unit = f"unit {operation.unit}" if operation.unit.isdecimal() else operation.unit
    return ": ".join(filter(None, (f"{operation.request} {unit}".strip(), ", ".join(ranges))))


def _host(address: str, own: Sequence[Conversation], *, is_inside: bool) -> Host:
    served = [each for each in own if each.destination == address and each.is_answered]
    asked = [each for each in own if each.source == address and each.is_answered]
    is_device, is_master = (any(each.is_industrial for each in side) for side in (served, asked))
    is_inside |= addresses.is_private(address) or any(
        addresses.reach(*each.key[:2]) != "outside" for each in own
    )
    if any(o.effect == PROGRAM_TRANSFER for each in asked for o in each.operations):
        role = "engineering station"
    elif is_device:
        role = "gateway" if is_master else "controller"
    elif is_master:
        role = "master"
    else:
        role = "outside" if not is_inside else "server" if served else "client"
    return Host(
        address,
        role,
        tuple(sorted({service_name(*each.key[2:], each.service) for each in served})),
        len({end for each in own for end in each.key[:2]} - {address}),
        to_datetime(min(each.first_seen for each in own)),
        _ending(max(each.last_seen for each in own)),
    )


def _talk(known: Conversation) -> Talk:
    return Talk(
        source=known.source,
        destination=known.destination,
        protocol=known.protocol,
        port=None if known.port == DYNAMIC else known.port,
        service=service_name(known.protocol, known.port, known.service),
        is_answered=known.is_answered,
        flows=known.flows,
        requests=known.requests,
        bytes=int(known.bytes),
        period=known.pulse.period if known.pulse else None,
        operations=known.operations,
        first_seen=to_datetime(known.first_seen),
        last_seen=_ending(known.last_seen),
    )


def _ending(time: int) -> datetime:
    return to_datetime(min(time, LAST_SECOND * SECOND))  # a log may give any duration


def _in_order(text: str) -> tuple[int, int]:
    address = parse_address(text)
    return (address.version, int(address)) if address else (9, 0)
