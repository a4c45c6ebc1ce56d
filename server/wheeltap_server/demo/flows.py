"""The flows of a small, made-up OT network, as Zeek's conn log would list them in JSON."""

import heapq
import random
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple

ZeekFlow = dict[str, Any]

SCANNER = "198.51.100.66"
FLOODER = "203.0.113.9"

_HMI, _HISTORIAN, _LAPTOP, _GATEWAY = (f"192.0.2.{host}" for host in (10, 11, 12, 1))
_PLCS = [f"192.0.2.{host}" for host in range(20, 26)]
_SCANNED_PORTS = (21, 22, 23, 80, 102, 443, 445, 502, 3389, 4840, 20000, 44818)
_HEADER_BYTES = {"tcp": 52, "udp": 28}
_SYN_BYTES, _RESET_BYTES = 44, 40


class Conversation(NamedTuple):
    """Two hosts that talk regularly."""

    source: str
    destination: str
    port: int
    protocol: str
    service: str | None
    every: float  # seconds
    packets: int  # each way, typically
    request: int  # bytes a packet
    reply: int


PLANT = (
    *(Conversation(_HMI, plc, 502, "tcp", "modbus", 1.0, 6, 12, 40) for plc in _PLCS),
    *(Conversation(_HISTORIAN, plc, 4840, "tcp", None, 5.0, 20, 90, 600) for plc in _PLCS[:3]),
    *(Conversation(plc, _GATEWAY, 123, "udp", "ntp", 16.0, 1, 48, 48) for plc in _PLCS),
    Conversation(_LAPTOP, _HISTORIAN, 443, "tcp", "ssl", 3.0, 30, 120, 900),
    Conversation(_LAPTOP, _GATEWAY, 53, "udp", "dns", 4.0, 1, 36, 70),
    Conversation(_HISTORIAN, _GATEWAY, 53, "udp", "dns", 6.0, 1, 40, 60),
)


class Network:
    """Times are seconds since 1970. With `labelled`, each flow has a "label"."""

    def __init__(self, seed: int = 0, *, labelled: bool = False) -> None:
        self._random = random.Random(seed)
        self._labelled = labelled

    def normal(self, start: float, plant: tuple[Conversation, ...] = PLANT) -> Iterator[ZeekFlow]:
        """About eight flows a second, without end."""
        return merge(*(self._talk(conversation, start) for conversation in plant))

    def scan(self, start: float, source: str = SCANNER, rate: float = 50) -> Iterator[ZeekFlow]:
        """Probes of well-known ports, host after host, without end."""
        for probe in count():
            host, port = divmod(probe, len(_SCANNED_PORTS))
            ends = (source, f"192.0.2.{host % 254 + 1}", _SCANNED_PORTS[port])
            flow = self._flow(start + probe / rate, *ends, "tcp", "scan")
            flow |= {"conn_state": "S0", "orig_pkts": 1, "orig_ip_bytes": _SYN_BYTES}
            if self._random.random() < 0.3:
                flow |= {"conn_state": "REJ", "resp_pkts": 1, "resp_ip_bytes": _RESET_BYTES}
                flow["duration"] = round(self._random.uniform(0.0002, 0.002), 6)
            yield flow

    def flood(self, start: float, source: str = FLOODER, rate: float = 200) -> Iterator[ZeekFlow]:
        """Bursts of large datagrams at one controller, without end."""
        for burst in count():
            flow = self._flow(start + burst / rate, source, _PLCS[0], 502, "udp", "flood")
            packets = self._random.randint(20, 200)
            flow |= {"conn_state": "S0", "orig_pkts": packets, "orig_ip_bytes": 1400 * packets}
            yield flow | {"duration": round(packets * self._random.uniform(0.001, 0.003), 6)}

    def history(self, start: float, flows: int = 4000) -> list[ZeekFlow]:
        """Something to train on: normal traffic, with two scans and a flood along the way."""
        normal = list(islice(self.normal(start), flows * 17 // 20))
        span, each = normal[-1]["ts"] - start, flows // 20
        attacks = (
            self.scan(start + 0.2 * span, "198.51.100.7"),
            self.flood(start + 0.5 * span),
            self.scan(start + 0.7 * span, "203.0.113.40", rate=10),
        )
        return list(merge(iter(normal), *(islice(attack, each) for attack in attacks)))

    def _talk(self, talk: Conversation, start: float) -> Iterator[ZeekFlow]:
        chance, header = self._random, _HEADER_BYTES[talk.protocol]
        time = start + chance.uniform(0, talk.every)
        while True:
            flow = self._flow(time, talk.source, talk.destination, talk.port, talk.protocol)
            packets = max(round(talk.packets * chance.lognormvariate(0, 0.15)), 1)
            yield flow | {
                **({"service": talk.service} if talk.service else {}),
                "conn_state": "SF",
                "duration": round(packets * 0.004 * chance.lognormvariate(0, 0.3), 6),
                "orig_pkts": packets,
                "orig_ip_bytes": round(
                    packets * (header + talk.request * chance.uniform(0.9, 1.1))
                ),
                "resp_pkts": packets,
                "resp_ip_bytes": round(packets * (header + talk.reply * chance.uniform(0.8, 1.2))),
            }
            time += talk.every * chance.uniform(0.9, 1.1)

    def _flow(
        self,
        time: float,
        source: str,
        destination: str,
        port: int,
        protocol: str,
        label: str = "normal",
    ) -> ZeekFlow:
        return {
            "ts": round(time, 6),
            "uid": f"C{self._random.getrandbits(64):016x}",
            "id.orig_h": source,
            "id.orig_p": self._random.randrange(49152, 65536),
            "id.resp_h": destination,
            "id.resp_p": port,
            "proto": protocol,
            "resp_pkts": 0,
            "resp_ip_bytes": 0,
            **({"label": label} if self._labelled else {}),
        }


def merge(*streams: Iterator[ZeekFlow]) -> Iterator[ZeekFlow]:
    """Streams of flows as one, in time order."""
    return iter(heapq.merge(*streams, key=lambda flow: flow["ts"]))
