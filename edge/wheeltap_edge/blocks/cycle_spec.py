"""What a model of cycles stores: where a cycle begins, how it is aligned, and its normal shapes."""

from typing import Literal

from msgspec import Struct

from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.families.family import Schema
from wheeltap_edge.families.signals.operating_limits import OperatingLimit

DURATION = "cycle duration"

_OVERDUE = 1.5  # times the longest normal cycle

Curves = tuple[tuple[float, ...], ...]  # (signals, points)


class Template(Struct, frozen=True):
    """One normal shape of a cycle."""

    regime: str
    mean: Curves
    follows: Curves  # by how much each point rises, where the whole curve rises by one
    reach: tuple[float, ...]  # of each signal: how far it rose or fell, and so that was seen
    spread: Curves  # of what is left, in the window around each point
    low: Curves  # between these lay nearly all of its cycles
    high: Curves
    longest: int = 0  # microseconds that its regime's longest cycle lasted


class CycleSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="cycles"):
    names: tuple[str, ...]  # that are read
    grid: Grid  # of the readings, not of the cycles
    silence: int
    unused: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()  # of those, the ones that only count up
    signals: tuple[str, ...]  # that have a curve
    levels: tuple[str, ...] = ()  # single values beside the curves, where a row holds a cycle

    option: str  # --cycle, as it was given
    cut: Literal["id", "step", "length", "row"]
    marker: str | None = None  # the signal that holds the id or the step
    first_step: float | None = None
    rest: float | None = None  # the marker's value between cycles
    length: int = 0  # microseconds, where that is what cuts
    off: str | None = None
    grace: int = 0  # microseconds after that, in which no cycle that begins is judged
    held: bool = False  # whether only changes were recorded
    limits: tuple[OperatingLimit, ...] = ()  # on readings; the family holds those on features
    pauses: bool = False  # whether readings usually stop between cycles
    usual: int = 0  # microseconds that a cycle lasts
    longest: int = 0  # and the longest normal one; 0 while that is not known
    # A cycle whose start or end was not seen is whole if it lasts this long; None if none is.
    whole_from: int | None = None

    points: int = 1  # of a curve
    reference: Curves = ()  # that cycles are aligned to,
    weights: tuple[float, ...] = ()  # and how much each signal counts in that
    warps: bool = False  # whether parts of a cycle stretch by themselves
    moving: tuple[str, ...] = ()  # signals that lie flat for a whole cycle only if they are stuck
    sides: tuple[int, ...] = ()  # of each signal: 1 if only a rise is a fault, -1 if only a fall
    templates: tuple[Template, ...] = ()

    @property
    def schema(self) -> Schema:
        return Schema(
            names=self.names,
            optional=self._later_samples,
            unused=None if self.cut == "row" else self.unused,
            grid=self.grid,
            silence=self.silence,
            marker=self.marker,
            shown=(*self.signals, *self.singles),
        )

    @property
    def overdue(self) -> int:
        """Microseconds after which it is an incident that a cycle has not ended."""
        return int(_OVERDUE * self.longest)

    @property
    def limitable(self) -> tuple[str, ...]:
        """The signals whose readings can have limits."""
        return () if self.cut == "row" else self.signals

    @property
    def singles(self) -> tuple[str, ...]:
        """The features that belong to no curve."""
        return self.levels if self.cut == "length" else (*self.levels, DURATION)

    @property
    def features(self) -> tuple[str, ...]:
        """Of each signal its level, and how far it leaves its band; then the singles."""
        parts = (f"{name} {part}" for name in self.signals for part in ("level", "out of band"))
        return *parts, *self.singles

    @property
    def _later_samples(self) -> tuple[str, ...]:
        """A row may hold a shorter cycle than any in training."""
        if self.cut != "row":
            return ()
        return self.names[len(self.levels) + len(self.signals) :]
