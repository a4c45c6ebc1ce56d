"""From an asset to the decoder of its messages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import msgspec
from msgspec import structs

from wheeltap_edge.blocks.analysis import Analysis
from wheeltap_edge.families.registry import FAMILIES
from wheeltap_edge.formats.decoder import Decoded, Decoder, Format, Message
from wheeltap_edge.formats.waveforms import WaveformDecoder
from wheeltap_edge.names import without
from wheeltap_edge.readings import Records, Samples, join
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.registry import Registry

FORMATS = Registry[Format](
    "formats",
    {
        "flows": "wheeltap_edge.formats.flows:FORMAT",
        "records": "wheeltap_edge.formats.fields:FORMAT",
        "signals": "wheeltap_edge.formats.signals:FORMAT",
    },
)


def open_decoder(
    asset: AssetConfig,
    kind: str | None,
    names: Sequence[str] = (),
    waveforms: Analysis | None = None,
    marker: str | None = None,
) -> Decoder:
    """All but `asset` are the model's, if the asset has one yet."""
    if marker:
        asset = structs.replace(asset, training=structs.replace(asset.training, cycle=marker))
    kind = kind or asset.kind
    form = FAMILIES[kind].readings if kind else None
    formats = {name: FORMATS[name] for name in FORMATS}
    special = {n: f for n, f in formats.items() if f.claims and form in (None, f.readings)}
    general = {n: f for n, f in formats.items() if not f.claims and f.readings is (form or Samples)}
    if not names and form in (None, Samples):  # a baseline may hold waveforms too
        waveforms = Analysis.of(asset.training)
    names = (*names, *(waveforms.channels if waveforms else ()))
    switch = _Switch(asset, names, {n: f for n, f in (special | general).items() if f.fits(names)})
    return WaveformDecoder(switch, waveforms, asset.payload) if waveforms else switch


class _Switch:
    """Hands each message to the first format that claims it. The last takes all the rest."""

    def __init__(
        self, asset: AssetConfig, names: Sequence[str], formats: dict[str, Format]
    ) -> None:
        self._asset = asset
        self._decoders = {name: each.open(asset, names) for name, each in formats.items()}
        self._claims = [(name, each.claims) for name, each in formats.items() if each.claims]
        *_, self._general = formats

    def decode(self, messages: Sequence[Message]) -> Decoded:
        decoded = self._decode(messages)
        if self._asset.payload.ignore and isinstance(records := decoded.readings, Records):
            kept = partial(without, patterns=self._asset.payload.ignore)
            decoded.readings = replace(
                records, numbers=kept(records.numbers), texts=kept(records.texts)
            )
        return decoded

    def _decode(self, messages: Sequence[Message]) -> Decoded:
        if not self._claims:
            return self._decoders[self._general].decode(messages)
        decoded, parts = Decoded(), []
        for name, run in groupby(messages, self._format_of):
            part = self._decoders[name].decode(list(run))
            decoded.rejected += part.rejected
            decoded.keep_alives += part.keep_alives
            decoded.requests += part.requests
            decoded.problems += part.problems
            parts += [part.readings] if part.readings else []
        # Until there is a model to say, flows outweigh whatever else shares their topic.
        parts = [part for part in parts if isinstance(part, Records)] or parts
        decoded.readings = join(parts) if parts else None
        return decoded

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode({name: d.snapshot() for name, d in self._decoders.items()})

    def restore(self, snapshot: bytes) -> None:
        for name, saved in msgspec.msgpack.decode(snapshot, type=dict[str, bytes]).items():
            if saved and name in self._decoders:
                self._decoders[name].restore(saved)

    def _format_of(self, message: Message) -> str:
        for name, claims in self._claims:
            if claims(self._asset, message):
                return name
        return self._general
