"""The fields that every flow log is read into, so that one model serves Zeek and Suricata."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple

from wheeltap_edge.readings import Records
from wheeltap_proto.times import SECOND

NO_SERVICE = "none"
LAST_SECOND = 250_000_000_000  # since 1970; still a year of four digits

Name = Annotated[str, Meta(max_length=256)]  # bounded, because detectors keep recent ones
Amount = Annotated[float, Meta(ge=0, le=1e18)]
State = Literal["unanswered", "rejected", "open", "closed", "reset", "other"]


class Flow(Struct, gc=False):
    """Bytes are those of the IP packets, headers included. None is an amount not logged."""

    start: float  # seconds since 1970
    uid: str
    source: str
    destination: str
    protocol: str
    service: str
    state: State
    source_port: float
    port: float
    duration: float
    sent_packets: float | None
    sent_bytes: float | None
    received_packets: float | None
    received_bytes: float | None


_TEXTS = Flow.__struct_fields__[1:7]
_NUMBERS = Flow.__struct_fields__[7:]


def to_records(flows: Sequence[Flow], extras: Mapping[str, Sequence[str]]) -> Records:
    starts, *columns = zip(*map(astuple, flows), strict=True)
    texts = dict(zip(_TEXTS, np.array(columns[: len(_TEXTS)], object), strict=True))
    numbers = dict(zip(_NUMBERS, np.array(columns[len(_TEXTS) :], float), strict=True))
    for way in ("sent", "received"):
        packets = np.maximum(numbers[f"{way}_packets"], 1)
        numbers[f"{way}_packet_size"] = numbers[f"{way}_bytes"] / packets
    texts |= {name: np.array(column, object) for name, column in extras.items()}
    times = np.rint(np.array(starts) * SECOND).astype(np.int64)
    return Records(len(flows), times, numbers, texts)
