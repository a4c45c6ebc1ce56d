"""Messages that hold a block of samples, read as rows of its features.

Each block is swapped for a ticket, which is one number. The asset's usual decoder then finds its
name, time and quality as it would any reading's, and the ticket is swapped for the features.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.blocks.analysis import LONGEST_BLOCK, RATES, Analysis, columns_of
from wheeltap_edge.blocks.recordings import Recording
from wheeltap_edge.blocks.streams import Stream
from wheeltap_edge.formats import limits
from wheeltap_edge.formats.decoder import Decoded, Decoder, Message
from wheeltap_edge.formats.documents import parse_json
from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.roles import time_rank
from wheeltap_edge.formats.sparkplug import is_sparkplug, parse_payload
from wheeltap_edge.names import match_names, words
from wheeltap_edge.readings import ABSENT, Floats, Samples, join_samples
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.sparkplug.payload_pb2 import Metric
from wheeltap_proto.times import SECOND

NO_RATE = "a waveform without its rate: send a sample_rate beside it, or give --sample-rate"
TOO_LONG = f"a waveform of more samples than the limit of {LONGEST_BLOCK:,}"
TOO_SHORT = "a waveform too short to fill a block: send longer ones, or train on these"

_STATE = "waveforms"  # in the snapshot, beside the formats' own
_TICKET = 2.0**900  # times its number. No sensor reads that, and JSON keeps it exact
_FEWEST_SAMPLES = 64  # in a list, where waveforms are expected; else more than may be signals
_MAX_CHANNELS = 64
_RATE = re.compile(r"(^| )(sampl(e|ing) ?(rate|freq(uency)?)|fs|odr)( hz)?$")
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f\xf8-\xff]")
_JSON_STARTS = b"{", b"[", b"\xef\xbb\xbf"
_SPARKPLUG_ARRAYS = {22: "i1", 23: "<i2", 24: "<i4", 25: "<i8", 30: "<f4", 31: "<f8"}
_SPARKPLUG_ARRAYS |= {26: "u1", 27: "<u2", 28: "<u4", 29: "<u8"}
_DOUBLE = 10


class _State(msgspec.Struct):
    tickets: int = 0
    rate: float | None = None  # the latest that a message has stated,
    rpm: float = ABSENT  # and the latest speed
    streams: dict[str, Stream] = {}
    types: dict[str, int] = {}  # of Sparkplug's arrays, which only a birth need state
    aliases: dict[str, bytes] = {}  # of those, and of the templates that may hold them
    stand_in: str | None = None  # the waveform that is taken for the model's only one


class WaveformDecoder:
    def __init__(self, inner: Decoder, analysis: Analysis, options: PayloadOptions) -> None:
        self._inner, self._analysis, self._options = inner, analysis, options
        is_expected = analysis.channels or analysis.rpm or options.sample_rate
        self._fewest = _FEWEST_SAMPLES if is_expected else limits.MAX_ARRAY + 1
        self._state = _State()
        self._blocks: dict[float, Floats] = {}  # by ticket
        self._recordings: list[Recording] = []

    def decode(self, messages: Sequence[Message]) -> Decoded:
        rejected, swapped = Counter[str](), []
        for message in messages:
            try:
                swapped.append(self._with_tickets(message))
            except UnreadableError as reason:
                rejected[str(reason)] += 1
        decoded = self._inner.decode(swapped)
        decoded.rejected += rejected
        if self._state.tickets and isinstance(decoded.readings, Samples):
            decoded.readings = self._with_features(decoded.readings, decoded.rejected)
        elif isinstance(decoded.readings, Samples):
            self._note_speeds(decoded.readings)
        decoded.recordings, self._recordings, self._blocks = self._recordings, [], {}
        return decoded

    def snapshot(self) -> bytes:
        saved = msgspec.msgpack.decode(self._inner.snapshot())
        return msgspec.msgpack.encode(saved | {_STATE: msgspec.msgpack.encode(self._state)})

    def restore(self, snapshot: bytes) -> None:
        self._inner.restore(snapshot)
        if saved := msgspec.msgpack.decode(snapshot).get(_STATE):
            self._state = msgspec.msgpack.decode(saved, type=_State)

    def _with_tickets(self, message: Message) -> Message:
        """What cannot be parsed is left for the usual decoder to refuse."""
        payload, raw, before = message.payload, self._options.samples, self._state.tickets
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
            swapped = msgspec.json.encode(document) if self._state.tickets > before else b""
        else:
            return message
        return replace(message, payload=swapped) if self._state.tickets > before else message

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
        types = self._state.types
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
        aliases, key = self._state.aliases, f"{device}/{metric.alias}"
        if not metric.name:
            return aliases.get(key, b"")
        is_wanted = metric.datatype in _SPARKPLUG_ARRAYS or metric.HasField("template_value")
        if is_wanted and metric.HasField("alias") and len(aliases) < limits.MAX_REMEMBERED:
            aliases[key] = path + metric.name
        return path + metric.name

    def _ticket(self, samples: Floats) -> float:
        if len(samples) > LONGEST_BLOCK:
            raise UnreadableError(TOO_LONG)
        self._state.tickets += 1
        self._blocks[_TICKET * self._state.tickets] = samples
        return _TICKET * self._state.tickets

    def _with_features(self, samples: Samples, rejected: Counter[str]) -> Samples | None:
        """The other readings of a message go with each of its blocks."""
        state, values = self._state, samples.values
        is_ticket = (values >= _TICKET) & np.isfinite(values)
        rates = [at for at, name in enumerate(samples.names) if _RATE.search(words(name))]
        others = np.flatnonzero(~is_ticket.any(0) & ~np.isin(np.arange(values.shape[1]), rates))
        names, parts = tuple(samples.names[at] for at in others), []
        speeds = self._note_speeds(samples)
        for row, time in enumerate(samples.times.tolist()):
            state.rate = next(
                (r for r in values[row, rates].tolist() if 0 < r < np.inf), state.rate
            )
            columns = np.flatnonzero(is_ticket[row]).tolist()
            by_times: dict[bytes, tuple[tuple[str, ...], list[Floats]]] = {}
            for column in columns:
                # Sparkplug repeats a device's last values, and so tickets that are spent.
                if (block := self._blocks.pop(values.item(row, column), None)) is None:
                    continue
                try:
                    channel = self._channel(samples.names[column], is_alone=len(columns) == 1)
                    times, rows = self._analysed(channel, block, time, speeds[row], samples.dated)
                except UnreadableError as reason:
                    rejected[str(reason)] += 1
                    continue
                plain = names, [values[row, others][None].repeat(len(times), 0)]
                known, tables = by_times.get(times.tobytes(), plain)
                by_times[times.tobytes()] = known + columns_of(channel), [*tables, rows]
            by_times.pop(b"", None)
            if not by_times and not np.isnan(values[row, others]).all():
                by_times[samples.times[row].tobytes()] = names, [values[row, others][None]]
            parts += [
                Samples(known, np.frombuffer(times, np.int64), np.hstack(tables), samples.dated)
                for times, (known, tables) in by_times.items()
            ]
        if not parts:
            return None
        whole = join_samples(parts)
        return Samples(whole.names, whole.times, whole.values, samples.dated, samples.held)

    def _note_speeds(self, samples: Samples) -> list[float]:
        """The latest that was known at each row."""
        rpm, state = self._analysis.rpm, self._state
        if not isinstance(rpm, str):
            return [rpm or ABSENT] * len(samples)
        if (name := match_names([rpm], samples.names).get(rpm)) is None:
            return [state.rpm] * len(samples)
        speeds = []
        for value in samples.values[:, samples.names.index(name)].tolist():
            if value == value:
                state.rpm = abs(value) if abs(value) < _TICKET else ABSENT
            speeds.append(state.rpm)
        return speeds

    def _channel(self, name: str, *, is_alone: bool) -> str:
        """A WAV file names no channel, so a model's only one is the first that comes alone."""
        channels, state = self._analysis.channels, self._state
        if name in channels or not channels:
            state.stand_in = name if channels else None
            return name
        if found := match_names(channels, [name]):
            state.stand_in = name
            return next(iter(found))
        if len(channels) == 1 and is_alone and state.stand_in in (None, name):
            state.stand_in = name
            return channels[0]
        raise UnreadableError("a waveform that the model lacks: name it with --rename LIVE=MODEL")

    def _analysed(
        self, channel: str, samples: Floats, time: int, rpm: float, is_dated: bool
    ) -> tuple[NDArray[np.int64], Floats]:
        streams = self._state.streams
        rate = self._state.rate or self._options.sample_rate or self._analysis.rate
        if rate is None or not RATES[0] <= rate <= RATES[1]:
            raise UnreadableError(NO_RATE)
        if channel not in streams and len(streams) >= _MAX_CHANNELS:
            raise UnreadableError(f"more waveforms than the limit of {_MAX_CHANNELS}")
        stream = streams.setdefault(channel, Stream())
        is_lost = stream.waiting and not stream.follows(time, rate, is_dated=is_dated)
        before = stream.time
        if not is_dated and 0 <= before - time < SECOND:  # read together, and yet two
            time = before + 1
        times, rows = stream.feed(self._analysis, samples, time, rate, rpm, is_dated)
        start = time if is_dated else max(time - stream.lasted, min(before, time - 1))
        self._recordings.append(Recording(channel, start, rate, samples))
        if is_lost and not len(times):
            raise UnreadableError(TOO_SHORT)
        return times, rows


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
