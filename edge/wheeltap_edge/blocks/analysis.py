"""How waveforms are analysed, and the names of the columns that come of it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Self

from msgspec import Struct

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.training import TrainOptions

SHORTEST_BLOCK, LONGEST_BLOCK = 256, 1 << 20  # samples
RATES = 100, 1_000_000  # the least and the most, in Hz
BAND_EDGES = 10, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000  # Hz
SHAFT_ORDERS = "1x", "2x", "3x"
DEFECTS = {"inner": "inner race", "outer": "outer race", "ball": "rolling element"}
CHART_POINTS = 96
LOWEST_DRAWN = 5.0  # Hz
ENVELOPE_ORDERS = 2.4  # times the highest defect order is drawn, so that second harmonics show
IMPACT_RATES = 8, 1000  # Hz, of the envelope spectrum where there is no bearing to draw it by

RMS, VELOCITY, ENVELOPE = "RMS", "velocity RMS", "envelope RMS"
RATE, LENGTH, CLIPPED, END = "sample rate", "block length", "clipped share", "block end"

# Of a block. The signals family judges those that have a value.
FEATURES = (
    *(RMS, VELOCITY, "peak", "crest factor", "kurtosis", ENVELOPE),
    *(f"{low}-{high} Hz" for low, high in pairwise(BAND_EDGES)),
    *SHAFT_ORDERS,
    *DEFECTS.values(),
)
# Of a block too. They show whether it can be judged, and with which other readings.
CHECKS = RATE, LENGTH, CLIPPED, END
# Of about a second, which it takes to tell lines apart. They name a fault, and draw it.
LINES = "shaft Hz", "velocity in all", "velocity at 1x", "velocity at 2x"
CLARITIES = tuple(f"{name} clarity" for name in DEFECTS.values())
SPECTRUM = tuple(f"spectrum.{point}" for point in range(CHART_POINTS))
ENVELOPE_SPECTRUM = tuple(f"envelope spectrum.{point}" for point in range(CHART_POINTS))

PARTS = (*FEATURES, *CHECKS, *LINES, *CLARITIES, *SPECTRUM, *ENVELOPE_SPECTRUM)
AT = {part: column for column, part in enumerate(PARTS)}


class Analysis(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Until there is a model, only the speed and the bearing are known."""

    channels: tuple[str, ...] = ()
    rate: float | None = None
    block: int | None = None  # samples
    rpm: float | str | None = None  # or the signal that holds it
    bearing: dict[str, float] = {}  # each defect's frequency, in multiples of the shaft's

    @classmethod
    def of(cls, options: TrainOptions) -> Self:
        rpm = _rpm(options.rpm)
        if options.bearing and rpm is None:
            raise WheeltapError("--bearing is in multiples of the shaft's speed: give --rpm too")
        return cls(rpm=rpm, bearing=_bearing(options.bearing) if options.bearing else {})

    @property
    def highest_order(self) -> float:
        return ENVELOPE_ORDERS * max(self.bearing.values())


@lru_cache(maxsize=256)
def columns_of(channel: str) -> tuple[str, ...]:
    return tuple(f"{channel} {part}" for part in PARTS)


def channels_in(names: Sequence[str]) -> tuple[str, ...]:
    """The waveforms that these are the columns of."""
    found = (name.removesuffix(f" {CLIPPED}") for name in names if name.endswith(f" {CLIPPED}"))
    return tuple(channel for channel in found if f"{channel} {LENGTH}" in names)


def _rpm(given: float | str | None) -> float | str | None:
    try:
        rpm = None if given is None else float(given)
    except ValueError:
        return given
    if rpm is not None and not 0 < rpm <= 1e6:
        raise WheeltapError(f"--rpm {given} is no speed: give one like 1480, or a signal's name")
    return rpm


def _bearing(text: str) -> dict[str, float]:
    try:
        pairs = (entry.split("=") for entry in text.split(","))
        orders = {name.strip().lower(): float(order) for name, order in pairs}
    except ValueError:
        orders = {}
    if not orders or not all(name in DEFECTS and 1 < order < 100 for name, order in orders.items()):
        raise WheeltapError(
            f"{text!r} is not a bearing: give its defect frequencies in multiples of the shaft's "
            "speed, like inner=5.415,outer=3.585,ball=4.714"
        )
    return orders
