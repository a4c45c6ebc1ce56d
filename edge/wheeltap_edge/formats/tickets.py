"""Finding the blocks of samples in a message, and swapping each for a ticket, which is one number.

The asset's usual decoder then finds its name, time and quality as it would any reading's.
"""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.blocks.analysis import LONGEST_BLOCK
from wheeltap_edge.formats import limits
from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.documents import parse_json
from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.roles import time_rank
from wheeltap_edge.formats.sparkplug import is_sparkplug, parse_payload
from wheeltap_edge.readings import Floats
from wheeltap_proto.sparkplug.payload_pb2 import Metric

TICKET = 2.0**900  # times its number. No sensor reads that, and JSON keeps it exact
TOO_LONG = f"a waveform of more samples than the limit of {LONGEST_BLOCK:,}"

_FEWEST_SAMPLES = 64  # in a list, where waveforms are expected; else more than may be signals
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f\xf8-\xff]")
_JSON_STARTS = b"{", b"[", b"\xef\xbb\xbf"
_SPARKPLUG_ARRAYS = {22: "i1", 23: "<i2", 24: "<i4", 25: "<i8", 30: "<f4", 31: "<f8"}
_SPARKPLUG_ARRAYS |= {26: "u1", 27: "<u2", 28: "<u4", 29: "<u8"}
_DOUBLE = 10


class TicketState(msgspec.Struct):
    issued: int = 0
    types: dict[str, int] = {}  # of Sparkplug's arrays, which only a birth need state
    aliases: dict[str, bytes] = {}  # of those, and of the templates that may hold them


class Tickets:
    def __init__(self, raw_type: str | None, *, is_expected: bool) -> None:
        """`raw_type` is that of the samples in a payload that holds nothing else."""
        self._raw_type = raw_type
        self._fewest = _FEWEST_SAMPLES if is_expected else limits.MAX_ARRAY + 1
        self.state = TicketState()
        self.blocks: dict[float, Floats] = {}  # by ticket

    def swap(self, message: Message) -> Message:
        """What cannot be parsed is left for the usual decoder to refuse."""
        payload, raw, before = message.payload, self._raw_type, self.state.issued
        if is_sparkplug(message.topic):
            swapped = (
                self._in_sparkplug(message) if len(payload) <= limits.MAX_PAYLOAD_BYTES else b""
            )
        elif not self._fewest <= len(payload) <= limits.MAX_PAYLOAD_BYTES:
            return message
        elif raw and _is_binary(payload):
            swapped = repr(
                self._ticket(_unpacked(payload, np.dtype(raw).newbyteorder("<")))
            ).encode()
        elif b"[" in payload and payload.lstrip().startswith(_JSON_STARTS):
            try:
                document = parse_json(payload)
            except UnreadableError:
                return message
            document = self._in_json(document, 0)
            swapped = msgspec.json.encode(document) if self.state.issued > before else b""
        else:
            return message
        return replace(message, payload=swapped) if self.state.issued > before else message

    def _in_json(self, node: Any, depth: int) -> Any:
        if depth > limits.MAX_DEPTH:
            return node
        if isinstance(node, dict):
            if any(isinstance(part, list) and time_rank(key) for key, part in node.items()):
                return node  # its lists are columns of readings, each with its own time
            return {key: self._in_json(part, depth + 1) for key, part in node.items()}
        if not isinstance(node, list) or not node:
            return node
        if len(node) >= self._fewest and type(node[0]) in (int, float):
            try:
                return self._ticket(np.array(node, float))
            except (TypeError, ValueError, OverflowError):
                return None
        return [self._in_json(part, depth + 1) for part in node]

    def _in_sparkplug(self, message: Message) -> bytes:
        try:
            payload = parse_payload(message.payload)
        except UnreadableError:
            return b""
        levels = message.topic.partition("spBv1.0/")[2].split("/")
        device = "/".join(levels[:1] + levels[2:])  # without the kind of message
        self._in_metrics(payload.metrics, device, b"", 0)
        return payload.SerializeToString()

    def _in_metrics(self, metrics: Iterable[Metric], device: str, path: bytes, depth: int) -> None:
        """`path` names the templates that they are in."""
        types = self.state.types
        for metric in metrics:
            if metric.HasField("template_value") and not metric.template_value.is_definition:
                members, name = metric.template_value.metrics, self._name_of(metric, device, path)
                self._in_metrics(members, device, name + b"/", limits.deeper(depth))
                continue
            key = f"{device}/{self._name_of(metric, device, path)!r}"
            if metric.datatype in _SPARKPLUG_ARRAYS and len(types) < limits.MAX_REMEMBERED:
                types[key] = metric.datatype
            if kind := metric.bytes_value and _SPARKPLUG_ARRAYS.get(types.get(key, 0)):
                samples = _unpacked(metric.bytes_value, np.dtype(kind))
                if len(samples) >= self._fewest:
                    metric.datatype, metric.double_value = _DOUBLE, self._ticket(samples)

    def _name_of(self, metric: Metric, device: str, path: bytes) -> bytes:
        """Only a birth need give a name beside an alias."""
        aliases, key = self.state.aliases, f"{device}/{metric.alias}"
        if not metric.name:
            return aliases.get(key, b"")
        is_wanted = metric.datatype in _SPARKPLUG_ARRAYS or metric.HasField("template_value")
        if is_wanted and metric.HasField("alias") and len(aliases) < limits.MAX_REMEMBERED:
            aliases[key] = path + metric.name
        return path + metric.name

    def _ticket(self, samples: Floats) -> float:
        if len(samples) > LONGEST_BLOCK:
            raise UnreadableError(TOO_LONG)
        self.state.issued += 1
        self.blocks[TICKET * self.state.issued] = samples
        return TICKET * self.state.issued


def as_shares(samples: NDArray[Any]) -> Floats:
    """Whole numbers become shares of their full scale, so that their width does not matter."""
    scale = 2.0 ** (1 - 8 * samples.itemsize) if samples.dtype.kind in "iu" else 1.0
    with np.errstate(invalid="ignore"):  # any bytes may come, and some are signalling NaNs
        shares: Floats = samples.astype(float) * scale
    return shares


def _is_binary(payload: bytes) -> bool:
    """Text may end in padding, so its first half decides."""
    is_text = payload.isascii() or payload.lstrip().startswith(_JSON_STARTS)
    return not is_text or bool(_NOT_TEXT.search(payload, 0, len(payload) // 2))


def _unpacked(content: bytes, kind: np.dtype[Any]) -> Floats:
    if len(content) % kind.itemsize:
        raise UnreadableError(f"a waveform that is no whole number of {kind.name} samples")
    return as_shares(np.frombuffer(content, kind))
