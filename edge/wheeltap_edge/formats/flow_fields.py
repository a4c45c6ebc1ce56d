"""The fields that every log and capture is read into, so that one model serves them all."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from wheeltap_edge.readings import ABSENT, Records, Times, join_records
from wheeltap_proto.times import SECOND

NO_SERVICE = "none"
LAST_SECOND = 250_000_000_000  # since 1970; still a year of four digits
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10  # TCP's flags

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


class Request(Struct, gc=False):
    """One operation of an industrial protocol. Its `uid` and ends are those of its flow."""

    start: float
    uid: str
    source: str
    destination: str
    protocol: str  # empty where the log does not say, as Zeek's do not
    source_port: float
    port: float
    service: str
    request: str
    effect: str
    unit: str = ""  # a device behind the address, or an area or object within one
    address: float | None = None  # the first register, coil, point or byte
    quantity: float | None = None


_TEXTS = ("uid", "source", "destination", "protocol", "service", "state")
_TEXTS_OF_REQUESTS = ("request", "effect", "unit")


def tcp_state(sent: int, received: int, *, is_closed: bool) -> State:
    """Of a connection that was answered, from the flags of all its packets each way."""
    if not sent & SYN:
        return "other"
    if not received & SYN:
        return "rejected" if received & RST else "other"
    if (sent | received) & RST:
        return "reset"
    return "closed" if is_closed else "open"


def to_records(rows: Sequence[Flow | Request], extras: Mapping[str, Sequence[str]]) -> Records:
    """Where there are requests, each row has the fields of both kinds, and lacks the other's."""
    if Request not in set(map(type, rows)):
        records = _columns(rows)
    else:
        is_request = np.array([type(row) is Request for row in rows])
        kinds = ([row for row in rows if type(row) is kind] for kind in (Flow, Request))
        records = join_records([_columns(kind) for kind in kinds if kind])
        if not is_request.all():
            records = records.take(is_request.argsort(stable=True).argsort())
        records.texts.setdefault("state", np.full(len(rows), "", object))
        for name in Flow.__struct_fields__[1 + len(_TEXTS) :]:
            records.numbers.setdefault(name, np.full(len(rows), ABSENT))
    for way in ("sent", "received"):
        packets = np.maximum(records.numbers[f"{way}_packets"], 1)
        records.numbers[f"{way}_packet_size"] = records.numbers[f"{way}_bytes"] / packets
    records.texts.update({name: np.array(column, object) for name, column in extras.items()})
    return records


def _columns(rows: Sequence[Flow | Request]) -> Records:
    columns = dict(
        zip(rows[0].__struct_fields__, zip(*map(astuple, rows), strict=True), strict=True)
    )
    times = np.rint(np.array(columns.pop("start")) * SECOND).astype(np.int64)
    names = [name for name in columns if name in _TEXTS + _TEXTS_OF_REQUESTS]
    texts = {name: np.fromiter(columns.pop(name), object, len(rows)) for name in names}
    numbers = {name: np.array(cells, float) for name, cells in columns.items()}
    return Records(len(rows), times, numbers, texts)


def interleaved(logs: Sequence[Times]) -> NDArray[np.intp]:
    """The order that merges several logs, set end to end, by time. Each keeps its own order."""
    return np.concatenate([*map(_reached, logs)]).argsort(stable=True)


def _reached(times: Times) -> Times:
    """How far a log has got at each row. It takes two rows to move on, so one wrong date cannot."""
    pairs = np.minimum(times, np.append(times[1:], times[-1:]))
    return np.maximum.accumulate(pairs)
