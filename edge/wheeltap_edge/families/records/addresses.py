"""What an address says by itself. Told from its text, as parsing it would cost more than a flow."""

import re
from functools import lru_cache
from typing import Literal

Reach = Literal["local", "outside", "broadcast"]

_PRIVATE = re.compile(
    r"(10|127|192\.168|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])|169\.254)\."
    r"|f[cde]..:|(0\.0\.0\.0|::1?|(..[:-]){5}..)$"
)
_MULTICAST = re.compile(r"(22[4-9]|23\d|255)\.|ff..:")
_PROVISIONAL = re.compile(r"169\.254\.|fe80:|(0\.0\.0\.0|::)$")
# DHCP, NetBIOS names, SSDP, WS-Discovery, mDNS and LLMNR, whose replies go to the one who asked.
_DISCOVERY_PORTS = frozenset({67, 68, 137, 138, 546, 547, 1900, 3702, 5353, 5355})


def subnet(address: str) -> str:
    """Its /24 or, roughly, its /64."""
    return address.rpartition(".")[0] or ":".join(address.partition("::")[0].split(":")[:4])


def is_private(address: str) -> bool:
    return bool(_PRIVATE.match(address))


def is_provisional(address: str) -> bool:
    """Whether a host gave it to itself, beside or before the one that it is known by."""
    return bool(_PROVISIONAL.match(address))


@lru_cache(maxsize=4096)
def reach(source: str, destination: str) -> Reach:
    """A site may have public addresses, so neighbours are local too."""
    # Only nearby is an address that ends in 255 a broadcast. On the internet it is a host's.
    is_near = source.split(".")[:2] == destination.split(".")[:2] or is_private(destination)
    if _MULTICAST.match(destination) or (is_near and destination.endswith(".255")):
        return "broadcast"
    if is_private(source) and is_private(destination):
        return "local"
    return "local" if subnet(source) == subnet(destination) else "outside"


def is_chatter(protocol: str, port: int, how_far: Reach) -> bool:
    """Whether it is how hosts announce themselves and find each other, at no fixed times."""
    is_discovery = protocol == "udp" and port in _DISCOVERY_PORTS
    return (how_far == "broadcast" and protocol != "tcp") or (how_far == "local" and is_discovery)
