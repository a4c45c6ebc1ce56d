"""JSON messages to Samples."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from wheeltap_edge.formats import limits
from wheeltap_edge.formats.clock import Clock
from wheeltap_edge.formats.decoder import Decoded, Message
from wheeltap_edge.formats.dialects import dialects_for
from wheeltap_edge.formats.documents import parse_json
from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.mapper import Mapper
from wheeltap_edge.formats.naming import Namer
from wheeltap_edge.formats.rows import Batch, rows_of
from wheeltap_proto.assets import AssetConfig


class SignalDecoder:
    def __init__(self, asset: AssetConfig, known: Sequence[str] = ()) -> None:
        self._options = options = asset.payload
        self._clock = Clock(options.timezone, options.time_format)
        self._known = frozenset(known)
        self._namer = Namer(asset.topics, options, known)

    def decode(self, messages: Sequence[Message]) -> Decoded:
        batch, rejected = Batch(), Counter[str]()
        for message in messages:
            try:
                self._read(message, batch)
            except UnreadableError as reason:
                rejected[str(reason)] += 1
        return Decoded(batch.samples(), rejected)

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode((self._clock.last_local, self._clock.last_receipt))

    def restore(self, snapshot: bytes) -> None:
        self._clock.last_local, self._clock.last_receipt = msgspec.msgpack.decode(snapshot)

    def _read(self, message: Message, batch: Batch) -> None:
        limits.screen(message.payload)
        if message.retained:
            raise UnreadableError(limits.RETAINED)
        mapper = Mapper(
            dialects_for(message.topic, self._options.dialect), self._options, self._known
        )
        document = parse_json(message.payload)
        if not isinstance(document, dict | list) or not (found := mapper.map(document)):
            raise UnreadableError(limits.NO_READINGS)
        rows = [row for sample in found for row in rows_of(sample, self._clock, message.received)]
        for time, source, values, _ in sorted(rows, key=lambda row: row.time or 0):
            names = self._namer.name(message.topic, source, tuple(values), message.received)
            batch.dated |= time is not None
            moment = self._clock.receipt(message.received) if time is None else time
            batch.add(names, [moment], list(values.values()))
