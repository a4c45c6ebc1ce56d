"""From the fields of a form or a query string to a typed value."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from wheeltap_proto.errors import WheeltapError

T = TypeVar("T")

_YEARS = range(1900, 3000)  # so that no sum with a time overflows


def read_fields(fields: Iterable[tuple[str, Any]], kind: type[T], zone: tzinfo | None) -> T:
    """A name like span.start reaches into a part. Blank fields count as not given."""
    values: dict[str, Any] = {}
    for name, text in fields:
        if isinstance(text, str) and text.strip():
            _place(values, inspect.type_info(kind), name, text, zone)
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise WheeltapError(f"that is incomplete or wrong: {error}") from error


def _place(
    values: dict[str, Any], whole: inspect.Type, path: str, text: str, zone: tzinfo | None
) -> None:
    name, _, rest = path.partition(".")
    known = whole.fields if isinstance(whole, inspect.StructType) else ()
    kind = next((field.type for field in known if field.encode_name == name), None)
    while isinstance(kind, inspect.UnionType | inspect.Metadata):
        kind = kind.type if isinstance(kind, inspect.Metadata) else kind.types[0]  # or None
    if isinstance(kind, inspect.StructType):
        _place(values.setdefault(name, {}), kind, rest, text, zone)
    elif isinstance(kind, inspect.VarTupleType):
        values.setdefault(name, []).append(text)
    elif isinstance(kind, inspect.DateTimeType):
        values[name] = _moment(text.strip(), zone)
    else:
        values[name] = text.strip()


def _moment(text: str, zone: tzinfo | None) -> datetime:
    try:
        if (moment := datetime.fromisoformat(text)).year in _YEARS:
            return moment.replace(tzinfo=moment.tzinfo or zone)
    except ValueError:
        pass
    raise WheeltapError(f"{text!r} is not a time: write it like 2026-01-02T08:00")
