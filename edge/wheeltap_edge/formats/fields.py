"""JSON objects to Records, with nested keys as dotted names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wheeltap_edge.formats import limits
from wheeltap_edge.formats.clock import Clock
from wheeltap_edge.formats.decoder import Decoded, Message
from wheeltap_edge.formats.documents import find, parse_json
from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.roles import Role, is_doubtful, role_of
from wheeltap_edge.formats.values import to_number
from wheeltap_edge.names import Renamer, match_names
from wheeltap_edge.readings import ABSENT, BAD, Records
from wheeltap_proto.assets import AssetConfig

Fields = dict[str, Any]


class RecordDecoder:
    def __init__(self, asset: AssetConfig, known: Sequence[str] = ()) -> None:
        self._options = asset.payload
        self._clock = Clock(asset.payload.timezone, asset.payload.time_format)
        self._rename = Renamer(asset.payload.rename)
        self._known = known

    def decode(self, messages: Sequence[Message]) -> Decoded:
        rows: list[Fields] = []
        times: list[int] = []
        names: Fields = {}
        rejected = Counter[str]()
        for message in messages:
            try:
                records = self._records(message)
                moments = [self._time(record, message.received) for record in records]
                added = {name: None for record in records for name in record if name not in names}
                if (len(rows) + len(records)) * (len(names) + len(added)) > limits.MAX_BATCH_CELLS:
                    raise UnreadableError(limits.TOO_MANY_CELLS)
            except UnreadableError as reason:
                rejected[str(reason)] += 1
                continue
            rows += records
            times += moments
            names |= added
        return Decoded(self._columns(rows, times, list(names)) if rows else None, rejected)

    def snapshot(self) -> bytes:
        return b""

    def restore(self, snapshot: bytes) -> None:
        """Each record stands alone, so there is nothing to go on from."""

    def _records(self, message: Message) -> list[Fields]:
        limits.screen(message.payload)
        if message.retained:
            raise UnreadableError(limits.RETAINED)
        document = parse_json(message.payload)
        records = [
            dict(_flatten(record, "", 0))
            for record in (document if isinstance(document, list) else [document])
            if isinstance(record, dict)
            and record
            and all(str(find(record, key)) == mark for key, mark in self._options.where.items())
        ]
        if not records:
            raise UnreadableError(limits.NO_READINGS)
        if max(map(len, records)) > limits.MAX_SIGNALS:
            raise UnreadableError(limits.TOO_WIDE)
        return records

    def _time(self, record: Fields, received: int) -> int:
        """Takes the time out of the record."""
        keys = [key for key in record if role_of(key)[0] is Role.TIME and not is_doubtful(key)]
        key = min(keys, key=lambda key: role_of(key)[1], default=None)
        if key is None or key in self._known:
            return received
        return self._clock.read(record.pop(key), received) or received

    def _columns(self, rows: list[Fields], times: list[int], keys: list[str]) -> Records:
        """A field is text if any of it is; since "80" may be either, it is then a number too."""
        names = {self._rename.get(key) or key: key for key in keys}
        spelled = {offered: known for known, offered in match_names(self._known, names).items()}
        numbers, texts = {}, {}
        for name, key in names.items():
            name, cells = spelled.get(name, name), [row.get(key) for row in rows]
            column = np.array([to_number(cell) for cell in cells])
            column[column == BAD] = ABSENT
            is_text = any(isinstance(cell, str) for cell in cells)
            if is_text:
                texts[name] = np.array([_as_text(cell) for cell in cells], object)
            if not is_text or (self._known and not np.isnan(column).all()):
                numbers[name] = column
        return Records(len(rows), np.array(times, np.int64), numbers, texts)


def _as_text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _flatten(node: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > limits.MAX_DEPTH:
        raise UnreadableError(limits.TOO_DEEP)
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            yield from _flatten(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value
