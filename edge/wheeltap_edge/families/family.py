"""What a family of models declares. No code outside a family's folder asks which one it has."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import msgspec
from msgspec import Struct

from wheeltap_edge.blocks.analysis import Analysis
from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.families.detector import Detector
from wheeltap_edge.readings import Readings
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model
from wheeltap_proto.times import HOUR


@dataclass(frozen=True, kw_only=True)
class Schema:
    """What a model reads, in the terms that file readers, decoders and backtests share."""

    names: tuple[str, ...]
    optional: tuple[str, ...] = ()  # of the names, those that it can do without
    texts: tuple[str, ...] = ()  # and those that are categories
    unused: tuple[str, ...] | None = None  # what training left out; None if it takes any extras
    grid: Grid | None = None  # None where each row stands alone
    silence: int = HOUR  # microseconds without a scored row, before that is an incident
    source: str | None = None  # the field that says whose row it is
    asset_column: str | None = None  # the column of a table that says whose it is
    machines: tuple[str, ...] = ()  # those in it whose offsets the model knows
    classes: tuple[str, ...] = ()  # the faults that it can name
    waveforms: Analysis | None = None  # how blocks of samples become some of the names
    marker: str | None = None  # the name that holds a cycle's id or step, perhaps as text
    shown: tuple[str, ...] = ()  # the columns of its observed values, if not the names
    identifiers: tuple[str, ...] = ()  # fields to show beside a row's score, where it has them


class Spec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that a detector needs besides the graph. The manifest stores it."""

    @property
    def schema(self) -> Schema:
        raise TypeError(f"{type(self).__name__} must say what it reads")

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        try:
            return msgspec.convert(manifest.spec, cls)
        except msgspec.ValidationError as error:
            raise WheeltapError(
                f"the model's manifest is damaged ({error}): copy it again, or train a new one"
            ) from error

    def stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = msgspec.to_builtins(self)
        return stored


class OpenDetector(Protocol):
    def __call__(self, model: Model, asset: AssetConfig, *, explain: bool = False) -> Detector: ...


@dataclass(frozen=True)
class Family:
    readings: type[Readings]  # the form of the rows that it takes
    spec: type[Spec]
    detector: OpenDetector
