"""Which of the records' fields a model learns from, and which only say who and when."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.families.records.allow_list import parse_address
from wheeltap_edge.families.records.connections import COUNTS
from wheeltap_edge.families.records.encoding import numbers_of, texts_of
from wheeltap_edge.families.records.spec import Endpoints, RecordField
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Records
from wheeltap_edge.rounding import significant
from wheeltap_proto.errors import WheeltapError

MAX_FIELDS = 500

_MAX_CATEGORIES = 64  # of the normal rows, and as many again of all rows
_MIN_CATEGORY_ROWS = 2  # rarer values stand in for those never seen, so that these are learned too
_ROWS_TO_JUDGE = 50  # before a column can be called an identifier by its values
_OPTIONAL_SHARE = 0.01  # of the rows must lack a field, for that to be ordinary
_PROBED = 200

# Matched against a name in lower case, with only its letters.
_SOURCE = re.compile(r"(id)?(ipv)?(src|source|orig|s)(ip|h|host|addr|address)?")
_DESTINATION = re.compile(r"(id)?(ipv)?(dst|dest|destination|resp|d)(ip|h|host|addr|address)?")
_SOURCE_PORT = re.compile(r"l?(src|source|s)port|idorigp")
_PORT = re.compile(r"l?(dst|dest|destination|d|ds)?port|idrespp")
_IDENTIFIER = re.compile(r"(flow|row|record|u|uu)?id|index|unnamed")
_LABEL = re.compile(r"(detailed)?label|attack(cat|type)")
_MAC = re.compile(r"([0-9a-f]{2}[:-]){5}[0-9a-f]{2}", re.IGNORECASE)


class Choice(NamedTuple):
    names: list[str]
    endpoints: Endpoints
    findings: list[str]


def choose_fields(records: Records) -> Choice:
    names = list(dict.fromkeys([*records.texts, *records.numbers]))
    reasons = {name: reason for name in names if (reason := _why_not(records, name))}
    kept = [name for name in names if name not in reasons]
    findings = [
        f"Not read by the networks, as {reason}: "
        f"{some_names([name for name in reasons if reasons[name] == reason])}."
        for reason in dict.fromkeys(reasons.values())
    ]
    if not kept:
        raise WheeltapError(
            f"the records have no field to learn from. {' '.join(findings)} Give records with "
            "numbers or categories"
        )
    if len(kept) > MAX_FIELDS:
        raise WheeltapError(
            f"the records have {len(kept)} fields, over the limit of {MAX_FIELDS}: "
            "leave some out with --ignore"
        )
    return Choice(kept, find_endpoints(records), findings)


def find_endpoints(records: Records) -> Endpoints:
    def address(pattern: re.Pattern[str]) -> str | None:
        named = (name for name in records.texts if _first(pattern, [name]))
        return next((name for name in named if _why_not(records, name) == "addresses"), None)

    port = _first(_PORT, [*records.texts, *records.numbers])
    return Endpoints(source=address(_SOURCE), destination=address(_DESTINATION), port=port)


def describe_fields(
    records: Records, normal: NDArray[np.bool_], choice: Choice
) -> tuple[RecordField, ...]:
    """The chosen fields, and the counts of recent connections if `records` carries them."""
    fields = []
    for name in [*choice.names, *(name for name in COUNTS if name in records.numbers)]:
        if name in records.texts or name == choice.endpoints.port:
            texts = np.array(texts_of(records, name), object)
            usual = _frequent(texts[normal])
            field = RecordField(
                name=name,
                categories=tuple(dict.fromkeys([*usual, *_frequent(texts)])),
                typical=usual[0] if usual else None,
                optional=bool(np.mean(texts == "") > _OPTIONAL_SHARE),
            )
        else:
            numbers = numbers_of(records, name)
            usable = np.isfinite(numbers)
            known = numbers[usable & normal]
            field = RecordField(
                name=name,
                typical=significant(float(np.median(known)), 4) if len(known) else None,
                optional=bool(np.mean(~usable) > _OPTIONAL_SHARE),
                counted=name in COUNTS,
            )
        fields.append(field)
    return tuple(fields)


def with_new_categories(fields: Sequence[RecordField], records: Records) -> tuple[RecordField, ...]:
    """New values go last, where networks that are already trained read them as never seen."""

    def extended(field: RecordField) -> RecordField:
        if field.categories is None:
            return field
        found = _frequent(np.array(texts_of(records, field.name), object))
        return replace(field, categories=tuple(dict.fromkeys([*field.categories, *found])))

    return tuple(map(extended, fields))


def _frequent(texts: NDArray[np.object_]) -> list[str]:
    counts = Counter(filter(None, texts)).most_common(_MAX_CATEGORIES)
    return [text for text, rows in counts if rows >= _MIN_CATEGORY_ROWS]


def _why_not(records: Records, name: str) -> str | None:
    if _first(_LABEL, [name]):
        return "labels"
    if name in records.texts:
        return _why_not_text(name, list(filter(None, texts_of(records, name))))
    numbers = records.numbers[name]
    if not np.isfinite(numbers).any():
        return "empty"
    counts_up = len(numbers) >= _ROWS_TO_JUDGE and (np.diff(numbers) > 0).all()
    named = _first(_IDENTIFIER, [name]) or _first(_SOURCE_PORT, [name])
    return "identifiers" if counts_up or named else None


def _why_not_text(name: str, texts: list[str]) -> str | None:
    if not texts:
        return "empty"
    probed = texts[:: len(texts) // _PROBED + 1]
    if 2 * sum(bool(parse_address(text) or _MAC.fullmatch(text)) for text in probed) > len(probed):
        return "addresses"
    mostly_distinct = len(texts) >= _ROWS_TO_JUDGE and 2 * len(set(texts)) > len(texts)
    named = _first(_IDENTIFIER, [name]) or _first(_SOURCE_PORT, [name])
    return "identifiers" if mostly_distinct or named else None


def _first(pattern: re.Pattern[str], names: Sequence[str]) -> str | None:
    return next((n for n in names if pattern.fullmatch(re.sub("[^a-z]", "", n.lower()))), None)
