"""Logs of flows and requests to records, alike from files, MQTT and followed logs.

A message may hold many lines.
"""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import compress, groupby, product, repeat
from operator import itemgetter
from typing import Any, cast

import msgspec
import numpy as np

from wheeltap_edge.formats import suricata, zeek, zeek_tsv
from wheeltap_edge.formats.decoder import Decoded, Format, Message
from wheeltap_edge.formats.flow_fields import (
    LAST_SECOND,
    Amount,
    Columns,
    Flow,
    Request,
    in_order,
    interleaved,
)
from wheeltap_edge.formats.limits import MAX_PAYLOAD_BYTES
from wheeltap_edge.readings import Records, Times, join_records
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.times import SECOND

_Entry = zeek.Conn | zeek.Industrial | suricata.Event

_EVE = b'"event_type"'
_FIELDS = "#fields\t"
_MAX_HEADER = 10_000
_EVE_KEYS = (b'"flow_id"', b'"src_ip"', b'"stats"')
_JSON_LINE = re.compile(rb"^[ \t]*[{\[]", re.MULTILINE)
_ZEEK_LINE = re.compile(
    rb"^[ \t]*(#separator |#fields\tts\t|[\d.]+\tC\w+(\t[0-9a-f.:]+\t\d+){2}\t)",
    re.MULTILINE,
)
_TIME = re.compile(rb'(?:^|"ts": ?"?|"timestamp": ?")(\d[\d.:+TZ-]*)')
_PADDING = " \x00"
_SNIFFED_BYTES = 4096
_FEWEST_TABS = 7  # in a line of Zeek's, whichever columns it has
_BAD_LINE = (msgspec.DecodeError, ValueError, RecursionError)


def is_flow_log(head: bytes) -> bool:
    """Whether a file or a message that starts so is a log of Zeek's, or Suricata's EVE."""
    head = head.removeprefix(codecs.BOM_UTF8)
    # Any line will do: the first may be cut short, or a remark.
    if _JSON_LINE.search(head):
        is_eve = _EVE in head and any(key in head for key in _EVE_KEYS)
        return is_eve or b'"id.orig_h"' in head
    return bool(_ZEEK_LINE.search(head))


def reads_flows(names: Sequence[str]) -> bool:
    """Whether a model takes flow logs; one trained on a table of Zeek's columns does not."""
    return 2 * len(set(names).intersection(Flow.__struct_fields__)) >= len(names)


def _claims(asset: AssetConfig, message: Message) -> bool:
    head = message.payload[:_SNIFFED_BYTES]
    if message.retained or len(message.payload) > MAX_PAYLOAD_BYTES:
        return False  # the general decoder refuses it, and says why
    is_tabbed = head.count(b"\t") >= _FEWEST_TABS and not head.lstrip().startswith((b"{", b"["))
    return bool(asset.follow) or is_tabbed or is_flow_log(head)


