"""Counts of recent connections, which show the scans and floods that no single flow does."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from msgspec import Struct, field

from wheeltap_edge.families.records.encoding import texts_of
from wheeltap_edge.families.records.rows import are_requests
from wheeltap_edge.families.records.spec import Endpoints
from wheeltap_edge.readings import Floats, Records
from wheeltap_proto.times import MINUTE

COUNTS = (
    "recent flows from source",
    "recent hosts from source",
    "recent ports from source",
    "recent sources to service",  # not flows: one flooder would make its victim's clients look odd
)

WINDOW = MINUTE
MAX_FLOWS = 5000  # in the window, which bounds memory however many hosts there are

Connection = tuple[int, str, str, str]  # time, source, destination, port


class RecentConnections:
    """A sliding window over the flows."""

    def __init__(self, endpoints: Endpoints, window: Sequence[Connection] = ()) -> None:
        self._endpoints = endpoints
        self.window: deque[Connection] = deque()
        self._sources: dict[str, _Source] = {}
        self._services: dict[tuple[str, str], dict[str, int]] = {}
        for connection in window:
            self._add(connection)

    def count(self, records: Records, clock: Sequence[int]) -> Records:
        """The records with the COUNTS as further fields. Each flow counts itself."""
        columns, flows = np.full((len(records), len(COUNTS)), np.nan), ~are_requests(records)
        if flows.all():
            columns = self._counts(records, clock)
        elif flows.any():
            columns[flows] = self._counts(records.take(flows), list(compress(clock, flows)))
        return replace(records, numbers=records.numbers | dict(zip(COUNTS, columns.T, strict=True)))

    def _counts(self, records: Records, clock: Sequence[int]) -> Floats:
        names = (self._endpoints.source, self._endpoints.destination, self._endpoints.port)
        sources, destinations, ports = (texts_of(records, name) for name in names)
        window = self.window
        counts: list[int] = []
        for connection in zip(clock, sources, destinations, ports, strict=True):
            now = connection[0]
            while window and (len(window) >= MAX_FLOWS or not 0 <= now - window[0][0] < WINDOW):
                self._drop_oldest()
            counts += self._add(connection)
        columns = np.array(counts, float).reshape(-1, len(COUNTS))
        if "" in sources:
            columns[np.array(sources, object) == ""] = np.nan
        return columns

    def _add(self, connection: Connection) -> tuple[int, int, int, int]:
        _, address, host, port = connection
        self.window.append(connection)
        source = self._sources.get(address)
        if source is None:
            source = self._sources[address] = _Source()
        source.flows += 1
        source.hosts[host] = source.hosts.get(host, 0) + 1
        source.ports[port] = source.ports.get(port, 0) + 1
        clients = self._services.setdefault((host, port), {})
        clients[address] = clients.get(address, 0) + 1
        return source.flows, len(source.hosts), len(source.ports), len(clients)

    def _drop_oldest(self) -> None:
        _, address, host, port = self.window.popleft()
        clients = self._services[host, port]
        _count_down(clients, address)
        if not clients:
            del self._services[host, port]
        source = self._sources[address]
        source.flows -= 1
        if source.flows:
            _count_down(source.hosts, host)
            _count_down(source.ports, port)
        else:
            del self._sources[address]


class _Source(Struct, gc=False):
    flows: int = 0
    hosts: dict[str, int] = field(default_factory=dict)
    ports: dict[str, int] = field(default_factory=dict)


def _count_down(counts: dict[str, int], key: str) -> None:
    if left := counts[key] - 1:
        counts[key] = left
    else:
        del counts[key]
