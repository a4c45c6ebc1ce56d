"""InfluxDB's line protocol: `measurement,tag=a field=1.5,count=3i 1767340800250000000`."""

import re

from wheeltap_edge.formats.keys import sort_keys
from wheeltap_edge.formats.limits import UnreadableError, check_samples
from wheeltap_edge.formats.mapper import Cell, Found
from wheeltap_edge.formats.quality import Qualities
from wheeltap_edge.formats.roles import Role, role_of
from wheeltap_proto.payloads import Dialect, PayloadOptions

LINE_PROTOCOL = Dialect(name="line protocol")
INVALID_LINE = "not valid line protocol"

_NAME = r"(?:[^ ,=\\\n]++|\\.)++"
_VALUE = r'"(?:[^"\\]++|\\.)*+"|[^ ,"\r\n]++'
_LINE = re.compile(
    rf"[ \t]*+((?:[^ ,\\\n]++|\\.)++)((?:,{_NAME}={_NAME})*+) ++"
    rf"({_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)(?: ++(-?[0-9]{{1,20}}))?[ \r]*+(?:\n|$)"
)
_PAIR = re.compile(rf"({_NAME})=({_VALUE})")
_TAG = re.compile(rf"({_NAME})=({_NAME})")
_START = re.compile(r"(?:#[^\n]*+\n\s*+)*+(?:[^ \\\n]++|\\.)++ ++" + _NAME + "=")
_ESCAPE = re.compile(r"\\([ ,=])")
_BOOLEANS = {"t": True, "T": True, "f": False, "F": False}


def is_line_protocol(text: str) -> bool:
    return _START.match(text) is not None


def parse_lines(
    text: str, options: PayloadOptions, known: frozenset[str], qualities: Qualities
) -> tuple[list[Found], int]:
    """A line that is not valid does not cost the others. Those are counted."""
    found, position, invalid = [], 0, 0
    while position < len(text):
        if line := None if text[position] == "#" else _LINE.match(text, position):
            tags = {_plain(key): _plain(value) for key, value in _TAG.findall(line[2])}
            if all(tags.get(key, mark) == mark for key, mark in options.where.items()):
                found.append(_sample(line, tags, known, qualities))
                check_samples(found)
            position = line.end()
        else:
            end = text.find("\n", position) + 1 or len(text)
            invalid += text[position:end].strip()[:1] not in ("", "#")
            position = end
    if invalid and not found:
        raise UnreadableError(INVALID_LINE)
    return [sample for sample in found if sample.cells], invalid


def _sample(
    line: re.Match[str], tags: dict[str, str], known: frozenset[str], qualities: Qualities
) -> Found:
    stamp = int(line[4]) if line[4] else None
    fields = _fields(line[3])
    keys = sort_keys(fields, LINE_PROTOCOL, known)
    codes: dict[str, object] = {}
    for key in list(tags):
        if role_of(key)[0] is Role.QUALITY and qualities.is_quality(
            key, tags[key], is_wrapped=True
        ):
            codes[key] = tags.pop(key)
    for key in keys.qualities:
        if qualities.is_quality(key, fields[key], is_wrapped=keys.is_tag):
            codes[key] = fields.pop(key)
    for signal, key in keys.own_qualities.items():
        is_code = qualities.is_quality(key, fields.get(key), is_wrapped=False)
        if is_code and not qualities.is_good(key, fields.pop(key)):
            fields[signal] = None
    is_sound = not codes or all(qualities.is_good(key, code) for key, code in codes.items())
    source = "".join(f"{part}/" for part in (_plain(line[1]), *tags.values()))
    if list(fields) == ["value"]:
        tag = next((name for key, name in tags.items() if role_of(key)[0] is Role.TAG), None)
        fields = {tag or _plain(line[1]): fields["value"]}
    cells: list[Cell] = [(key, value if is_sound else None, stamp) for key, value in fields.items()]
    return Found(LINE_PROTOCOL, source, stamp, cells)


def _fields(text: str) -> dict[str, object]:
    if "\\" in text or '"' in text:
        return {_plain(key): _value(value) for key, value in _PAIR.findall(text)}
    pairs = (pair.partition("=") for pair in text.split(","))
    return {key: _value(value) for key, _, value in pairs}


def _value(text: str) -> object:
    try:
        return float(text)
    except ValueError:
        return text[1:-1] if text[0] == '"' else _BOOLEANS.get(text, text.rstrip("iu"))


def _plain(name: str) -> str:
    return _ESCAPE.sub(r"\1", name) if "\\" in name else name
