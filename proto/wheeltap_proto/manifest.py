"""A model's manifest: what it reads, what it knows as normal, and how it came to."""

from typing import Literal

from msgspec import Struct

from wheeltap_proto.assets import Kind
from wheeltap_proto.record_spec import RecordSpec
from wheeltap_proto.signal_spec import SignalSpec

FORMAT = 1  # of the model file
PIPELINE = 1  # of the steps from readings to the graph's inputs; agents say which they run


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


class Verdict(Struct, frozen=True):
    """Whether an update is sound. Each objection is a sentence for the user."""

    checks: tuple[Check, ...]
    objections: tuple[str, ...] = ()


class Step(Struct, frozen=True, kw_only=True):
    """One act in a model's lineage. It holds no date, so that one seed gives one file."""

    action: Literal["train", "learn", "forget"]
    regimes: tuple[str, ...]
    parent: str | None = None  # the version that it started from
    verdict: Verdict | None = None


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    pipeline: int = PIPELINE
    spec: SignalSpec | RecordSpec
    regimes: tuple[Regime, ...]
    lineage: tuple[Step, ...]
    findings: tuple[str, ...] = ()  # what the last training found and did, a sentence each

    @property
    def kind(self) -> Kind:
        return "signals" if isinstance(self.spec, SignalSpec) else "records"
