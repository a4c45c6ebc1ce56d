"""What a model of waveforms stores: how they are analysed, and what their normal ones held."""

from msgspec import Struct

from wheeltap_edge.blocks.analysis import Analysis, columns_of
from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.families.family import Schema


class Range(Struct, frozen=True):
    """The least and the most of each column of each channel, in one regime."""

    regime: str
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]


class WaveformSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="waveforms"):
    analysis: Analysis
    names: tuple[str, ...]  # that the family judges: features, and ordinary signals
    grid: Grid
    silence: int
    unused: tuple[str, ...] = ()
    ranges: tuple[Range, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for channel in self.analysis.channels for name in columns_of(channel))

    @property
    def schema(self) -> Schema:
        return Schema(
            names=self.names,
            unused=(*self.unused, *self.columns),
            grid=self.grid,
            silence=self.silence,
            waveforms=self.analysis,
        )
