"""Faults that users have named, and the examples that a model knows them by."""

from datetime import datetime

from msgspec import Struct


class EarlierCase(Struct, frozen=True, kw_only=True):
    """Where a fault was seen before."""

    source: str  # a file's name, or a confirmed fault's number in words
    start: datetime
    end: datetime
    incident: str | None = None  # the id of the one that was confirmed


class Example(Struct, frozen=True, kw_only=True):
    fault: str
    case: EarlierCase
    rows: int
    lesson: str  # a digest of the rows, so that none count twice


class Naming(Struct, frozen=True, kw_only=True):
    """What an agent needs, besides the namer's graph, to name incidents."""

    examples: tuple[Example, ...]
    window: int  # the rows of residuals that the graph reads

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(example.fault for example in self.examples))
