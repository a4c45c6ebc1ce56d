"""Units in a header: on a row of their own, or behind a name."""

import re
from collections.abc import Sequence

from wheeltap_edge.names import words

_SYMBOL = (
    r"(?:[nµμumcdhkMG]?(?:[mgslLAVWJNKFHSTΩt]|Pa|Hz|bar[ag]?|Wh|VAr?h?|var|Nm|[oO]hm|mol|cal)"
    r"|(?i:°[cfk]?|deg ?[cf]?|degrees?|rpm|psi[ag]?|ppm|ppb|gpm|cfm|lbs?|ft|in|inch|gal|min|sec"
    r"|hr?|d|db[am]?|ph|rh|mmhg|mmh2o|inh2o|ntu|lux|pcs|volts?|celsius|percent|ts|rn|u)"
    r"|[C%1])(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"[\[(].{{0,20}}[\])]|(?!1$){_SYMBOL}(?:[ /*·.]?{_SYMBOL}){{0,2}}|-+")
_HEADING = re.compile(r"(eng(ineering)? |y )?(units?|einheit(en)?|uom)( label)?")
_REMARK = re.compile(r"\s*[(\[].*[)\]]$|[ _](s|ms|sec|min|h|utc|local)$", re.IGNORECASE)
_LONGEST = 22
_LONGEST_NAME = 500


def is_units_row(row: Sequence[str]) -> bool:
    return names_units(row[0]) or holds_units(row)


def names_units(cell: str) -> bool:
    return bool(_HEADING.fullmatch(words(cell)))


def holds_units(row: Sequence[str]) -> bool:
    cells = [cell for cell in row[1:] if cell]
    return 2 * sum(len(cell) <= _LONGEST and bool(_UNIT.fullmatch(cell)) for cell in cells) > len(
        cells
    )


def without_remark(name: str) -> str:
    """A column's name without its unit or zone, as in "Time (s)" or "time_utc"."""
    return _REMARK.sub("", name[:_LONGEST_NAME])


def unit_in(cell: str) -> str:
    """Without brackets, and empty where it only fills the cell."""
    unit = cell[1:-1].strip() if cell[:1] + cell[-1:] in ("[]", "()") else cell
    return unit if unit.strip("-") and len(unit) <= _LONGEST else ""
