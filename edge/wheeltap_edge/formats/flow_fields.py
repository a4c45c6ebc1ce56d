"""The fields that every log and capture is read into, so that one model serves them all."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from wheeltap_edge.readings import ABSENT, Floats, Records, Texts, Times, join_records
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


_TEXTS = (
    "uid",
    "source",
    "destination",
    "protocol",
    "service",
    "state",
    "request",
    "effect",
    "unit",
)
_AMOUNTS = ("duration", "sent_packets", "sent_bytes", "received_packets", "received_bytes")


def tcp_state(sent: int, received: int, *, is_closed: bool) -> State:
    """Of a connection that was answered, from the flags of all its packets each way."""
    if not sent & SYN:
        return "other"
    if not received & SYN:
        return "rejected" if received & RST else "other"
    if (sent | received) & RST:
        return "reset"
    return "closed" if is_closed else "open"


def column(rows: Sequence[object], name: str, kind: type) -> NDArray[Any]:
    """As a number, None is ABSENT."""
    return np.fromiter(map(attrgetter(name), rows), kind, len(rows))


class Columns(NamedTuple):
    """Flows, or requests."""

    starts: Floats
    numbers: dict[str, Floats]
    texts: dict[str, Texts]

    @classmethod
    def of(cls, rows: Sequence[Flow | Request]) -> Self:
        """They are all of one kind."""
        _, *names = rows[0].__struct_fields__
        texts = {name: column(rows, name, object) for name in names if name in _TEXTS}
        numbers = {name: column(rows, name, float) for name in names if name not in texts}
        return cls(column(rows, "start", float), numbers, texts)

    def records(self) -> Records:
        """A request has the fields of a flow too, and lacks their values."""
        rows, numbers, texts = len(self.starts), dict(self.numbers), dict(self.texts)
        if "state" not in texts:
            texts["state"] = np.full(rows, "", object)
            numbers |= {name: np.full(rows, ABSENT) for name in _AMOUNTS}
        for way in ("sent", "received"):
            packets = np.maximum(numbers[f"{way}_packets"], 1)
            numbers[f"{way}_packet_size"] = numbers[f"{way}_bytes"] / packets
        times = np.rint(self.starts.clip(-1, LAST_SECOND) * SECOND).astype(np.int64)
        return Records(rows, times, numbers, texts)


def in_order(parts: Sequence[tuple[Records, Sequence[int]]]) -> Records:
    """Each part comes with the places of its rows."""
    if len(parts) == 1:
        return parts[0][0]
    places = np.concatenate([at for _, at in parts])
    return join_records([records for records, _ in parts]).take(places.argsort(stable=True))


def interleaved(logs: Sequence[Times]) -> NDArray[np.intp]:
    """The order that merges several logs, set end to end, by time. Each keeps its own order."""
    return np.concatenate([*map(_reached, logs)]).argsort(stable=True)


def _reached(times: Times) -> Times:
    """How far a log has got at each row. It takes two rows to move on, so one wrong date cannot."""
    pairs = np.minimum(times, np.append(times[1:], times[-1:]))
    return np.maximum.accumulate(pairs)
