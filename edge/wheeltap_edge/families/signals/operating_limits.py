"""Limits that the user sets, such as `OT < 85`. They hold whatever a model has learned."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wheeltap_edge.families.signals.off_condition import TESTS, parse_condition
from wheeltap_edge.readings import Floats
from wheeltap_edge.rounding import plain
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Evidence

BROKEN_SCORE = 2.0  # at least, for a reading beyond a limit

_BETWEEN = re.compile(r"\s*([-+.,\de]+)\s*<(=?)([^<>]+)(<[^<>]+)")  # as in 2 < bar < 6


class OperatingLimit(Struct, frozen=True):
    signal: str
    test: str  # that every reading must pass: <, <=, > or >=
    value: float

    @property
    def sign(self) -> int:
        """1 for an upper limit, and -1 for a lower one."""
        return 1 if self.test.startswith("<") else -1

    @property
    def condition(self) -> str:
        """As `parse_limits` reads it."""
        name = f'"{self.signal}"' if re.search("[<>=!]", self.signal) else self.signal
        return f"{name} {self.test} {self.value:.15g}"

    def told(self, units: Mapping[str, str]) -> str:
        return f"{self.signal} {self.test} {plain(self.value, units.get(self.signal))}"

    def is_broken_by(self, readings: Floats) -> NDArray[np.bool_]:
        """A missing or bad reading breaks nothing: that is a data incident."""
        broken: NDArray[np.bool_] = np.isfinite(readings) & ~TESTS[self.test](readings, self.value)
        return broken


def past_its_limit(evidence: Evidence, units: Mapping[str, str]) -> str:
    value, limit = float(evidence.observed or 0), float(evidence.limit or 0)
    side = "over" if value > limit else "under" if value < limit else "at"
    unit = units.get(evidence.name)
    reached, limited = plain(value, unit), plain(limit, unit)
    return f"{evidence.name} has reached {reached}, {side} its limit of {limited}"


def parse_limits(texts: Sequence[str], names: Sequence[str] | None) -> Iterator[OperatingLimit]:
    """Without `names`, any signal may be named."""
    for text in texts:
        if between := _BETWEEN.fullmatch(text):
            low, or_equal, name, upper = between.groups()
            text = f"{name} >{or_equal} {low} and {name}{upper}"
        comparisons, *others = parse_condition(text, names, "a limit", "OT < 85")
        if others or any(each.test[0] not in "<>" for each in comparisons):
            raise WheeltapError(
                f"{text!r} is not a limit: say what must always hold, with < or >, like 'OT < 85'"
            )
        yield from (OperatingLimit(*each) for each in comparisons)