class FlowDecoder:
    def __init__(self, carry: Sequence[str] = (), *, merge: bool = False) -> None:
        """`carry` names further keys or columns to keep as text, such as a label.

        With `merge`, messages are chunks of several logs that cover the same time.
        """
        self._merge = merge
        self._carried = {f"carried_{number}": name for number, name in enumerate(carry)}
        self._conn, self._industrial, self._event = kinds = [
            self._with_carried(kind) for kind in (zeek.Conn, zeek.Industrial, suricata.Event)
        ]
        self._json_decoders = {
            kind: msgspec.json.Decoder(kind | list[kind], strict=False)  # type: ignore[valid-type]
            for kind in kinds
        }
        self._columns: dict[str, Sequence[str]] = {}  # by topic, from the latest header

    def decode(self, messages: Sequence[Message]) -> Decoded:
        rejected: Counter[str] = Counter()
        logs: dict[str, list[_Entry]] = {}
        for message in messages:
            log = message.topic if self._merge else ""
            logs.setdefault(log, []).extend(self._entries(message, rejected))
        parts = [part for entries in logs.values() if (part := self._records(entries, rejected))]
        if len(parts) <= 1:
            return Decoded(parts[0] if parts else None, rejected)
        order = interleaved([cast(Times, part.times) for part in parts])
        return Decoded(join_records(parts).take(order), rejected)

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self._columns)

    def restore(self, snapshot: bytes) -> None:
        self._columns = msgspec.msgpack.decode(snapshot, type=dict[str, Sequence[str]])

    def _with_carried(self, base: type[_Entry]) -> Any:
        taken = set(base.__struct_encode_fields__)
        fields = [
            (attribute, Any, msgspec.field(default=None, name=name))
            for attribute, name in self._carried.items()
            if name not in taken
        ]
        return msgspec.defstruct(base.__name__, fields, bases=(base,)) if fields else base

    def _records(self, entries: Sequence[_Entry], rejected: Counter[str]) -> Records | None:
        parts: list[tuple[Records, Sequence[int]]] = []
        if conns := [at for at, entry in enumerate(entries) if type(entry) is self._conn]:
            lines = entries if len(conns) == len(entries) else [entries[at] for at in conns]
            parts += _conn_part(cast(Sequence[zeek.Conn], lines), conns, rejected)
        if len(conns) < len(entries):
            parts += _other_parts(entries, rejected)
        for (records, places), (attribute, name) in product(parts, self._carried.items()):
            values = [getattr(entries[at], attribute, None) for at in places]
            if any(value is not None for value in values):
                records.texts[name] = np.array(
                    ["" if v is None else str(v) for v in values], object
                )
        if not parts:
            return None
        records = in_order(parts)
        times = cast(Times, records.times)
        if (is_impossible := (times < 0) | (times >= LAST_SECOND * SECOND)).any():
            rejected["a line with an impossible time"] += int(is_impossible.sum())
            return records.take(~is_impossible)
        return records

    def _entries(self, message: Message, rejected: Counter[str]) -> list[_Entry]:
        payload = message.payload.removeprefix(codecs.BOM_UTF8)
        with suppress(*_BAD_LINE):  # it is tab-separated, or has a bad line among good ones
            return self._json(payload)
        text = payload.decode(errors="replace").replace("\r", "\n")
        lines = map(str.strip, text.split("\n"), repeat(_PADDING))
        entries = []
        for first, run in groupby(filter(None, map(str.lstrip, lines)), itemgetter(0)):
            if first == "#":
                self._note_header(message.topic, run)
            else:
                read = (
                    self._json_lines if first in "{[" else partial(self._tsv_lines, message.topic)
                )
                entries += _good_ones(list(run), read, rejected)
        return entries

    def _json(self, content: bytes) -> list[_Entry]:
        kind = self._conn if b'"conn_state"' in content else self._industrial
        found = self._json_decoders[self._event if _EVE in content else kind].decode_lines(content)
        return [entry for item in found for entry in (item if type(item) is list else (item,))]

    def _json_lines(self, lines: Sequence[str]) -> list[_Entry]:
        return self._json("\n".join(lines).encode())

    def _tsv_lines(self, topic: str, lines: Sequence[str]) -> list[_Entry]:
        table = zeek_tsv.split_table(lines)
        names = self._columns.get(topic) or zeek_tsv.default_names(table)
        kind = self._conn if "conn_state" in names else self._industrial
        return zeek_tsv.convert(table, names, kind, self._carried.values())

    def _note_header(self, topic: str, remarks: Iterable[str]) -> None:
        for remark in remarks:
            if remark.startswith(_FIELDS) and len(remark) < _MAX_HEADER:
                self._columns[topic] = zeek_tsv.split_cells(remark)[1:]


def _conn_part(
    lines: Sequence[zeek.Conn], places: list[int], rejected: Counter[str]
) -> list[tuple[Records, list[int]]]:
    """A mistyped word must not become a kind of traffic."""
    flows = zeek.flows(lines).records()
    if not (is_known := flows.texts["protocol"] != "").all():
        rejected["a line whose proto or conn_state is none of Zeek's"] += int((~is_known).sum())
        flows, places = flows.take(is_known), [*compress(places, is_known)]
    return [(flows, places)] if places else []


def _other_parts(
    entries: Sequence[_Entry], rejected: Counter[str]
) -> list[tuple[Records, list[int]]]:
    """The flows and the requests of all but Zeek's conn log, with the places of their entries."""
    kinds: dict[type, tuple[list[Any], list[int]]] = {Flow: ([], []), Request: ([], [])}
    for at, entry in enumerate(entries):
        try:
            found = () if isinstance(entry, zeek.Conn) else entry.rows()
        except (ValueError, RecursionError):
            rejected["a line with a field missing or unreadable"] += 1
            continue
        for row in found:
            rows, places = kinds[type(row)]
            rows.append(row)
            places.append(at)
    return [(Columns.of(rows).records(), places) for rows, places in kinds.values() if rows]


def _good_ones(
    lines: Sequence[str], read: Callable[[Sequence[str]], list[_Entry]], rejected: Counter[str]
) -> list[_Entry]:
    """Lines are read together, which is quick, and only after a failure one by one."""
    with suppress(*_BAD_LINE):
        return read(lines)
    entries = []
    for line in lines:
        try:
            entries += read([line])
        except _BAD_LINE:
            rejected["a line that is no flow or request of Zeek's or Suricata's"] += 1
    return entries


def time_of(line: bytes) -> int | None:
    """When a line's flow or request began, or its event was logged. It need not be sound."""
    try:
        text = found[1].decode() if (found := _TIME.search(line)) else ""
        return round(zeek.seconds(msgspec.convert(text, Amount | datetime, strict=False)) * SECOND)
    except _BAD_LINE:
        return None


FORMAT = Format(
    Records, lambda asset, _names: FlowDecoder(merge=bool(asset.follow)), _claims, reads_flows
)
