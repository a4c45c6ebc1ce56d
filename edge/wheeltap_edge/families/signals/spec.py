"""What an agent needs, besides the graph, to score signals."""

from msgspec import Struct

from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.families.family import Schema, Spec


class ExpertSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The part of a model that learned one set of rows. The graph works in its units."""

    regime: str
    centre: tuple[float, ...]  # of each signal, from its origin
    scale: tuple[float, ...]
    # Where bursts in training made it dull, the strength that its usual rows stay under.
    typical: float | None = None
    constant: tuple[int, ...] = ()  # the signals that never left their centre


class SignalSpec(Spec, frozen=True, kw_only=True):
    names: tuple[str, ...]
    grid: Grid
    unused: tuple[str, ...] = ()  # signals that training saw and left out

    origin: tuple[float, ...] = ()  # of each signal; taken off so that 32 bits hold the rest
    counters: tuple[int, ...] = ()  # the signals that are judged by their rise in a period
    restless: tuple[int, ...] = ()  # those that hardly ever repeat a value
    stuck_after: tuple[int, ...] = ()  # for each signal, rows without a change; 0 for never

    off: str | None = None
    grace: int = 0  # microseconds that a start-up or a changeover may take
    budget: int = 0  # microseconds to each false incident

    memory: int = 0  # earlier rows that the graph reads
    daily: bool = False  # whether it reads the time
    experts: tuple[ExpertSpec, ...] = ()

    @property
    def schema(self) -> Schema:
        return Schema(names=self.names, unused=self.unused, grid=self.grid)
