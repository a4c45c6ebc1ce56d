"""Assignments between a server and agents of other releases.

A user's misspelt setting is refused. One from a later release is passed over, and named.
"""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec.inspect import StructType, Type, type_info

from wheeltap_proto.assets import Assigned, Assignment


def _names(kind: Type, prefix: str = "") -> Iterator[str]:
    if isinstance(kind, StructType):
        for field in kind.fields:
            yield prefix + field.encode_name
            yield from _names(field.type, f"{prefix}{field.encode_name}.")
    for inner in filter(None, (*getattr(kind, "types", ()), getattr(kind, "item_type", None))):
        yield from _names(inner, prefix)


SETTINGS = frozenset(_names(type_info(Assigned)))  # dotted, such as config.payload.hold


def keep_known(value: Any, known: Collection[str], dropped: set[str], prefix: str = "") -> Any:
    """One asset's decoded JSON, without the settings that are not `known`. They go to `dropped`."""
    if isinstance(value, list | tuple):
        return [keep_known(item, known, dropped, prefix) for item in value]
    if not isinstance(value, dict) or not any(name.startswith(prefix) for name in known):
        return value  # or a mapping, whose keys are the user's own
    dropped.update(prefix + key for key in value if prefix + key not in known)
    return {
        key: keep_known(item, known, dropped, f"{prefix}{key}.")
        for key, item in value.items()
        if prefix + key in known
    }


def read_assignment(content: bytes) -> tuple[Assignment, set[str]]:
    """With the names of the settings that this release does not know."""
    dropped: set[str] = set()
    assets = keep_known(msgspec.json.decode(content), SETTINGS, dropped)
    return msgspec.convert(assets, Assignment), dropped
