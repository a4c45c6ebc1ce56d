"""Assignments between a server and agents of other releases.

A user's misspelt setting is refused. One from a later release is passed over, and named.
"""

from collections.abc import Collection, Iterator
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.inspect import StructType, Type, type_info
from msgspec.structs import replace

from wheeltap_proto.assets import Assigned, Assignment
from wheeltap_proto.model import Model


def _names(kind: Type, prefix: str = "") -> Iterator[str]:
    if isinstance(kind, StructType):
        for field in kind.fields:
            yield prefix + field.encode_name
            yield from _names(field.type, f"{prefix}{field.encode_name}.")
    for inner in filter(None, (*getattr(kind, "types", ()), getattr(kind, "item_type", None))):
        yield from _names(inner, prefix)


SETTINGS = frozenset(_names(type_info(Assigned)))  # dotted, such as config.payload.hold

_ONLY_FOR_THE_SERVER = "config.training."
_FIRST_SETTINGS = {  # the keys that the first release knows, by their prefix
    "": "config model shadow maintenance",
    "config.": "name topics follow kind payload training allow baseline publish_scores",
    "config.allow.": "source destination port class",
    "config.training.": "seed normal budget off grace",
    "config.payload.": "timezone time_format rename ignore where good_quality hold rebirth dialect",
    "config.payload.dialect.": "name when topics skip_topics samples values time errors source "
    "tag value quality ignore hold",
}


class Requirements(Struct, frozen=True):
    """What it takes to run a model."""

    format: int
    pipeline: int
    family: str

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model.format, model.manifest.pipeline, model.manifest.kind)


class Capabilities(Struct, frozen=True):
    """What an agent can run. The defaults describe the first release, whose agents do not say."""

    format: int = 1
    pipeline: int = 1
    families: frozenset[str] = frozenset({"signals", "records"})
    settings: frozenset[str] = frozenset(
        prefix + key for prefix, keys in _FIRST_SETTINGS.items() for key in keys.split()
    )

    def can_run(self, model: Requirements) -> bool:
        is_recent_enough = model.format <= self.format and model.pipeline <= self.pipeline
        return is_recent_enough and model.family in self.families

    def fit(self, asset: Assigned) -> tuple[Assigned, list[str]]:
        """The asset without the settings that the agent lacks, and those of them that matter."""
        missed = []
        if asset.config.kind and asset.config.kind not in self.families:
            missed.append(f"kind = {asset.config.kind}")
            asset = replace(asset, config=replace(asset.config, kind=None))
        if self.settings >= SETTINGS:
            return asset, missed
        dropped: set[str] = set()
        fitted = _reduced(asset, self.settings, dropped)
        for name in sorted(dropped):
            is_default = _reduced(asset, SETTINGS - {name}, set()) == asset
            if not (is_default or name.startswith(_ONLY_FOR_THE_SERVER)):
                missed.append(name.removeprefix("config."))
        return fitted, missed


def read_assignment(content: bytes) -> tuple[Assignment, set[str]]:
    """With the names of the settings that this release does not know."""
    dropped: set[str] = set()
    assets = msgspec.json.decode(content, type=list[Any])
    return [_reduced(asset, SETTINGS, dropped) for asset in assets], dropped


def _reduced(asset: object, known: Collection[str], dropped: set[str]) -> Assigned:
    return msgspec.convert(_keep_known(msgspec.to_builtins(asset), known, dropped), Assigned)


def _keep_known(value: Any, known: Collection[str], dropped: set[str], prefix: str = "") -> Any:
    if isinstance(value, list | tuple):
        # A rule goes whole or not at all: without one of its conditions, it would match more.
        whole = (item for item in value if _keep_known(item, known, dropped, prefix) == item)
        return type(value)(whole)
    if not isinstance(value, dict) or not any(name.startswith(prefix) for name in known):
        return value  # or a mapping, whose keys are the user's own
    dropped.update(prefix + key for key in value if prefix + key not in known)
    return {
        key: _keep_known(item, known, dropped, f"{prefix}{key}.")
        for key, item in value.items()
        if prefix + key in known
    }
