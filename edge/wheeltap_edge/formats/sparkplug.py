"""Sparkplug B. Births give names, aliases and types; after them, only changes are sent."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import sub
from typing import NamedTuple

import msgspec
from google.protobuf.message import DecodeError
from paho.mqtt.client import topic_matches_sub

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.limits import (
    MAX_PAYLOAD_BYTES,
    MAX_REMEMBERED,
    MAX_SIGNALS,
    NO_READINGS,
    UnreadableError,
    check_cells,
    check_samples,
    check_width,
    deeper,
    screen,
)
from wheeltap_edge.formats.mapper import Cell, Found
from wheeltap_edge.formats.markers import TextMarker
from wheeltap_edge.formats.quality import Qualities
from wheeltap_edge.formats.rows import CLOCK_SKEW, Row, rows_of
from wheeltap_edge.formats.sparkplug_columns import WHOLE_FIELDS, Known, read_changes, whole
from wheeltap_edge.formats.timestamps import Clock
from wheeltap_edge.readings import BAD, Floats
from wheeltap_proto.payloads import Dialect, PayloadOptions
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload

SPARKPLUG = Dialect(name="Sparkplug B", hold=True)
AWAITING_BIRTH = (
    "awaits a Sparkplug birth: restart the node, or allow asking for one with --rebirth"
)

_NAMESPACE = "spBv1.0/"
_CERTIFICATES = "$sparkplug/certificates/"  # where an aware broker retains births
_BOOLEAN, _STRING = 11, 12
_CONTROLS = ("bdSeq", "Node Control/", "Device Control/", "Node Info/", "Properties/")
_SEQUENCE_LENGTH = 256
_SHORTEST_RUN = 8  # fewer messages are read sooner one by one
_COMPRESSED = b"SPBV1.0_COMPRESSED"  # the uuid of a payload whose body is the real one
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


class Device(msgspec.Struct):
    """A device, or a node's own metrics."""

    aliases: dict[int, str] = {}
    types: dict[str, int] = {}
    values: dict[str, float] = {}
    fields: dict[str, str | None] = {}  # in which each metric's last value came


class Node(msgspec.Struct):
    devices: dict[str, Device] = {}  # the node itself is ""
    outdated: dict[str, list[str]] = {}  # the metrics of each device that is yet to be reborn
    session: int | None = None  # its birth's bdSeq
    sequence: int | None = None
    lag: int = 0  # of its clock behind ours, to date a death, which carries no time of its own


class Run(NamedTuple):
    """A row for each message, with all the device's values."""

    source: str
    names: tuple[str, ...]
    times: list[int]
    values: Floats


def is_sparkplug(topic: str) -> bool:
    return topic.removeprefix(_CERTIFICATES).startswith(_NAMESPACE)


def node_topic(topic: str) -> str:
    """One topic for all kinds of message from a node, which are one source."""
    namespace, group, _, node, *_ = topic.removeprefix(_CERTIFICATES).split("/")
    return f"{namespace}/{group}//{node}"


