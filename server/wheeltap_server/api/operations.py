"""Everything that can be asked of a server. A class's parameter is the type of its result.

Times without a zone are in the asset's.
"""

import re
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar, get_args

from msgspec import Meta, Struct

from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.incident import IncidentKind, IncidentState, Severity
from wheeltap_proto.options import Argument, Option
from wheeltap_server.api.inventory import Inventory
from wheeltap_server.api.views import (
    AgentView,
    AssetView,
    AuditEntry,
    FaultView,
    IncidentView,
    JobView,
    ServerView,
    Trace,
    VersionView,
)
from wheeltap_server.tables.options import TableOptions

MAX_PAGE = 5000  # of incidents

R = TypeVar("R")
Id = Annotated[int, Meta(ge=1, le=2**62)]
AssetRevision = Annotated[str | None, Meta(description="Refused if the asset has changed since.")]
IncidentRevision = Annotated[int | None, Meta(description="Refused if it has grown worse since.")]
AgentName = Annotated[str, Argument(metavar="AGENT")]
AssetName = Annotated[str, Argument(metavar="ASSET")]
IncidentId = Annotated[str, Argument("Its id, or the beginning of it.", "INCIDENT")]
JobId = Annotated[Id, Argument(metavar="JOB")]
VersionNumber = Annotated[Id | None, Argument("As `model list` numbers it.", "[VERSION]")]
From = Annotated[datetime | None, Option("Start.", "TIME", flag="from")]
To = Annotated[datetime | None, Option("End, or now.", "TIME", flag="to")]
For = Annotated[str, Option("How long.", flag="for", default="8h")]
ValidFor = Annotated[str, Option("How long it can be used.")]
OfAsset = Annotated[str | None, Option("Only this asset's.")]
Limit = Annotated[Id, Option("How many of the latest.")]
Regime = Annotated[str | None, Option("The regime to add or extend.")]
FaultName = Annotated[str | None, Option("Give later ones like it this name.", "NAME", flag="name")]
Shadow = Annotated[bool, Option("Run the result beside the live model.")]
Force = Annotated[bool, Option("Use the model even if it fails its checks.")]
Everywhere = Annotated[bool, Option("On all assets that share the model.")]


