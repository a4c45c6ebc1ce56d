"""A model's manifest: what it reads, what it knows as normal, and how it came to.

A default is left out of the file, so it is what every model without that field means. It can
change only with a migration that writes the old value in.
"""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.naming import Naming

PIPELINE = 3  # of the steps from readings to the graph's inputs; agents say which they run


class Regime(Struct, frozen=True):
    """One named kind of normal."""

    name: str
    rows: int


class Check(Struct, frozen=True, kw_only=True):
    """One share of rows or faults, measured on a model before and after an update."""

    subject: str  # a regime, a class or a confirmed fault
    measure: str  # such as "false alarms" or "faults caught"
    evidence: Literal["generated", "real"]
    before: float | None
    after: float
    passed: bool
    objection: str | None = None  # where the shares alone would not say what is wrong


class Verdict(Struct, frozen=True):
    """Whether an update is sound. Each objection is a sentence for the user."""

    checks: tuple[Check, ...]
    objections: tuple[str, ...] = ()


class Step(Struct, frozen=True, kw_only=True):
    """One act in a model's lineage. It holds no date, so that one seed gives one file."""

    action: Literal["train", "learn", "name", "forget", "tune"]
    regimes: tuple[str, ...]
    faults: tuple[str, ...] = ()  # the names that it taught or forgot
    parent: str | None = None  # the version that it started from
    verdict: Verdict | None = None
    digests: tuple[str, ...] = ()  # of each file and the options, so that none is learned twice
    left_out: tuple[str, ...] = ()  # its findings about rows that were not learned


class Manifest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: str  # the name of its family
    pipeline: int = 1
    spec: dict[str, Any]  # only the family reads it
    blocks: dict[str, Any] = {}  # the stage that turns cycles or waveforms into its rows
    units: dict[str, str] = {}  # of the signals whose files stated one
    regimes: tuple[Regime, ...] = ()
    naming: Naming | None = None
    lineage: tuple[Step, ...] = ()
    findings: tuple[str, ...] = ()  # what the last training found and did, a sentence each
    left_out: tuple[
        str, ...
    ] = ()  # those about data that it did not learn, until its Step has them


def _name_the_family(manifest: dict[str, Any]) -> None:
    manifest["kind"] = manifest["spec"].pop("kind")


# Each brings a manifest from one format to the next, beginning with format 1.
_MIGRATIONS: tuple[Callable[[dict[str, Any]], None], ...] = (_name_the_family,)
FORMAT = 1 + len(_MIGRATIONS)


class _Versioned(Struct):
    format: int


def format_of(content: bytes) -> int:
    return msgspec.json.decode(content, type=_Versioned).format


def write_manifest(manifest: Manifest) -> bytes:
    return msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(manifest))


def read_manifest(content: bytes, name: str = "the model") -> Manifest:
    """In today's structure, whichever release wrote it. Unknown fields are passed over."""
    if not 0 < (found := format_of(content)) <= FORMAT:
        raise WheeltapError(
            f"{name} has format {found}, and this release reads up to {FORMAT}: upgrade wheeltap"
        )
    manifest = msgspec.json.decode(content)
    for migrate in _MIGRATIONS[found - 1 :]:
        migrate(manifest)
    return msgspec.convert(manifest, Manifest)
