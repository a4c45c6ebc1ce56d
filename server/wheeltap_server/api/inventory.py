"""A network's inventory, as commands, the console and the API show it."""

from datetime import datetime

from msgspec import Struct

from wheeltap_edge.families.records.baseline import Operation


class Host(Struct, frozen=True):
    address: str
    role: str
    services: tuple[str, ...]  # that it answers on
    peers: int
    first_seen: datetime
    last_seen: datetime


class Talk(Struct, frozen=True, kw_only=True):
    source: str
    destination: str
    protocol: str
    port: int | None  # None for any dynamic one
    service: str  # in words, with the protocol and port
    is_answered: bool
    flows: int
    requests: int
    bytes: int
    period: int | None  # microseconds, where it is regular
    operations: tuple[Operation, ...]
    first_seen: datetime
    last_seen: datetime


class Inventory(Struct, frozen=True):
    hosts: tuple[Host, ...]
    conversations: tuple[Talk, ...]
