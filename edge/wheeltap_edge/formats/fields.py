"""JSON objects to Records, with nested keys as dotted names."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from wheeltap_edge.formats import limits
from wheeltap_edge.formats.decoder import Decoded, Format, Message
from wheeltap_edge.formats.documents import find, flatten, parse_json
from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.roles import is_doubtful, time_rank
from wheeltap_edge.formats.timestamps import Clock
from wheeltap_edge.formats.values import to_number
from wheeltap_edge.names import Renamer, respell, without
from wheeltap_edge.readings import ABSENT, Records
from wheeltap_proto.assets import AssetConfig

Fields = dict[str, Any]


class RecordDecoder:
    def __init__(self, asset: AssetConfig, known: Sequence[str] = ()) -> None:
        self._options = asset.payload
        self._clock = Clock(asset.payload.timezone, asset.payload.time_format)
        self._rename = Renamer(asset.payload.rename)
        self._known = tuple(known)
        self._keys: list[str] = []  # of the last batch, and the names that they stand for
        self._names: list[str] = []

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
                limits.check_cells(len(rows) + len(records), len(names) + len(added))
            except UnreadableError as reason:
                rejected[str(reason)] += 1
                continue
            rows += records
            times += moments
            names |= added
        keys = [
            key
            for key in without(names, self._options.ignore)
            if len(key) <= limits.MAX_NAME_LENGTH
        ]
        return Decoded(self._columns(rows, times, keys) if keys else None, rejected)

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
            flatten(record)
            for record in (document if isinstance(document, list) else [document])
            if isinstance(record, dict)
            and record
            and all(str(find(record, key)) == mark for key, mark in self._options.where.items())
        ]
        if not records:
            raise UnreadableError(limits.NO_READINGS)
        limits.check_samples(records)
        limits.check_width(max(records, key=len))
        return records

    def _time(self, record: Fields, received: int) -> int:
        """Takes the time out of the record."""
        key = _time_key(tuple(record), self._known)
        time = None if key is None else self._clock.read(record.pop(key), received)
        return received if time is None else time

    def _columns(self, rows: list[Fields], times: list[int], keys: list[str]) -> Records:
        """A field is text if any of it is. The model reads it as a number if it knows it so."""
        if keys != self._keys:
            self._keys, self._names = keys, respell(self._rename.all(keys), self._known)
        columns = zip(*(map(row.get, keys) for row in rows), strict=True)
        numbers, texts = {}, {}
        for name, cells in zip(self._names, columns, strict=True):
            if str in map(type, cells):
                texts[name] = np.array([_as_text(cell) for cell in cells], object)
            else:
                numbers[name] = cells
        try:
            table = np.array(list(numbers.values()), float)  # None becomes NaN
        except OverflowError:
            table = np.array([list(map(to_number, cells)) for cells in numbers.values()])
        table[np.isinf(table)] = ABSENT
        measured = dict(zip(numbers, table, strict=True))
        return Records(len(rows), np.array(times, np.int64), measured, texts)


@lru_cache(maxsize=16)
def _time_key(keys: tuple[str, ...], known: tuple[str, ...]) -> str | None:
    named = (key for key in keys if time_rank(key) and not is_doubtful(key) and key not in known)
    return min(named, key=time_rank, default=None)


def _as_text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


FORMAT = Format(Records, RecordDecoder)
