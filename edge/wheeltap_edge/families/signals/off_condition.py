"""An asset's "off" condition, such as `amps < 1 or running = false`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.names import match_names, with_nearest
from wheeltap_edge.readings import Floats
from wheeltap_proto.errors import WheeltapError

_MAX_LENGTH = 1000
_TESTS: dict[str, np.ufunc] = {
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "=": np.equal,
}
_STATES = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
# A name runs up to its operator, so it may hold spaces and the words "and" and "or".
_COMPARISON = re.compile(
    rf"""(?P<name>"[^"]+"|'[^']+'|[^<>=!]+)\s*(?P<test>{"|".join(_TESTS)})\s*"""
    rf"(?P<value>[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|{'|'.join(_STATES)})"
    r"(?:\s+(?P<joint>and|or)\s+|$)",
    re.IGNORECASE,
)


class _Comparison(NamedTuple):
    column: int
    test: np.ufunc
    value: float


class OffCondition:
    """Comparisons of a signal with a number. `and` binds before `or`."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._alternatives: list[list[_Comparison]] = [[]]
        text, at = text.strip(), 0
        while match := _COMPARISON.match(text, at) if len(text) <= _MAX_LENGTH else None:
            self._alternatives[-1].append(_comparison(match, names))
            if not match["joint"]:
                return
            if match["joint"].lower() == "or":
                self._alternatives.append([])
            at = match.end()
        raise WheeltapError(
            f"{text[:80]!r} is not an off condition: write it like 'amps < 1', "
            "and join several with 'and' or 'or'"
        )

    def holds(self, values: Floats) -> NDArray[np.bool_]:
        """A missing signal never makes the asset off, or it would go blind unnoticed."""
        off = np.zeros(len(values), bool)
        for comparisons in self._alternatives:
            all_hold = np.ones(len(values), bool)
            for column, test, value in comparisons:
                all_hold &= test(values[:, column], value) & ~np.isnan(values[:, column])
            off |= all_hold
        return off


def _comparison(match: re.Match[str], names: Sequence[str]) -> _Comparison:
    name, value = match["name"].strip().strip("\"'"), match["value"].lower()
    if not (found := match_names([name], names)):
        raise WheeltapError(
            f"the off condition names {with_nearest([name], names)}, which is not a signal: "
            "check its spelling"
        )
    number = _STATES[value] if value in _STATES else float(value.replace(",", "."))
    return _Comparison(names.index(found[name]), _TESTS[match["test"]], number)
