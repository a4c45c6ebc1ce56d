"""What an agent needs, besides the graph, to score signals."""

from msgspec import Struct, field

from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.families.family import Schema, Spec
from wheeltap_edge.families.signals.offsets import LikeMachines
from wheeltap_edge.families.signals.operating_limits import OperatingLimit
from wheeltap_proto.times import MINUTE, SECOND


class SignalDetection(Struct, frozen=True, kw_only=True):
    """How scores become incidents. A model stores every value, and keeps it for life."""

    delay: int = 2  # rows over the threshold open an incident, so a lone spike does not
    at_once: float | None = None  # unless one row's raw score reaches this
    hold: int = 4  # calm rows close it, so a fault that flickers stays one incident
    slow_period: int = 30 * MINUTE  # from this period on, four rows would be hours,
    slow_hold: int = 2  # so this many close it
    release: float = 0.7  # a raw score under this is calm: hysteresis, against chatter
    uneasy: float = 0.2  # of a calm row, for one nearer the threshold, so those close it slowly
    echo: int = 0  # rows after a large fault in which a slight alarm is only its trace
    first_review: int = 12  # rows from one check of the blame to the next, as averages fill

    ewma_weight: float = 0.2  # of the newest row, so a blip fades in about five
    ewma_share: float = 0.75  # of a score, so that what lasts ranks above a blip
    runners_up: int = 3  # experts that are offered an alarming row, as the router can err
    takeover: float = 0.7  # one takes the row only if it is clearly normal there: under this

    suspects: int = 4  # tried for each signal that is blamed; each costs a run of the graph
    suspicious: float = 0.3  # of the largest residual; a smaller one cannot be the cause
    changeover_gap: float = 2.0  # spreads; between closer regimes there is no way to travel
    changeover_rest: float = 0.6  # of a residual, at most, is left if a changeover explains it
    changeover_level: float = 0.5  # of the alarm level; from there, levels alone may show one

    data_delay: int = 5  # rows of a missing, bad or stuck signal; shorter dropouts are routine
    data_hold: int = 10  # good rows close that incident, so a flapping link gives one
    min_silence: int = 30 * SECOND  # a reconnection may take nearly as long
    silent_holds: int = 2  # times as long as the fastest value holds, so one late one is no alarm
    plausible: float = 3.0  # spreads; a value frozen further out may be a real fault


class ExpertSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The part of a model that learned one set of rows. The graph works in its units."""

    regime: str
    centre: tuple[float, ...]  # of each signal, from its origin
    scale: tuple[float, ...]
    # Set where bursts in training inflated its limits: what its usual rows score under.
    typical: float | None = None
    constant: tuple[int, ...] = ()  # the signals that never left their centre
    known: tuple[tuple[float, float], ...] = ()  # the range of each input, from its origin


class Angle(Struct, frozen=True):
    """A signal that wraps around. The graph reads it within half a turn of its origin."""

    column: int
    low: float
    turn: float
    follows: int | None = None  # an angle that it keeps close to, so that both wrap at once


class SignalSpec(Spec, frozen=True, kw_only=True):
    names: tuple[str, ...]
    grid: Grid
    unused: tuple[str, ...] = ()  # signals that training saw and left out

    origin: tuple[float, ...] = ()  # of each signal; taken off so that 32 bits hold the rest
    counters: tuple[int, ...] = ()  # the signals that are judged by their rise in a period
    restless: tuple[int, ...] = ()  # those that hardly ever repeat a value
    stuck_after: tuple[int, ...] = ()  # for each signal, rows without a change; 0 for never

    angles: tuple[Angle, ...] = ()
    # Signals that come and go, and the hours of the day at which they often have no value.
    absent: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # Those that often have none while the asset is off. Where that was not noted, any may.
    absent_when_off: tuple[str, ...] | None = None
    timezone: str | None = None  # of the site, for the time of day; UTC if it is not known

    inputs: tuple[int, ...] = ()  # the signals that explain others, and are never blamed
    rising: tuple[int, ...] = ()  # those for which only a rise is a fault,
    falling: tuple[int, ...] = ()  # and only a fall

    machines: LikeMachines | None = None  # if it was trained on several

    off: str | None = None
    grace: int = 0  # microseconds that a start-up or a changeover may take
    budget: int = 0  # microseconds to each false incident
    threshold: float = 1.0  # divides the graph's raw score, where the budget has changed since
    operating_limits: tuple[OperatingLimit, ...] = ()
    # For people: the smallest step and the smallest slow shift that alarm, in each signal's units.
    sensitivity: dict[str, tuple[float, float]] = field(default_factory=dict)

    memory: int = 0  # earlier rows that the graph reads
    daily: bool = False  # whether it reads the time
    cycle: int = 0  # the rows of a machine's cycle, if it repeats one
    experts: tuple[ExpertSpec, ...] = ()
    detection: SignalDetection = field(default_factory=SignalDetection)

    @property
    def schema(self) -> Schema:
        config = self.detection
        silence = max(config.min_silence, config.silent_holds * min(self.grid.stale_after))
        column = self.machines.column if self.machines else None
        return Schema(
            names=self.names,
            unused=self.unused,
            grid=self.grid,
            silence=silence,
            asset_column=column,
            machines=tuple(self.machines.known) if self.machines else (),
        )
