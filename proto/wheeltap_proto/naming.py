"""Faults that users have named, and the examples that a model knows them by."""

from datetime import datetime

from msgspec import Struct

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.traffic import NORMAL, UNKNOWN

_LONGEST_NAME = 80


class EarlierCase(Struct, frozen=True, kw_only=True):
    """Where a fault was seen before."""

    source: str  # a file's name, or a confirmed fault's number in words
    start: datetime
    end: datetime
    incident: str | None = None  # the id of the one that was confirmed

    def is_of(self, other: "EarlierCase | None") -> bool:
        """Whether both are one confirmed fault, whose end moves if more of it is confirmed."""
        return other is not None and (self.source, self.start) == (other.source, other.start)


class Impacts(Struct, frozen=True):
    """The envelope spectrum of a fault in waveforms, scaled to length 1."""

    spectrum: tuple[float, ...]
    shaft: float | None  # Hz


class Example(Struct, frozen=True, kw_only=True):
    fault: str
    case: EarlierCase
    rows: int
    lesson: str  # a digest of the rows, so that none count twice
    impacts: Impacts | None = None


class Naming(Struct, frozen=True, kw_only=True):
    """What an agent needs, besides the namer's graph, to name incidents."""

    examples: tuple[Example, ...]
    window: int  # the rows of residuals that the graph reads
    sharpness: float = 1.0  # the inverse temperature that calibrates an incident's evidence

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(example.fault for example in self.examples))


def checked_name(text: str) -> str:
    """A fault's name, without stray spaces."""
    name = " ".join(text.split())
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise WheeltapError(
            f"a fault's name is 1 to {_LONGEST_NAME} printable characters: "
            'give one like "seal leak"'
        )
    if name.casefold() in (NORMAL, UNKNOWN):
        raise WheeltapError(f"{name!r} already means that a fault has no name: choose another")
    return name
