"""The id or the step that marks a machine's cycles. It may be text, and readings are numbers."""

import re
import zlib
from functools import lru_cache

from wheeltap_edge.readings import BAD

_FIRST_CODE = 1 << 23  # as many follow, and 32 bits hold them all exactly
_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d+)?", re.ASCII)  # a longer one would lose digits
_IDLE = "", "-", "none", "idle", "wait", "waiting", "ready", "standby", "stopped"
_WORDS = {
    **dict.fromkeys((*_IDLE, "false", "off", "no"), 0.0),
    **dict.fromkeys(("true", "on", "yes"), 1.0),
    **dict.fromkeys(("nan", "null", "n/a", "#n/a", "bad", "bad input", "no data"), BAD),
}


@lru_cache(maxsize=256)
def marker_value(text: str) -> float:
    """The number that it is, or a code of its own, which is the same in files and in messages."""
    text = text.strip().casefold()
    if _NUMBER.fullmatch(text):
        return float(text)
    code = _FIRST_CODE + zlib.crc32(text.encode(errors="replace")) % _FIRST_CODE
    return _WORDS.get(text, float(code))


def is_code(value: float) -> bool:
    """Whether it may stand for a text, so that its size says nothing."""
    return _FIRST_CODE <= value < 2 * _FIRST_CODE