class Operation(Struct, Generic[R], frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    @classmethod
    def name(cls) -> str:
        return re.sub(r"(?<=.)([A-Z])", r"-\1", cls.__name__).lower()

    @classmethod
    def result_type(cls) -> Any:
        return get_args(vars(cls)["__orig_bases__"][0])[0]


class Query(Operation[R], frozen=True):
    """Changes nothing."""


class Command(Operation[R], frozen=True):
    """Needs an operator, and goes into the audit log."""


class UploadedFile(Struct, frozen=True):
    id: str
    name: str


class Files(Struct, frozen=True):
    uploads: tuple[UploadedFile, ...]
    options: TableOptions = TableOptions()


class Span(Struct, frozen=True):
    """A stretch of the history that the asset's agent keeps. Without an end, it reaches to now."""

    start: From = None
    end: To = None


class GetServer(Query[ServerView], frozen=True):
    """Show how the server itself is doing."""


class ListAgents(Query[list[AgentView]], frozen=True):
    """List the agents."""


class CreateToken(Command[str], frozen=True):
    """Make a one-time join token. It replaces any earlier one for this agent."""

    agent: AgentName
    valid_for: ValidFor = "24h"


class RevokeAgent(Command[None], frozen=True):
    """Shut an agent out until it joins with a new token."""

    agent: AgentName


class ApproveAgents(Command[list[str]], frozen=True):
    """After a restore, let agents connect again. Revoke those that must stay out."""

    agents: Annotated[tuple[str, ...], Argument(metavar="[AGENT]...")] = ()
    every: Annotated[bool, Option("All that await it.", flag="all")] = False


class KeepSurplus(Command[list[str]], frozen=True):
    """Take over the assets, settings and models that an agent runs and the server lacks."""

    agent: AgentName


class DiscardSurplus(Command[list[str]], frozen=True):
    """Have an agent delete what the server lacks, with the history of those assets."""

    agent: AgentName


class ListAssets(Query[list[AssetView]], frozen=True):
    """List the assets."""


class GetAsset(Query[AssetView], frozen=True):
    """Show one asset."""

    asset: AssetName


class GetTrace(Query[Trace], frozen=True):
    """Chart a span of the rows that an asset's agent keeps, with scores and expected values.

    By default the live model scores them, and the signals are those most to blame.
    """

    asset: AssetName
    start: datetime
    end: datetime
    signals: tuple[str, ...] = ()
    model: str | None = None  # as an incident names it


class AssetEntry(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    config: AssetConfig
    agent: str
    history: Files | None = None  # trained on at once, if the asset has no model
    model_of: str | None = None  # another asset, whose models a new asset is to share


class ApplyAssets(Command[list[JobView]], frozen=True):
    """Add assets or change them, all or none, and start the training that they need."""

    assets: tuple[AssetEntry, ...]
    only_new: bool = False


class ChangeAsset(Command[None], frozen=True):
    """Change an asset's settings or its agent. It keeps its name and its models."""

    asset: str
    config: AssetConfig
    agent: str
    revision: AssetRevision = None


class PreviewFiles(Query[str], frozen=True):
    """Show how uploaded files would be read, as `wheeltap inspect` does."""

    files: Files
    asset: str | None = None  # whose time zone and names apply
    as_update: bool = False  # then they are read for its model
    must_fit: bool = False  # refuse them if the asset sends none of their signals


class RemoveAsset(Command[None], frozen=True):
    """Stop watching an asset and delete its models. Its incidents stay."""

    asset: AssetName
    revision: AssetRevision = None


class Train(Command[JobView], frozen=True):
    """Train a model from nothing, on files or else on a span."""

    asset: AssetName
    files: Files | None = None
    span: Span = Span()
    shadow: Shadow = False
    force: Force = False
    revision: AssetRevision = None


class AcceptRows(Command[JobView], frozen=True):
    """Learn files, or else a span, as normal."""

    asset: AssetName
    files: Files | None = None
    span: Span = Span()
    regime: Regime = None
    shadow: Shadow = False
    force: Force = False
    revision: AssetRevision = None


class AcceptIncident(Command[JobView], frozen=True):
    """Learn an incident's rows as normal."""

    incident: IncidentId
    regime: Regime = None
    shadow: Shadow = False
    force: Force = False
    revision: IncidentRevision = None


class ForgetRegime(Command[JobView], frozen=True):
    """Make a regime abnormal again."""

    asset: AssetName
    regime: Annotated[str, Option("The regime that is no longer normal.")]
    shadow: Shadow = False
    revision: AssetRevision = None


class ConfirmSpan(Command[FaultView], frozen=True):
    """Keep a span as a fault that later models must catch."""

    asset: AssetName
    span: Span
    revision: AssetRevision = None
    fault_name: FaultName = None


class ConfirmIncident(Command[FaultView], frozen=True):
    """Keep an incident as a fault that later models must catch."""

    incident: IncidentId
    revision: IncidentRevision = None
    fault_name: FaultName = None


class ForgetName(Command[JobView], frozen=True):
    """Have an asset's model forget a fault's name. Confirmed faults stay, without it."""

    asset: AssetName
    fault_name: Annotated[str, Option("The name that is wrong.", "NAME", flag="name")]
    revision: AssetRevision = None


class ListFaults(Query[list[FaultView]], frozen=True):
    """List the confirmed faults that bind an asset's models."""

    asset: AssetName


class WithdrawFault(Command[None], frozen=True):
    """Take back a fault that was confirmed in error, and what its name taught."""

    fault: Annotated[Id, Argument(metavar="FAULT")]


class PlanMaintenance(Command[None], frozen=True):
    """Raise no alarms for an asset for a while."""

    asset: AssetName
    duration: For
    start: From = None
    revision: AssetRevision = None


class EndMaintenance(Command[None], frozen=True):
    """Cancel an asset's present and planned maintenance."""

    asset: AssetName
    revision: AssetRevision = None


class ListVersions(Query[list[VersionView]], frozen=True):
    """List an asset's model versions, oldest first."""

    asset: AssetName


class GetInventory(Query[Inventory], frozen=True):
    """Get a network's hosts and conversations, as its live model knows them."""

    asset: AssetName


class ExportModel(Query[bytes], frozen=True):
    """Get a model file: the live one, unless a version is named."""

    asset: AssetName
    version: VersionNumber = None


class ImportModel(Command[int], frozen=True):
    """Deploy a model file as the asset's next version."""

    asset: AssetName
    upload: UploadedFile
    shadow: Shadow = False
    force: Force = False
    revision: AssetRevision = None


class Promote(Command[list[str]], frozen=True):
    """Make a version live (by default the one in shadow), and name the assets that changed.

    Other assets that share the model follow if they are on one of `agents`, or with `everywhere`:
    once the first agent runs it, and not if that agent refuses it.
    """

    asset: AssetName
    version: VersionNumber = None
    agents: Annotated[tuple[str, ...], Option("Also on this agent's assets.", flag="agent")] = ()
    everywhere: Everywhere = False
    force: Force = False
    revision: AssetRevision = None


class RollBack(Command[list[str]], frozen=True):
    """Return to the version that was live before, and name the assets that changed."""

    asset: AssetName
    everywhere: Everywhere = False
    version: VersionNumber = None  # refused unless it is that one
    force: Force = False
    revision: AssetRevision = None


class SetShadow(Command[None], frozen=True):
    """Run a version beside the live one; without a version, stop doing so."""

    asset: AssetName
    version: VersionNumber = None
    revision: AssetRevision = None


class ListJobs(Query[list[JobView]], frozen=True):
    """List the latest jobs, newest first, without their loss curves."""

    asset: OfAsset = None
    limit: Limit = 100


class GetJob(Query[JobView], frozen=True):
    """Show one job."""

    job: JobId


class CancelJob(Command[JobView], frozen=True):
    """Stop a job."""

    job: JobId


class ListIncidents(Query[list[IncidentView]], frozen=True):
    """List the incidents that touch a range, the latest start first. `before` gets more."""

    asset: OfAsset = None
    state: Annotated[
        IncidentState | None, Option("Only those in this state.", envvar="WHEELTAP_INCIDENT_STATE")
    ] = None
    kind: Annotated[IncidentKind | None, Option("Only those of this kind.")] = None
    since: From = None
    until: To = None
    before: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100
    unseen: bool = False  # only those that nobody has acknowledged or judged
    oldest_first: bool = False  # then `before` goes on with later ones
    severity: Annotated[Severity | None, Option("Only those of this severity.")] = None


class GetIncident(Query[IncidentView], frozen=True):
    """Show one incident, by its id or a unique beginning of it."""

    incident: IncidentId


class GetWaveform(Query[bytes], frozen=True):
    """Get the raw vibration from the seconds in which an incident opened, as a WAV file."""

    incident: IncidentId


class Acknowledge(Command[IncidentView], frozen=True):
    """Say that someone has seen an incident."""

    incident: IncidentId
    revision: IncidentRevision = None


class Unacknowledge(Command[IncidentView], frozen=True):
    """Take an acknowledgement back."""

    incident: IncidentId


class Unshelve(Command[IncidentView], frozen=True):
    """End an incident's shelving now."""

    incident: IncidentId


class Shelve(Command[IncidentView], frozen=True):
    """Set an incident aside for a while, or until it grows worse."""

    incident: IncidentId
    duration: For = "8h"
    revision: IncidentRevision = None


class CloseIncident(Command[IncidentView], frozen=True):
    """Close an incident whose agent is gone. An agent that is up ends its own."""

    incident: IncidentId
    revision: IncidentRevision = None


class ListAudit(Query[list[AuditEntry]], frozen=True):
    """List who did what, newest first."""

    limit: Limit = 100
    before: Id | None = None  # to get more, the id of the last one
    who: Annotated[str | None, Option("Only the acts of this user or agent.")] = None
    find: Annotated[str | None, Option("Only those with these words, such as an asset.")] = None
    refused: Annotated[bool, Option("Only those that were refused.")] = False
