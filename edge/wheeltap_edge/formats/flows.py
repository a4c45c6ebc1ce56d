"""Flow logs to records, alike from files, MQTT and followed logs. A message may hold many lines."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from wheeltap_edge.formats import suricata, zeek
from wheeltap_edge.formats.decoder import Decoded, Format, Message
from wheeltap_edge.formats.flow_fields import LAST_SECOND, Flow, to_records
from wheeltap_edge.formats.limits import MAX_PAYLOAD_BYTES
from wheeltap_edge.readings import Records
from wheeltap_proto.assets import AssetConfig

_Entry = zeek.Conn | suricata.Event

_EVE = b'"event_type"'
_FIELDS = "#fields\t"
_MAX_HEADER = 10_000
_EVE_KEYS = (b'"flow_id"', b'"src_ip"', b'"stats"')
_JSON_LINE = re.compile(rb"^[ \t]*[{\[]", re.MULTILINE)
_ZEEK_LINE = re.compile(
    rb"^[ \t]*(#separator |#fields\tts\t|[\d.]+\tC\w+(\t[0-9a-f.:]+\t\d+){2}\t(tcp|udp|icmp)\t)",
    re.MULTILINE,
)
_SNIFFED_BYTES = 4096
_FEWEST_TABS = 8  # in a line of Zeek's, whichever columns it has
_BAD_LINE = (msgspec.DecodeError, ValueError, RecursionError)


def is_flow_log(head: bytes) -> bool:
    """Whether a file or a message that starts so is Zeek's conn log or Suricata's EVE."""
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
    def __init__(self, carry: Sequence[str] = ()) -> None:
        """`carry` names further keys or columns to keep as text, such as a label."""
        self._carried = {f"carried_{number}": name for number, name in enumerate(carry)}
        self._conn = self._with_carried(zeek.Conn)
        event = self._with_carried(suricata.Event)
        self._conns = msgspec.json.Decoder(self._conn | list[self._conn], strict=False)  # type: ignore[name-defined]
        self._events = msgspec.json.Decoder(event | list[event], strict=False)  # type: ignore[valid-type]
        self._columns: dict[str, Sequence[str]] = {}  # by topic, from the latest header

    def decode(self, messages: Sequence[Message]) -> Decoded:
        rejected: Counter[str] = Counter()
        flows: list[Flow] = []
        entries: list[_Entry] = []
        for message in messages:
            for entry in self._entries(message, rejected):
                try:
                    flow = entry.flow()
                except ValueError:
                    rejected["a flow with a field missing or unreadable"] += 1
                    continue
                if flow is None:
                    rejected["an event that is not a flow"] += 1
                elif not 0 <= flow.start < LAST_SECOND:
                    rejected["a flow with an impossible time"] += 1
                else:
                    flows.append(flow)
                    entries.append(entry)
        if not flows:
            return Decoded(rejected=rejected)
        extras = {}
        for attribute, name in self._carried.items():
            values = [getattr(entry, attribute, None) for entry in entries]
            if any(value is not None for value in values):
                extras[name] = ["" if value is None else str(value) for value in values]
        return Decoded(to_records(flows, extras), rejected)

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
        return msgspec.defstruct(base.__name__, fields, bases=(base,), kw_only=True)

    def _entries(self, message: Message, rejected: Counter[str]) -> Iterator[_Entry]:
        payload = message.payload.removeprefix(codecs.BOM_UTF8)
        try:
            whole = self._json(payload)
        except _BAD_LINE:  # tab-separated, or one bad line among good ones
            for line in payload.splitlines():
                try:
                    yield from self._line(message.topic, line.strip(b" \r\x00"))
                except _BAD_LINE:
                    rejected["a line that is no flow of Zeek's conn log or Suricata's EVE"] += 1
        else:
            yield from whole

    def _json(self, content: bytes) -> list[_Entry]:
        found = (self._events if _EVE in content else self._conns).decode_lines(content)
        return [entry for item in found for entry in (item if type(item) is list else (item,))]

    def _line(self, topic: str, line: bytes) -> list[_Entry]:
        if line.startswith((b"{", b"[")):
            return self._json(line)
        text = line.decode(errors="replace").lstrip()
        if text.startswith(_FIELDS) and len(text) < _MAX_HEADER:
            self._columns[topic] = zeek.split_cells(text)[1:]
        if not text or text.startswith("#"):
            return []
        columns, cells = self._columns.get(topic, zeek.DEFAULT_COLUMNS), zeek.split_cells(text)
        if len(cells) < len(columns):
            raise ValueError("the line is cut short")
        named = {
            name: cell
            for name, cell in zip(columns, cells, strict=False)
            if cell not in zeek.UNSET or name in self._carried.values()
        }
        return [msgspec.convert(named, self._conn, strict=False)]


FORMAT = Format(Records, lambda _asset, _names: FlowDecoder(), _claims, reads_flows)
