"""Conditions on signals, such as an asset's "off": `amps < 1 or running = false`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.names import match_names, with_nearest
from wheeltap_edge.readings import Floats
from wheeltap_proto.errors import WheeltapError

TESTS: dict[str, np.ufunc] = {
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "=": np.equal,
}

_MAX_LENGTH = 1000
_OFF = "an off condition"
_ADVICE = "write it like 'amps < 1', with no unit, and join several with 'and' or 'or'"
_STATES = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
# A name runs up to its operator, so it may hold spaces and the words "and" and "or".
_COMPARISON = re.compile(
    rf"""(?P<name>"[^"]+"|'[^']+'|[^<>=!]+)\s*(?P<test>{"|".join(TESTS)})\s*"""
    rf"(?P<value>[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|{'|'.join(_STATES)})"
    r"(?:\s+(?P<joint>and|or)\s+|$)",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Comparison(NamedTuple):
    name: str
    test: str
    value: float


def parse_condition(
    text: str, names: Sequence[str] | None, what: str, advice: str
) -> list[list[Comparison]]:
    """Its alternatives, as `and` binds before `or`. Without `names`, any signal may be named."""
    alternatives: list[list[Comparison]] = [[]]
    text, at = text.strip(), 0
    while match := _COMPARISON.match(text, at) if len(text) <= _MAX_LENGTH else None:
        alternatives[-1].append(_comparison(match, names, what))
        if not match["joint"]:
            return alternatives
        if match["joint"].lower() == "or":
            alternatives.append([])
        at = match.end()
    raise WheeltapError(f"{text[:80]!r} is not {what}: {advice}")


class OffCondition:
    """Comparisons of a signal with a number. `what` names it in messages."""

    def __init__(self, text: str, names: Sequence[str], what: str = _OFF) -> None:
        self._alternatives = parse_condition(text, names, what, _ADVICE)
        self.columns = {
            each.name: names.index(each.name) for group in self._alternatives for each in group
        }

    def holds(self, values: Floats) -> NDArray[np.bool_]:
        """A missing signal never makes the asset off, or it would go blind unnoticed."""
        off = np.zeros(len(values), bool)
        for comparisons in self._alternatives:
            all_hold = np.ones(len(values), bool)
            for name, test, value in comparisons:
                column = values[:, self.columns[name]]
                all_hold &= TESTS[test](column, value) & ~np.isnan(column)
            off |= all_hold
        return off


def signal_named(name: str, names: Sequence[str], what: str) -> str:
    """As `names` spell it."""
    if not (found := match_names([name], names)):
        raise WheeltapError(
            f"{what} names {with_nearest([name], names)}, which is not a signal: check its spelling"
        )
    return found[name]


def _comparison(match: re.Match[str], names: Sequence[str] | None, what: str) -> Comparison:
    name, value = match["name"].strip().strip("\"'"), match["value"].lower()
    # Stored models may hold such an off condition, and they took its comma as a decimal one.
    if what != _OFF and _THOUSANDS.fullmatch(value):
        raise WheeltapError(
            f"{value} in {what} may be {value.replace(',', '')} or {value.replace(',', '.')}: "
            "write it as one of those"
        )
    number = _STATES[value] if value in _STATES else float(value.replace(",", "."))
    if not np.isfinite(number):
        raise WheeltapError(f"{value} in {what} is too large for a reading: check it")
    known = name if names is None else signal_named(name, names, what)
    return Comparison(known, match["test"], number)
