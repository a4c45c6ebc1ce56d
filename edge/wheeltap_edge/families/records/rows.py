"""Records one by one, in the terms of who did what to whom."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wheeltap_edge.families.records.baseline import Key
from wheeltap_edge.families.records.encoding import numbers_of, texts_of
from wheeltap_edge.families.records.spec import Endpoints
from wheeltap_edge.readings import Records
from wheeltap_proto.traffic import Involved

REQUEST_FIELDS = ("request", "effect", "unit", "address", "quantity")
FAILED = ("unanswered", "rejected")  # of a flow's states
NOWHERE = -1  # the address of a request whose log gives none

_LARGEST = 2**40  # so that no port, address or duration overflows
_AMOUNTS = ("duration", "sent_bytes", "received_bytes")
_IF_MISSING = np.array([[0, 0, 1, NOWHERE, 0, 0, 0]]).T


class Row(Struct, gc=False):
    """What a table lacks is empty or 0."""

    index: int
    start: int
    now: int  # by the stream's clock
    key: Key
    source_port: int
    service: str
    state: str
    duration: float
    sent: float
    received: float
    request: str = ""  # empty for a flow
    effect: str = ""
    unit: str = ""
    address: int = NOWHERE
    quantity: int = 0
    # What the networks say of a flow:
    score: float = 0.0
    named: str = ""  # the labelled class that it is of
    field: str = ""  # that they find oddest


def are_requests(records: Records) -> NDArray[np.bool_]:
    if not {"request", "effect"} <= records.texts.keys():
        return np.zeros(len(records), bool)
    are: NDArray[np.bool_] = records.texts["effect"] != ""
    return are


def are_involved(
    records: Records, ends: Endpoints, listed: Sequence[Involved]
) -> NDArray[np.bool_]:
    """Which rows are of these conversations. A log of requests may name no protocol."""
    flows = {(i.source, i.destination, i.protocol, i.port) for i in listed if i.has_flows}
    requests = {(i.source, i.destination, i.port, name) for i in listed for name in i.requests}
    found = (
        (*row.key[:2], row.key[3], row.request) in requests if row.request else row.key in flows
        for row in rows_of(records, ends, range(len(records)))
    )
    return np.fromiter(found, bool, len(records))


def rows_of(
    records: Records,
    ends: Endpoints,
    clock: Sequence[int],
    *judged: Sequence[object],
) -> Iterator[Row]:
    """`judged` has the columns of what the networks say."""
    names = ends.source and ends.port, "source_port", "quantity", "address", *_AMOUNTS
    numbers = np.array([numbers_of(records, name or "") for name in names])
    numbers = np.where(np.isfinite(numbers), numbers.clip(0, _LARGEST), _IF_MISSING)
    ports, source_ports, quantities, addresses = numbers[:4].astype(np.int64).tolist()
    sources, destinations = texts_of(records, ends.source), texts_of(records, ends.destination)
    protocols = texts_of(records, "protocol") if ends.source else sources
    has_requests = are_requests(records).any()
    return map(
        Row,
        range(len(records)),
        clock if records.times is None else records.times.tolist(),
        clock,
        zip(sources, destinations, protocols, ports, strict=True),
        source_ports,
        texts_of(records, "service"),
        texts_of(records, "state"),
        *numbers[4:].tolist(),
        *(texts_of(records, name) if has_requests else repeat("") for name in REQUEST_FIELDS[:3]),
        addresses if has_requests else repeat(NOWHERE),
        quantities,
        *judged,
    )
