"""Limits that the user sets, such as `OT < 85`. They hold whatever a model has learned."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wheeltap_edge.families.signals.off_condition import TESTS, parse_condition
from wheeltap_edge.names import fold
from wheeltap_edge.readings import Floats
from wheeltap_edge.rounding import plain, significant, told_apart
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Evidence

BROKEN_SCORE = 2.0  # at least, for a reading beyond a limit

_ADVICE = (
    "say what must hold, with < or > and no unit, like 'OT < 85', 'amps < 30 while running' "
    "or 'water > 5 always'"
)
_BETWEEN = re.compile(r"\s*([-+.,\de]+)\s*<(=?)([^<>]+)(<[^<>]+)")  # as in 2 < bar < 6
_WHEN = re.compile(r"\s(?:(always)|(?:while|when) running)\s*$", re.IGNORECASE)


class OperatingLimit(Struct, frozen=True):
    signal: str
    test: str  # that every reading must pass: <, <=, > or >=
    value: float
    when_off: bool  # whether it also holds while the asset is off or starting up

    @property
    def sign(self) -> int:
        """1 for an upper limit, and -1 for a lower one."""
        return 1 if self.test.startswith("<") else -1

    @property
    def condition(self) -> str:
        """As `parse_limits` reads it."""
        name = f'"{self.signal}"' if re.search("[<>=!]", self.signal) else self.signal
        return f"{name} {self.test} {self.value:.15g}{self._when}"

    @property
    def key(self) -> str:
        """A signal has one limit on each side."""
        return self.signal + self.test[0]

    def told(self, units: Mapping[str, str]) -> str:
        return f"{self.signal} {self.test} {plain(self.value, units.get(self.signal))}{self._when}"

    def is_broken_by(
        self, readings: Floats, off: NDArray[np.bool_] | None = None
    ) -> NDArray[np.bool_]:
        """A missing or bad reading breaks nothing: that is a data incident."""
        broken: NDArray[np.bool_] = np.isfinite(readings) & ~TESTS[self.test](readings, self.value)
        return broken if off is None or self.when_off else broken & ~off

    def note_furthest(self, value: float, passed: dict[str, Evidence]) -> bool:
        """Keeps the furthest reading beyond each limit. Says whether this is the first."""
        known = passed.get(self.key)
        is_first = known is None or known.limit != self.value
        if known is None or is_first or self.sign * (value - float(known.observed or 0)) > 0:
            value = told_apart(significant(value, 7), self.value)[0]
            passed[self.key] = Evidence(self.signal, value, self.value, limit=self.value)
        return is_first

    @property
    def _when(self) -> str:
        is_usual = self.when_off == _usually_holds_when_off(self.test)
        return "" if is_usual else " always" if self.when_off else " while running"


def _usually_holds_when_off(test: str) -> bool:
    """A stopped machine may still overheat, but it has no flow or pressure to keep up."""
    return test.startswith("<")


def past_its_limit(evidence: Evidence, units: Mapping[str, str]) -> str:
    value, limit = float(evidence.observed or 0), float(evidence.limit or 0)
    side = "over" if value > limit else "under" if value < limit else "at"
    unit = units.get(evidence.name)
    reached, limited = plain(value, unit), plain(limit, unit)
    return f"{evidence.name} has reached {reached}, {side} its limit of {limited}"


def parse_limits(texts: Sequence[str], names: Sequence[str] | None) -> Iterator[OperatingLimit]:
    """Without `names`, any signal may be named."""
    for text in texts:
        if when := _WHEN.search(text):
            text = text[: when.start()]
        if between := _BETWEEN.fullmatch(text):
            low, or_equal, name, upper = between.groups()
            text = f"{name} >{or_equal} {low} and {name}{upper}"
        comparisons, *others = parse_condition(text, names, "a limit", _ADVICE)
        if others or any(each.test[0] not in "<>" for each in comparisons):
            raise WheeltapError(f"{text!r} is not a limit: {_ADVICE}")
        for each in comparisons:
            when_off = bool(when[1]) if when else _usually_holds_when_off(each.test)
            yield OperatingLimit(*each, when_off)


def merged(
    limits: Iterable[OperatingLimit], new: Iterable[OperatingLimit], dropped: Iterable[str]
) -> tuple[OperatingLimit, ...]:
    """Without those of the `dropped` signals. A new limit replaces the one on the same side."""
    gone = {fold(name) for name in dropped}
    kept = (limit for limit in limits if fold(limit.signal) not in gone)
    by_side = {(fold(limit.signal), limit.sign): limit for limit in (*kept, *new)}
    for (name, sign), upper in by_side.items():
        if sign > 0 and (lower := by_side.get((name, -1))) and lower.value > upper.value:
            raise WheeltapError(
                f"the lower limit of {upper.signal!r} is over the upper one: "
                "say what must hold, like '2 < bar < 6'"
            )
    return tuple(limit for _, limit in sorted(by_side.items()))
