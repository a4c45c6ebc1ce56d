"""From an asset to the decoder of its messages."""

from collections.abc import Sequence

from wheeltap_edge.formats.decoder import Decoder
from wheeltap_edge.formats.fields import RecordDecoder
from wheeltap_edge.formats.signals import SignalDecoder
from wheeltap_proto.assets import AssetConfig, Kind


def open_decoder(asset: AssetConfig, kind: Kind | None, names: Sequence[str] = ()) -> Decoder:
    """`kind` and `names` are the model's, if the asset has one yet."""
    if (kind or asset.kind) == "records":
        return RecordDecoder(asset, names)
    return SignalDecoder(asset, names)
