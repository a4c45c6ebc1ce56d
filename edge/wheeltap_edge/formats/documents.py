"""Parsing JSON, also as small devices write it."""

import json
import re
from typing import Any

import msgspec

from wheeltap_edge.formats.limits import TOO_DEEP, UnreadableError, deeper

_STRICT = msgspec.json.Decoder()
# An opening quote always matches, closed or not, which keeps the search linear.
_TEXT = r'("(?:[^"\\]++|\\.?)*+"?)'
_TEXT_OR_NON_NUMBER = re.compile(
    rf"{_TEXT}|[+-]?\b(?:nan|inf|infinity|ovf|undefined|none)\b", re.IGNORECASE | re.DOTALL
)
_TEXT_OR_LAST_COMMA = re.compile(rf"{_TEXT}|,(?=\s*+[]}}])", re.DOTALL)
_HALF_CHARACTER = re.compile(r"(\\\\)|\\u[dD][89a-fA-F]..")
_NESTED = frozenset({dict, list})
_LONGEST_INT = 20
_LENIENT = json.JSONDecoder(
    parse_int=lambda text: int(text) if len(text) <= _LONGEST_INT else float(text), strict=False
)


def as_text(payload: bytes) -> str:
    return payload.decode("utf-8-sig", "replace").strip("\0 \t\r\n")


def parse_json(payload: bytes) -> Any:
    """One value that JSON forbids, such as a bare nan, does not cost the rest of a message.

    Several documents, one to a line, are read as a list.
    """
    try:
        try:
            return _STRICT.decode(payload)
        except (msgspec.DecodeError, UnicodeError):
            return _parse_leniently(as_text(payload))
    except RecursionError:
        raise UnreadableError(TOO_DEEP) from None


def _parse_leniently(text: str) -> Any:
    text = _TEXT_OR_NON_NUMBER.sub(lambda found: found[1] or "null", text)
    text = _TEXT_OR_LAST_COMMA.sub(lambda found: found[1] or "", text)
    text = _HALF_CHARACTER.sub(lambda found: found[1] or "\ufffd", text)
    try:
        return _LENIENT.decode(text)
    except ValueError:
        pass
    try:
        return [_LENIENT.decode(line) for line in text.split("\n") if line.strip()]
    except ValueError:
        raise UnreadableError("not valid JSON") from None


def find(document: Any, place: str) -> Any:
    """What is at a key, or at a dotted path of keys and indices; None if nothing is."""
    if isinstance(document, dict) and place in document:
        return document[place]
    key, dot, rest = place.partition(".")
    if isinstance(document, list) and key.isdecimal() and int(key) < len(document):
        return find(document[int(key)], rest) if dot else document[int(key)]
    return find(document.get(key), rest) if dot and isinstance(document, dict) else None


def flatten(node: Any, prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """The values of an object or a list, by their dotted paths."""
    if isinstance(node, dict) and not prefix and _NESTED.isdisjoint(map(type, node.values())):
        return node
    flat = {}
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if type(value) in _NESTED:
            flat.update(flatten(value, f"{prefix}{key}.", deeper(depth)))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
