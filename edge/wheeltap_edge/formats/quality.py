"""What a quality says of its value, in the spellings of OPC UA, OPC DA and their bridges."""

import re
from collections.abc import Collection
from functools import lru_cache
from unicodedata import normalize

from wheeltap_edge.formats.roles import is_doubtful
from wheeltap_edge.names import matches, words
from wheeltap_proto.payloads import PayloadOptions

OPC_DA_GOOD = range(192, 224)
OPC_UA_UNCERTAIN = 1 << 30  # status codes from here up are uncertain or bad

_OPC_DA_OTHERS = range(128)  # bad, then uncertain
_OPC_UA_GOOD = range(0x400, OPC_UA_UNCERTAIN)  # and 0; the least is an info bit
_OPC_UA_UNUSED_BITS = 0x3E00_F800  # which tell a status code from a drive's status word
_SPARKPLUG_STALE = 500
_SIEMENS = {0: False, 1: False, 2: True, 3: True}  # Industrial Edge's qc
_CODE_KEYS = ("Code", "Symbol", "code", "value", "_value", "name")  # OPC UA's own, and SDKs'
_LONGEST = 300  # characters; Telegraf writes a whole sentence
_MOST_UNCLEAR = 5

_NUMBER = re.compile(r"-?\d{1,12}(?=(\.0*)?$)", re.ASCII)
_HEXADECIMAL = re.compile(r"\b0x[0-9a-f]{1,8}\b", re.IGNORECASE)
_SEVERITY = re.compile(r"\b(not good|good|bad|uncertain)\b")
_WORD = re.compile(
    r"\b(?:(?P<good>no error|ok|okay|true|valid|normal|success\w*|online|connected|gut)"
    r"|no|not|nok|false|invalid|err\w*|fail\w*|stale|questionable|offline|disconnected|timeout"
    r"|timed out|schlecht)\b"
)
# A tag's "status" may be its alarm state. Such a value was measured, and must be scored.
_ALARM_STATE = re.compile(
    r"(very )?(high|low|hi|lo)( (high|low|hi|lo))?|warn(ing)?|alarm|alert|critical|on|off|idle"
    r"|running|stopped|active|inactive|open|closed"
)


def judge(key: str, code: object, good: Collection[str] = ()) -> bool | None:
    """Whether the code under a key vouches for its value; None if it is not understood.

    No code at all vouches. `good` lists the user's own good codes, and replaces every rule.
    """
    if isinstance(code, dict):  # OPC UA writes {"Code": 0, "Symbol": "Good"}, or {} for good
        code = next((code[part] for part in _CODE_KEYS if part in code), code or None)
    text = "" if code is None else str(code)[:_LONGEST].strip()
    if not text:
        return True
    if good:
        return text.lower().removesuffix(".0") in (entry.strip().lower() for entry in good)
    return _verdict(key[:_LONGEST].lower(), text)


@lru_cache(maxsize=1024)
def _verdict(key: str, text: str) -> bool | None:
    text = normalize("NFKC", text)
    if whole := _NUMBER.match(text):
        return _of_number(key, int(whole[0]))
    code = int(found[0], 16) if (found := _HEXADECIMAL.search(text)) else None
    if code is not None and (code >= OPC_UA_UNCERTAIN or text.lower().startswith("0x")):
        return _of_number(key, code)
    if severities := _SEVERITY.findall(words(text)):  # Telegraf's follows a sentence about it
        return bool(severities[-1 if found else 0] == "good")
    if word := _WORD.search(words(text)):
        return bool(word["good"])
    return True if "status" in key and _ALARM_STATE.fullmatch(words(text)) else None


def _of_number(key: str, code: int) -> bool | None:
    if key == "qc" and code in _SIEMENS:
        return _SIEMENS[code]
    if code == 1 or code in OPC_DA_GOOD:
        return True
    if code < 0 or code >= OPC_UA_UNCERTAIN:  # Java's SDKs write the bad codes as negative
        return False
    if "status" in key:
        return True if code == 0 or code in _OPC_UA_GOOD else None
    if code in _OPC_DA_OTHERS or code == _SPARKPLUG_STALE:
        return code == 100  # per cent, as in GE's historian
    return None


def is_quality_word(text: str) -> bool:
    return not _NUMBER.match(text) and judge("quality", text) is not None


def is_opc_status(code: object) -> bool:
    """Whether it is beyond doubt an OPC quality, and so no state of a machine."""
    if isinstance(code, dict):
        is_known = judge("status", code) is not None
        return bool(code) and code.keys() <= {"Code", "Symbol"} and is_known
    text = str(code)[:_LONGEST].strip()
    if whole := _NUMBER.match(text):
        number = int(whole[0])
        is_severe = -(2**31) <= number < -OPC_UA_UNCERTAIN or OPC_UA_UNCERTAIN <= number < 3 << 30
        has_stray_bits = number & _OPC_UA_UNUSED_BITS or 0 < number & 0xFFFF < _OPC_UA_GOOD.start
        return is_severe and not has_stray_bits
    return bool(_SEVERITY.search(words(text)) or "(0x" in text)


class Qualities:
    """The qualities in one asset's messages."""

    def __init__(self, options: PayloadOptions) -> None:
        self._options = options
        self._unclear: dict[str, None] = {}
        # Whether a whole number in a "quality" beside other signals is a code, as a 192 shows.
        self.sends_codes = bool(options.good_quality)

    def is_quality(self, key: str, code: object, *, is_wrapped: bool) -> bool:
        """Beside other signals, a quality may be the product's, and a status the machine's."""
        if code is None or matches(key, self._options.ignore):
            return False
        if is_wrapped:
            return True
        if isinstance(code, dict | list) or "status" in key.lower():
            return is_opc_status(code)
        text, says_quality = str(code).strip(), "quality" in key.lower()
        if whole := _NUMBER.match(text):
            self.sends_codes |= says_quality and int(whole[0]) in OPC_DA_GOOD
            return says_quality and (self.sends_codes or is_opc_status(code))
        if says_quality:
            return bool(words(text).strip("0123456789 "))  # 97.5 is a measurement
        return text not in ("True", "False") and not is_doubtful(key) and is_quality_word(text)

    def is_good(self, key: str, code: object) -> bool:
        verdict = judge(key, code, self._options.good_quality)
        if verdict is None and len(self._unclear) < _MOST_UNCLEAR:
            shown = f"{key[:40]} {str(code)[:40].removesuffix('.0')!r}"
            self._unclear[
                f"the {shown} is not understood, so its values count as bad: list the codes that "
                "mean good with --good-quality, or --ignore the field"
            ] = None
        return bool(verdict)

    def take_problems(self) -> list[str]:
        problems, self._unclear = list(self._unclear), {}
        return problems
