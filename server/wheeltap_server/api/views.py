"""What the server tells operators, on the command line, in the console and as JSON."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.health import AssetState, ShadowComparison
from wheeltap_proto.incident import Incident, Severity
from wheeltap_proto.manifest import Step
from wheeltap_proto.naming import EarlierCase
from wheeltap_proto.traffic import Outage
from wheeltap_proto.training import TrainOptions

AgentStatus = Literal["invited", "unapproved", "up", "down", "revoked"]
JobAction = Literal["train", "learn", "name", "forget", "tune"]
JobState = Literal["queued", "running", "done", "failed", "cancelled"]
Judgement = Literal["normal", "fault"]


class ServerView(Struct, frozen=True, kw_only=True):
    release: str
    can_write: bool = True
    ray_is_up: bool
    console: str | None  # its URL
    problems: tuple[str, ...]
    outdated_agents: tuple[str, ...] = ()  # too old for a model or a setting of their assets
    why_cpu: str | None = None  # the last job left a GPU unused


class AgentView(Struct, frozen=True, kw_only=True):
    name: str
    status: AgentStatus
    assets: int
    last_seen: datetime | None
    certificate_expires: datetime | None
    release: str | None
    undelivered: int
    problems: tuple[str, ...]
    surplus: tuple[str, ...] = ()  # what it runs and the server lacks, until a person decides


class TrainingView(TrainOptions, frozen=True, kw_only=True, omit_defaults=False):
    """Training options, with their defaults spelt out."""


class ConfigView(AssetConfig, frozen=True, kw_only=True, omit_defaults=False):
    """An asset's settings, with their defaults spelt out."""

    training: TrainingView = TrainingView()


class AssetView(Struct, frozen=True, kw_only=True):
    name: str
    agent: str
    revision: str = ""  # an order that names it is refused once the asset has changed
    severity: Severity | None = None  # of its gravest open incident
    status: str  # the agent's word for it; "offline" while the agent is away; or "pattern"
    model: int | None  # the version that it is to run
    shadow: int | None
    running: int | None = None  # the version that its agent last said it runs
    base: int | None = None  # the version that the next update builds on
    is_deployed: bool  # whether its agent runs those now
    is_training: bool  # whether a job is under way, or a baseline is still to be collected
    open_incidents: int
    maintenance_until: datetime | None
    problems: tuple[str, ...]
    state: AssetState | None  # as last reported
    config: ConfigView

    @property
    def current_state(self) -> AssetState | None:
        """What an agent said before it went away says nothing of now."""
        return None if self.status == "offline" else self.state

    @property
    def notes(self) -> tuple[str, ...]:
        """All that an operator should know of it but its maintenance, a sentence each."""
        drift = self.state and self.state.drift
        return (*self.problems, drift) if drift else self.problems


class Version(Struct, frozen=True, kw_only=True):
    """One model in the lineage of an asset, or of the assets that share it."""

    number: int
    model: str  # as incidents and `wheeltap inspect` name it
    parent: int | None
    created: datetime
    job: int | None  # none if it was imported
    regimes: tuple[str, ...]
    faults: tuple[str, ...] = ()  # that it can name
    step: Step
    findings: tuple[str, ...]
    limits: tuple[str, ...] = ()  # that the user has set, as conditions


class VersionView(Version, frozen=True, kw_only=True):
    live_on: tuple[str, ...]
    shadow_on: tuple[str, ...]
    comparison: ShadowComparison | None  # on the asset that was asked about


class JobView(Struct, frozen=True, kw_only=True):
    id: int
    asset: str
    action: JobAction
    actor: str
    created: datetime
    state: JobState = "queued"
    stage: str = ""
    done: float = 0.0  # of the stage
    losses: tuple[tuple[str, dict[str, float]], ...] = ()  # each with its stage, in order
    finished: datetime | None = None
    error: str | None = None
    was_refused: bool = False  # by its verdict, rather than by trouble
    base: int | None = None  # the version that it built on
    notes: tuple[str, ...] = ()  # how its files were read
    version: int | None = None
    device: str | None = None
    gpus: float = 0.0  # the share that Ray granted

    @property
    def is_over(self) -> bool:
        return self.state not in ("queued", "running")


class IncidentView(Incident, frozen=True, kw_only=True):
    acknowledged_by: str | None = None
    quiet_until: datetime | None = None  # shelved, or begun during maintenance
    shelved_until: datetime | None = None
    judgement: Judgement | None = None

    @property
    def is_shelved(self) -> bool:
        return self.shelved_until is not None and self.shelved_until > datetime.now(UTC)

    @property
    def is_quiet(self) -> bool:
        return self.quiet_until is not None and self.quiet_until > datetime.now(UTC)


class Series(Struct, frozen=True, kw_only=True):
    """The least and greatest value around each of a trace's times; None where there is none."""

    name: str
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]
    expected: tuple[float | None, ...] = ()
    unit: str | None = None


class Trace(Struct, frozen=True, kw_only=True):
    """A span of an asset's rows, thinned out for a chart."""

    version: int | None = None  # of the model that scored them
    times: tuple[datetime, ...]
    score: Series | None = None
    signals: tuple[Series, ...] = ()  # for records, how many come and how many are flagged
    names: tuple[str, ...] = ()  # of all the signals that could be asked for


class FaultView(Struct, frozen=True, kw_only=True):
    """A confirmed fault, which later models must still catch."""

    id: int
    asset: str
    start: datetime
    end: datetime
    source: str | None  # of the flows, for traffic
    rows: int
    name: str | None = None
    incident: str | None = None  # that was confirmed, if it was not a span
    outage: Outage | None = None  # if that was a device down
    job: int | None = None  # that teaches the name; only in the answer to naming it

    @property
    def kept(self) -> str:
        return "the outage" if self.outage else f"{self.rows:,} rows"

    @property
    def case(self) -> EarlierCase:
        source = f"confirmed fault {self.id}"
        return EarlierCase(source=source, start=self.start, end=self.end, incident=self.incident)


class AuditEntry(Struct, frozen=True):
    time: datetime
    actor: str
    action: str
    details: str
    refusal: str | None
    id: int = 0
    sentence: str = ""  # which follows the actor's name
    about: dict[str, str] = {}  # its asset, incident and job
