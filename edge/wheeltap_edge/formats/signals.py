"""Messages of any shape to Samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from wheeltap_edge.formats import limits
from wheeltap_edge.formats.decoder import Decoded, Format, Message
from wheeltap_edge.formats.dialects import dialects_for
from wheeltap_edge.formats.documents import as_text, parse_json
from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.line_protocol import INVALID_LINE, is_line_protocol, parse_lines
from wheeltap_edge.formats.mapper import UNNAMED, Found, Mapper
from wheeltap_edge.formats.markers import TextMarker
from wheeltap_edge.formats.naming import Namer
from wheeltap_edge.formats.quality import Qualities
from wheeltap_edge.formats.rows import Batch, Row, newest, packer, rows_of
from wheeltap_edge.formats.sparkplug import SPARKPLUG, Node, Sparkplug, is_sparkplug, node_topic
from wheeltap_edge.formats.template import Template, learn_template
from wheeltap_edge.formats.timestamps import Clock
from wheeltap_edge.formats.values import to_number
from wheeltap_edge.names import matches
from wheeltap_edge.readings import BAD, Samples, join_samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.payloads import Dialect

BARE = Dialect(name="bare value")

_RELEARN_EVERY = 1000  # messages that miss their template, once the first few tries have failed
_LARGEST_LEARNED = 256 << 10

_topic_of, _payload_of, _is_retained = map(attrgetter, ("topic", "payload", "retained"))


@dataclass(slots=True)
class _Topic:
    mapper: Mapper
    is_skipped: bool
    shape: Dialect | None = None  # of its last readable message
    template: Template | None = None
    misses: int = 0


class _Snapshot(msgspec.Struct):
    last_local: int
    nodes: dict[str, Node]


class SignalDecoder:
    def __init__(self, asset: AssetConfig, known: Sequence[str] = ()) -> None:
        self._options = options = asset.payload
        self._clock = Clock(options.timezone, options.time_format)
        self._marker = marker = TextMarker(asset)
        self._known = frozenset([*known, *marker.names])
        self._namer = Namer(asset.topics, options, known)
        self._qualities = Qualities(options)
        self._sparkplug = Sparkplug(asset.topics, options, self._clock, self._qualities, marker)
        self._topics: dict[str, _Topic] = {}
        self._retained = Batch()
        self._rejected = Counter[str]()  # in the current batch

    def decode(self, messages: Sequence[Message]) -> Decoded:
        batch, decoded = Batch(), Decoded()
        self._rejected = decoded.rejected
        for name, same_topic in groupby(messages, _topic_of):
            topic, run = self._topics.get(name) or self._meet(name), list(same_topic)
            if is_sparkplug(name) and self._read_changes(topic, run, batch):
                continue
            if len(run) > 1 and self._read_run(topic.template, run, batch):
                continue
            for message in run:
                if self._read_run(topic.template, [message], batch):
                    continue
                try:
                    decoded.keep_alives += self._read(topic, message, batch)
                except UnreadableError as reason:
                    decoded.rejected[str(reason)] += 1
        decoded.requests, self._sparkplug.requests = self._sparkplug.requests, []
        decoded.problems = self._qualities.take_problems()
        if samples := batch.samples():
            decoded.readings = self._with_retained(samples) if self._options.hold else samples
        return decoded

    def shape_of(self, topic: str) -> str | None:
        """The name of the shape that was last read on a topic."""
        shape = self._topics[topic].shape if topic in self._topics else None
        return shape.name if shape else None

    def snapshot(self) -> bytes:
        saved = _Snapshot(self._clock.last_local, self._sparkplug.nodes)
        return msgspec.msgpack.encode(saved)

    def restore(self, snapshot: bytes) -> None:
        saved = msgspec.msgpack.decode(snapshot, type=_Snapshot)
        self._clock.last_local = saved.last_local
        self._sparkplug.nodes = saved.nodes

    def _meet(self, name: str) -> _Topic:
        if len(self._topics) >= limits.MAX_REMEMBERED:
            self._topics.clear()
        dialects = dialects_for(name, self._options.dialect)
        is_skipped = any(matches(name, dialect.skip_topics) for dialect in dialects)
        mapper = Mapper(dialects, self._options, self._known, self._qualities)
        return self._topics.setdefault(name, _Topic(mapper, is_skipped))

    def _read_run(self, template: Template | None, run: list[Message], batch: Batch) -> bool:
        """Read messages all at once, if each is new and has the shape that was learned."""
        if template is None or not _are_plain(run):
            return False
        if (parts := template.read(map(_payload_of, run))) is None:
            return False
        (stamps, values), sample, last = parts, template.sample, run[-1]
        try:
            limits.check_samples(stamps)
            times = self._times(template, stamps, run)
            if times is None or (template.samples_of and times != sorted(times)):
                return False
            names = self._namer.name(last.topic, sample.source, template.names, last.received)
            batch.add(names, times, values)
        except UnreadableError:
            return False
        batch.dated |= template.stamps > 0
        batch.held |= sample.dialect.hold or self._options.hold
        return True

    def _read_changes(self, topic: _Topic, run: list[Message], batch: Batch) -> bool:
        """The same for Sparkplug's messages, if each only has new numbers for known metrics."""
        if topic.is_skipped or not _are_plain(run) or not (rows := self._sparkplug.read_run(run)):
            return False
        last, topic.shape = run[-1], SPARKPLUG
        names = self._namer.name(node_topic(last.topic), rows.source, rows.names, last.received)
        try:
            batch.add(names, rows.times, rows.values.tobytes())
        except UnreadableError as reason:
            self._rejected[str(reason)] += len(run)
        else:
            batch.dated = batch.held = True
        return True

    def _times(self, template: Template, stamps: list[Any], run: list[Message]) -> list[int] | None:
        clock = self._clock
        if template.stamps == 1 and (alike := clock.read_alike(stamps)):
            return alike
        if template.samples_of:
            return None
        times = []
        for stamp, message in zip(stamps, run, strict=True):
            if template.stamps <= 1:
                time = clock.read(stamp, message.received)
            elif template.sample.stamp is None:
                time = newest(set(stamp), None, clock, message.received)
            else:
                time = newest(set(stamp[1:]), stamp[0], clock, message.received)
            if time is None and template.stamps:
                return None
            times.append(message.received if time is None else time)
        return times

    def _read(self, topic: _Topic, message: Message, batch: Batch) -> bool:
        """Say whether it was a keep-alive."""
        if topic.is_skipped:
            raise UnreadableError(limits.NO_READINGS)
        limits.screen(message.payload)
        if is_sparkplug(message.topic):
            topic.shape, rows = SPARKPLUG, self._sparkplug.read(message)
        elif (found := self._find(topic, message)) is None:
            rows = None
        elif found:
            topic.shape, rows = found[0].dialect, self._rows(found, message.received)
        else:
            raise UnreadableError(limits.NO_READINGS)
        if not message.retained:
            self._add(rows or [], message, batch)
            return rows is None
        if self._options.hold:
            self._add(rows or [], message, self._retained)
        raise UnreadableError(limits.RETAINED)

    def _rows(self, found: list[Found], received: int) -> list[Row]:
        """A sample that cannot be read does not cost the others in its message."""
        rows: list[Row] = []
        reasons = []
        for sample in found:
            try:
                rows += rows_of(sample, self._clock, received)
            except UnreadableError as reason:
                reasons.append(str(reason))
        if not rows:
            raise UnreadableError(reasons[0])
        self._rejected.update(reasons)
        return rows

    def _add(self, rows: list[Row], message: Message, batch: Batch) -> None:
        topic = node_topic(message.topic) if is_sparkplug(message.topic) else message.topic
        for time, source, values, held in sorted(rows, key=lambda row: row.time or 0):
            names = self._namer.name(topic, source, tuple(values), message.received)
            batch.dated |= time is not None
            batch.held |= held or self._options.hold
            moment = message.received if time is None else time
            batch.add(names, [moment], packer(len(names))(*values.values()))

    def _find(self, topic: _Topic, message: Message) -> list[Found] | None:
        """None for a keep-alive."""
        text = as_text(payload := message.payload)
        if text.startswith(("{", "[")):
            document, sent_codes = parse_json(payload), self._qualities.sends_codes
            found = topic.mapper.map(document)
            if self._qualities.sends_codes != sent_codes:  # templates took them for a signal
                for each in self._topics.values():
                    each.template, each.misses = None, 0
            if not found:
                return None if topic.mapper.is_keep_alive else found
            if self._marker.to_numbers(message.topic, found):  # which no template would do
                topic.template = None
                return found
            topic.misses += 1
            is_due = topic.misses.bit_count() == 1 or topic.misses % _RELEARN_EVERY == 0
            if is_due and len(payload) <= _LARGEST_LEARNED:
                topic.template = learn_template(document, topic.mapper) or topic.template
            return found
        number = to_number(text.strip('"'))
        if number == BAD and is_line_protocol(text):
            found, invalid = parse_lines(text, self._options, self._known, self._qualities)
            self._rejected.update([INVALID_LINE] * invalid)
            self._marker.to_numbers(message.topic, found)
            return found
        found = [Found(BARE, cells=[(UNNAMED, text.strip('"'), None)])]
        if self._marker.to_numbers(message.topic, found):
            return found
        if number == BAD and topic.shape is not BARE:
            raise UnreadableError("not JSON, a number or line protocol")
        return [Found(BARE, cells=[(UNNAMED, number, None)])]

    def _with_retained(self, samples: Samples) -> Samples:
        """Where values hold, the retained ones fill the gaps of the first new sample."""
        if (retained := self._retained.samples()) is None:
            return samples
        self._retained = Batch()
        both, first = join_samples([retained, samples]), len(retained)
        values = both.values.copy()
        for older in values[first - 1 :: -1]:
            np.copyto(values[first], older, where=np.isnan(values[first]))
        return Samples(both.names, samples.times, values[first:], samples.dated, held=True)


def _are_plain(run: list[Message]) -> bool:
    longest = max(map(len, map(_payload_of, run)))
    return longest <= limits.MAX_PAYLOAD_BYTES and not any(map(_is_retained, run))


FORMAT = Format(Samples, SignalDecoder)
