"""What is particular to incidents in network traffic."""

from ipaddress import ip_network
from typing import Annotated

from msgspec import Meta, Struct, field

from wheeltap_proto.errors import WheeltapError

# The classes that need no labels.
NORMAL = "normal"  # of a record that nothing objects to
UNKNOWN = "unknown"  # of one that is only unlike normal records
NEW_HOST, NEW_CONVERSATION, NEW_REQUEST = "new host", "new conversation", "new request"
SCAN, BEACON, FLOOD, LARGE_TRANSFER = "scan", "beacon", "flood", "large transfer"
DEVICE_DOWN = "device down"

# What a request does to a device. The first request that changes one is named so.
READ, OTHER = "read", "other"
WRITE, STOP, RESTART, PROGRAM_TRANSFER = CHANGES = "write", "stop", "restart", "program transfer"

INDUSTRIAL_PORTS = {
    102: "s7comm",
    502: "modbus",
    789: "crimson",
    1911: "fox",
    1962: "pcworx",
    2222: "cip",
    2404: "iec104",
    4840: "opcua",
    9600: "fins",
    18245: "srtp",
    20000: "dnp3",
    34964: "profinet",
    44818: "enip",
    47808: "bacnet",
    48898: "ads",
}

Sample = dict[str, float | str | None]


class Involved(Struct, frozen=True):
    """A conversation in an incident. Accepting the incident approves just what is listed here."""

    source: str
    destination: str
    protocol: str
    port: int
    has_flows: bool = True  # or only requests were at fault
    requests: tuple[str, ...] = ()


class Outage(Struct, frozen=True):
    """Regular conversations that fell silent."""

    conversations: tuple[Involved, ...]
    duration: int  # microseconds


class Traffic(Struct, frozen=True, kw_only=True):
    """The records that one traffic incident groups."""

    source: str | None  # None where they come from many sources, or name none
    destination: str | None = None  # likewise
    count: int
    probability: float | None = None  # of the class, for the record that the signals are from
    technique: str | None = None  # its id in MITRE ATT&CK for ICS
    conversations: tuple[Involved, ...] = ()
    has_more: bool = False  # conversations or requests than are listed
    samples: tuple[Sample, ...] = ()


class AllowRule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Flows that match all that a rule states are scored, but raise no incident."""

    source: str | None = None  # an address or a network, such as 192.0.2.0/24
    destination: str | None = None
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None  # the destination's
    class_: str | None = field(default=None, name="class")

    def __post_init__(self) -> None:
        if (self.source, self.destination, self.port, self.class_) == (None,) * 4:
            raise WheeltapError(
                "an empty allow rule would silence all traffic: "
                "give it a source, a destination, a port or a class"
            )
        for network in (self.source, self.destination):
            try:
                if network is not None:
                    ip_network(network, strict=False)
            except ValueError as error:
                raise WheeltapError(
                    f"{network!r} in an allow rule is no address or network: "
                    "write it like 192.0.2.5 or 192.0.2.0/24"
                ) from error