class Sparkplug:
    def __init__(
        self,
        topics: Sequence[str],
        options: PayloadOptions,
        clock: Clock,
        qualities: Qualities,
        marker: TextMarker,
    ) -> None:
        self._qualities, self._marker = qualities, marker
        self._topics = topics
        self._options = options
        self._clock = clock
        self.nodes: dict[str, Node] = {}
        self.requests: list[tuple[str, bytes]] = []

    def read(self, message: Message) -> list[Row] | None:
        """None for a keep-alive: data in which no signal has changed."""
        levels = message.topic.removeprefix(_CERTIFICATES).split("/")
        if len(levels) not in (4, 5) or levels[2][1:] not in ("BIRTH", "DATA", "DEATH", "CMD"):
            raise UnreadableError(NO_READINGS)
        _, group, kind, node_name, device = [*levels, ""][:5]
        if kind.endswith("CMD"):  # such as our own request for a rebirth
            return []
        payload = parse_payload(message.payload)
        node = self._node(f"{group}/{node_name}", device)
        command = f"{_NAMESPACE}{group}/NCMD/{node_name}"
        if kind == "NDEATH":  # the broker sends it, so it has no sequence number
            return self._death(node, device, payload, message.received)
        is_birth = kind.endswith("BIRTH")
        if not is_birth and self._missed_some(node, [payload.seq], group, node_name):
            self._ask_for_births(command, message.received)
        node.sequence = payload.seq
        if kind == "DDEATH":
            return self._death(node, device, payload, message.received)
        try:
            earlier = _note_birth(node, device, payload) if is_birth else []
            rows = self._rows(node, device, payload, message.received, is_birth)
        except KeyError:
            self._ask_for_births(command, message.received)
            raise UnreadableError(AWAITING_BIRTH) from None
        if earlier and rows:  # a metric that the birth leaves out must not keep its last value
            rows[0] = rows[0]._replace(values=dict.fromkeys(earlier, BAD) | rows[0].values)
        return rows if rows or is_birth else None

    def read_run(self, run: Sequence[Message]) -> Run | None:
        """A short cut for one topic's messages. If it gives None, it has changed nothing."""
        levels = run[0].topic.split("/")
        if len(run) < _SHORTEST_RUN or len(levels) not in (4, 5) or levels[2][1:] != "DATA":
            return None
        _, group, _, node_name, name = [*levels, ""][:5]
        node = self.nodes.get(f"{group}/{node_name}")
        if not (node and (device := node.devices.get(name))):
            return None
        known = [
            Known(metric, device.types.get(metric, 0), device.fields.get(metric), value)
            for metric, value in device.values.items()
        ]
        changes = read_changes([message.payload for message in run], known, device.aliases)
        if not changes or self._missed_some(node, changes.sequence, group, node_name):
            return None
        sent, times = map(self._clock.read_alike, (changes.sent, changes.newest))
        if not (sent and times) or max(map(sub, times, sent)) >= CLOCK_SKEW:
            return None
        device.values = dict(zip(device.values, changes.values[-1].tolist(), strict=True))
        node.sequence, node.lag = changes.sequence[-1], run[-1].received - times[-1]
        return Run(_source(name), tuple(device.values), times, changes.values)

    def _node(self, name: str, device: str) -> Node:
        node = self.nodes.get(name) or Node()
        if device not in node.devices:
            if sum(len(known.devices) for known in self.nodes.values()) >= MAX_REMEMBERED:
                raise UnreadableError(f"more Sparkplug devices than the limit of {MAX_REMEMBERED}")
            node.devices[device] = Device()
        return self.nodes.setdefault(name, node)

    def _rows(
        self, node: Node, name: str, payload: Payload, received: int, is_birth: bool
    ) -> list[Row]:
        """Each row has all the device's values, changed or not. KeyError if a birth is needed."""
        device, sent = node.devices[name], payload.timestamp or None
        cells = self._cells(payload.metrics, device, "", sent, depth=0)
        if is_birth and sent:  # its metrics may date from their last change, long ago
            cells = [(tag, value, sent) for tag, value, _ in cells]
        if not cells:
            return []
        found = Found(SPARKPLUG, _source(name), sent, cells)
        self._marker.to_numbers("", [found])
        changes = rows_of(found, self._clock, received)
        check_samples(changes)
        check_cells(len(changes), len(device.types))
        rows = []
        for row in sorted(changes, key=lambda row: row.time or 0):
            check_width(values := device.values | row.values)
            device.values, node.lag = values, received - (row.time or received)
            rows.append(row._replace(values=values))
        return rows

    def _cells(
        self, metrics: Iterable[Metric], device: Device, prefix: str, sent: int | None, depth: int
    ) -> list[Cell]:
        """The members of a template are named instance/member."""
        cells: list[Cell] = []
        for metric in metrics:
            name = prefix + _text(raw) if (raw := metric.name) else device.aliases[metric.alias]
            if datatype := metric.datatype:
                check_width(device.types)
                device.types[name] = datatype
            if metric.is_historical or name.startswith(_CONTROLS):
                continue
            field, stamp = metric.WhichOneof("value"), metric.timestamp or sent
            if field == "template_value" and not metric.template_value.is_definition:
                cells += self._cells(
                    metric.template_value.metrics, device, f"{name}/", stamp, deeper(depth)
                )
            elif device.types.get(name, 0) <= _STRING:  # the later types are dates, files, arrays
                cells.append((name, self._value(metric, field, device, name), stamp))
                if len(device.fields) < MAX_SIGNALS or name in device.fields:
                    device.fields[name] = field
        return cells

    def _value(self, metric: Metric, field: str | None, device: Device, name: str) -> object:
        is_bad = metric.HasField("properties") and not self._is_sound(metric)
        if not field or metric.is_null or is_bad:
            return None
        if field in WHOLE_FIELDS:
            return whole(getattr(metric, field), device.types[name])
        return _text(metric.string_value) if field == "string_value" else getattr(metric, field)

    def _is_sound(self, metric: Metric) -> bool:
        properties = zip(metric.properties.keys, metric.properties.values, strict=False)
        return all(
            self._qualities.is_good(
                "Quality", _text(code.string_value) or code.int_value or code.long_value
            )
            for key, code in properties
            if key.lower() == b"quality"
        )

    def _death(self, node: Node, device: str, payload: Payload, received: int) -> list[Row]:
        session = _session(payload)
        if not device and None not in (session, node.session) and session != node.session:
            raise UnreadableError("the death of an earlier Sparkplug session")
        return [
            Row(received - node.lag + 1, _source(name), dict.fromkeys(values, BAD), held=True)
            for name in ([device] if device else list(node.devices))
            if (values := node.devices.pop(name).values)
        ]

    def _missed_some(self, node: Node, numbers: list[int], group: str, node_name: str) -> bool:
        """Sequence numbers run across a node's devices, so they tell only if we hear them all."""
        if not self._options.rebirth:
            return False
        steps = pairwise(numbers if node.sequence is None else [node.sequence, *numbers])
        any_device = f"{_NAMESPACE}{group}/DDATA/{node_name}/any"
        return any(now != (was + 1) % _SEQUENCE_LENGTH for was, now in steps) and any(
            topic_matches_sub(topic, any_device) for topic in self._topics
        )

    def _ask_for_births(self, topic: str, received: int) -> None:
        if self._options.rebirth:
            metric = Metric(name=b"Node Control/Rebirth", datatype=_BOOLEAN, boolean_value=True)
            request = Payload(timestamp=received // 1000, metrics=[metric])
            self.requests.append((topic, request.SerializeToString()))


def _note_birth(node: Node, name: str, payload: Payload) -> list[str]:
    """Gives the metrics that the device had before."""
    earlier = [*node.outdated.pop(name, ()), *node.devices[name].values]
    if not name:  # a node's birth outdates those of its devices
        node.outdated = {each: [*device.values] for each, device in node.devices.items() if each}
        node.devices, node.session = {}, _session(payload)
    aliases = dict(_aliases(payload.metrics, "", depth=0))
    check_width(aliases)
    node.devices[name] = Device(aliases)
    return earlier


def _aliases(metrics: Iterable[Metric], prefix: str, depth: int) -> Iterator[tuple[int, str]]:
    for metric in metrics:
        name = prefix + _text(metric.name)
        if metric.HasField("alias"):
            yield metric.alias, name
        if metric.HasField("template_value") and not metric.template_value.is_definition:
            yield from _aliases(metric.template_value.metrics, f"{name}/", deeper(depth))


def parse_payload(content: bytes) -> Payload:
    try:
        payload = Payload.FromString(content)
        if payload.uuid != _COMPRESSED:
            return payload
        inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
        screen(body := inflater.decompress(payload.body, MAX_PAYLOAD_BYTES + 1))
        if inflater.eof:
            return Payload.FromString(body)
    except (DecodeError, UnicodeError, zlib.error):
        pass
    raise UnreadableError("not a valid Sparkplug B payload")


def _text(name: bytes) -> str:
    return name.decode(errors="replace")


def _session(payload: Payload) -> int | None:
    return next((m.long_value or m.int_value for m in payload.metrics if m.name == b"bdSeq"), None)


def _source(device: str) -> str:
    return f"{device}/" if device else ""
