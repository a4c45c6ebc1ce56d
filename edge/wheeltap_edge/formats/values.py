"""What a value means, in a payload or in a table's cell."""

import math
import re
from functools import lru_cache

from wheeltap_edge.readings import BAD

STATES = {
    **dict.fromkeys(("true", "on", "yes", "open", "opened", "running", "run", "active"), 1.0),
    **dict.fromkeys(("false", "off", "no", "closed", "close", "stopped", "stop", "inactive"), 0.0),
}

# A comma is a decimal one unless it could be a thousands separator, as in 1,234.
_NUMBER = re.compile(
    r"[+-]?(?![1-9]\d{0,2},\d{3}$)(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE
)
_LONGEST_NUMBER = 64


def to_number(value: object) -> float:
    """A finite number, or BAD."""
    if isinstance(value, str):
        return _text_to_number(value) if len(value) <= _LONGEST_NUMBER else BAD
    try:
        return float(value) if math.isfinite(value) else BAD  # type: ignore[arg-type]
    except (TypeError, OverflowError):
        return BAD


@lru_cache(maxsize=1024)
def _text_to_number(text: str) -> float:
    text = text.strip().lower()
    if _NUMBER.fullmatch(text):
        return to_number(float(text.replace(",", ".")))
    return STATES.get(text, BAD)
