"""From an asset to the decoder of its messages."""

from collections.abc import Sequence
from itertools import groupby

import msgspec

from wheeltap_edge.families.registry import FAMILIES
from wheeltap_edge.formats.decoder import Decoded, Decoder, Message
from wheeltap_edge.formats.fields import RecordDecoder
from wheeltap_edge.formats.flow_fields import Flow
from wheeltap_edge.formats.flows import FlowDecoder, is_flow_log
from wheeltap_edge.formats.limits import MAX_PAYLOAD_BYTES
from wheeltap_edge.formats.signals import SignalDecoder
from wheeltap_edge.readings import Records, Samples, join
from wheeltap_proto.assets import AssetConfig

_SNIFFED_BYTES = 4096
_FEWEST_TABS = 8  # in a line of Zeek's, whichever columns it has


def open_decoder(asset: AssetConfig, kind: str | None, names: Sequence[str] = ()) -> Decoder:
    """`kind` and `names` are the model's, if the asset has one yet."""
    kind = kind or asset.kind
    form = FAMILIES[kind].readings if kind else None
    other = RecordDecoder(asset, names) if form is Records else SignalDecoder(asset, names)
    return _Switch(
        other, takes_flows=form is not Samples and reads_flows(names), follows=bool(asset.follow)
    )


def reads_flows(names: Sequence[str]) -> bool:
    """Whether a model takes flow logs; one trained on a table of Zeek's columns does not."""
    return 2 * len(set(names).intersection(Flow.__struct_fields__)) >= len(names)


class _Switch:
    """Hands the lines of flow logs to their own decoder, and all else to the other."""

    def __init__(self, other: Decoder, *, takes_flows: bool, follows: bool) -> None:
        self._other = other
        self._flows = FlowDecoder() if takes_flows else None
        self._follows = follows

    def decode(self, messages: Sequence[Message]) -> Decoded:
        if self._flows is None:
            return self._other.decode(messages)
        decoded, parts = Decoded(), []
        for is_flows, run in groupby(messages, self._is_flows):
            part = (self._flows if is_flows else self._other).decode(list(run))
            decoded.rejected += part.rejected
            decoded.requests += part.requests
            parts += [part.readings] if part.readings else []
        # Until there is a model to say, flows outweigh whatever else shares their topic.
        parts = [part for part in parts if isinstance(part, Records)] or parts
        decoded.readings = join(parts) if parts else None
        return decoded

    def snapshot(self) -> bytes:
        flows = self._flows.snapshot() if self._flows else b""
        return msgspec.msgpack.encode((self._other.snapshot(), flows))

    def restore(self, snapshot: bytes) -> None:
        other, flows = msgspec.msgpack.decode(snapshot, type=tuple[bytes, bytes])
        if other:
            self._other.restore(other)
        if flows and self._flows:
            self._flows.restore(flows)

    def _is_flows(self, message: Message) -> bool:
        head = message.payload[:_SNIFFED_BYTES]
        if message.retained or len(message.payload) > MAX_PAYLOAD_BYTES:
            return False  # the other decoder refuses it, and says why
        is_tabbed = head.count(b"\t") >= _FEWEST_TABS and not head.lstrip().startswith((b"{", b"["))
        return self._follows or is_tabbed or is_flow_log(head)
