"""What is particular to incidents in network traffic."""

from ipaddress import ip_network
from typing import Annotated

from msgspec import Meta, Struct, field

from wheeltap_proto.errors import WheeltapError

NORMAL = "normal"  # the class of a record that nothing objects to
UNKNOWN = "unknown"  # the class of a record that only the VAE objects to

Sample = dict[str, float | str | None]


class Traffic(Struct, frozen=True, kw_only=True):
    """The records that one traffic incident groups."""

    source: str | None  # None where they come from many sources, or name none
    count: int
    probability: float | None = None  # of the class, for the record that the signals are from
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
