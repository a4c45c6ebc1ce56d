"""What a value or a quality code means, in a payload or in a table's cell."""

import math
import re
from collections.abc import Collection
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

_GOOD_WORDS = ("good", "ok", "true", "valid", "normal")
_BAD_WORDS = ("bad", "uncertain", "false", "invalid", "err", "fail", "stale", "questionable")
_OPC_DA_GOOD = range(192, 224)
_OPC_UA_UNCERTAIN = 1 << 30  # status codes from here up are uncertain or bad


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


def is_quality_word(code: object) -> bool:
    return isinstance(code, str) and code.strip().lower().startswith(_GOOD_WORDS + _BAD_WORDS)


def is_good(code: object, good: Collection[str] = (), *, is_status: bool = False) -> bool:
    """Whether a quality vouches for its value. No code at all does.

    A quality is good if it says so, or is OPC DA's 192. A status is good unless it says otherwise,
    as OPC UA's 0 is.
    """
    if isinstance(code, dict):  # OPC UA writes {"Code": 0, "Symbol": "Good"}
        code = code.get("Code", code.get("Symbol"))
    text = "" if code is None else str(code).strip().lower().removesuffix(".0")
    if not text:
        return True
    if good:
        return any(text == entry.strip().lower() for entry in good)
    number = to_number(text) if text[0] in "-0123456789" else BAD
    if number == BAD:
        return not text.startswith(_BAD_WORDS) if is_status else text.startswith(_GOOD_WORDS)
    if is_status:
        return 0 <= number < _OPC_UA_UNCERTAIN
    return number in (1, 100) or int(number) in _OPC_DA_GOOD
