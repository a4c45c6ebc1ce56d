"""From an asset to the decoder of its messages."""

from collections.abc import Sequence

import msgspec

from wheeltap_edge.formats.decoder import Decoded, Decoder, Message
from wheeltap_edge.formats.fields import RecordDecoder
from wheeltap_edge.formats.flow_fields import Flow
from wheeltap_edge.formats.flows import FlowDecoder, is_flow_log
from wheeltap_edge.formats.limits import RETAINED
from wheeltap_edge.formats.signals import SignalDecoder
from wheeltap_proto.assets import AssetConfig, Kind

_SNIFFED_BYTES = 4096


def open_decoder(asset: AssetConfig, kind: Kind | None, names: Sequence[str] = ()) -> Decoder:
    """`kind` and `names` are the model's, if the asset has one yet."""
    kind = kind or asset.kind
    other = RecordDecoder(asset, names) if kind == "records" else SignalDecoder(asset, names)
    flows_may_come = kind != "signals" and reads_flows(names)
    return _Switch(other, flows_may_come, is_flows=flows_may_come and bool(asset.follow))


def reads_flows(names: Sequence[str]) -> bool:
    """Whether a model takes flow logs; one trained on a table of Zeek's columns does not."""
    return 2 * len(set(names).intersection(Flow.__struct_fields__)) >= len(names)


class _Switch:
    """Reads flows from the first message of a flow log on, and anything else until then."""

    def __init__(self, other: Decoder, flows_may_come: bool, *, is_flows: bool) -> None:
        self._other = other
        self._flows_may_come = flows_may_come
        self._flows = FlowDecoder() if is_flows else None

    def decode(self, messages: Sequence[Message]) -> Decoded:
        if self._flows_may_come and not self._flows:
            heads = (message.payload[:_SNIFFED_BYTES] for message in messages)
            self._flows = FlowDecoder() if any(map(is_flow_log, heads)) else None
        if not self._flows:
            return self._other.decode(messages)
        fresh = [message for message in messages if not message.retained]
        decoded = self._flows.decode(fresh)
        decoded.rejected.update(RETAINED for message in messages if message.retained)
        return decoded

    def snapshot(self) -> bytes:
        flows = self._flows.snapshot() if self._flows else None
        return msgspec.msgpack.encode((self._other.snapshot(), flows))

    def restore(self, snapshot: bytes) -> None:
        other, flows = msgspec.msgpack.decode(snapshot, type=tuple[bytes, bytes | None])
        if other:
            self._other.restore(other)
        if flows and self._flows_may_come:
            self._flows = FlowDecoder()
            self._flows.restore(flows)
