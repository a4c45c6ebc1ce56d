"""Flows that a site has declared harmless."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from wheeltap_edge.families.records.rows import FAILED, Row
from wheeltap_proto.traffic import SCAN, AllowRule

_Network = IPv4Network | IPv6Network


class AllowList:
    def __init__(self, rules: Sequence[AllowRule]) -> None:
        self._rules = [(rule, _network(rule.source), _network(rule.destination)) for rule in rules]

    def allows(self, row: Row, class_: str) -> bool:
        """A scan has its name only after many probes, so any failed flow passes for one."""
        if not self._rules:
            return False
        source, destination, _, port = row.key
        classes = (class_.casefold(), SCAN) if row.state in FAILED else (class_.casefold(),)
        return any(
            rule.port in (None, port)
            and (rule.class_ is None or rule.class_.casefold() in classes)
            and _holds(sources, source)
            and _holds(destinations, destination)
            for rule, sources, destinations in self._rules
        )


@lru_cache(maxsize=1024)
def parse_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None


def _network(text: str | None) -> _Network | None:
    return None if text is None else ip_network(text, strict=False)


def _holds(network: _Network | None, text: str) -> bool:
    if network is None:
        return True
    address = parse_address(text)
    return address is not None and address in network
