"""`wheeltap incident`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app
from wheeltap_edge.names import counted
from wheeltap_proto.atomic import replacing
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import IncidentKind, IncidentState
from wheeltap_server.api import operations as ops
from wheeltap_server.api.export import EXPORTERS
from wheeltap_server.api.views import IncidentView
from wheeltap_server.cli.remote import common, waiting
from wheeltap_server.cli.remote.common import Remote, remote_command

app = new_app("List incidents, and say what they were.")

Incident = Annotated[str, Argument(metavar="INCIDENT", help="Its id, or the beginning of it.")]

OfAsset = Annotated[str | None, Option("--asset", help="Only this asset's.")]
InState = Annotated[
    IncidentState | None,
    Option("--state", envvar="WHEELTAP_INCIDENT_STATE", help="Only those in this state."),
]
OfKind = Annotated[IncidentKind | None, Option("--kind", help="Only those of this kind.")]


@remote_command(app, "list")
def list_(
    server: Remote,
    asset: OfAsset = None,
    state: InState = None,
    kind: OfKind = None,
    since: common.From = None,
    until: common.To = None,
    limit: Annotated[int | None, Option(min=1, help="Only so many of the latest.")] = None,
) -> None:
    """List incidents, the latest first."""
    query = ops.ListIncidents(asset, state, kind, since, until)
    server.tabulate(
        list(server.client.incidents(query, limit)),
        {
            "INCIDENT": lambda incident: incident.id,
            "ASSET": lambda incident: incident.asset,
            "KIND": lambda incident: incident.kind,
            "STATE": lambda incident: incident.state,
            "START": lambda incident: incident.start,
            "PEAK": lambda incident: incident.peak_score,
            "HANDLING": _handling,
            "SUMMARY": lambda incident: incident.summary,
        },
    )


@remote_command(app)
def export(
    server: Remote,
    out: Annotated[Path, Option(metavar="FILE", help="To write; named *.csv or *.jsonl.")],
    asset: OfAsset = None,
    state: InState = None,
    kind: OfKind = None,
    since: common.From = None,
    until: common.To = None,
) -> None:
    """Write incidents as CSV or JSON Lines, the latest first."""
    exporter = EXPORTERS.get(out.suffix.lower().removeprefix("."))
    if exporter is None:
        raise WheeltapError(f"cannot tell a format from the name {out}: end it with .csv or .jsonl")
    incidents = server.client.incidents(ops.ListIncidents(asset, state, kind, since, until))
    count = 0
    with replacing(out) as file:
        file.write(exporter.head)
        while page := list(islice(incidents, ops.MAX_PAGE)):
            file.write(exporter.lines(page))
            count += len(page)
    server.tell(count, f"wrote {counted(count, 'incident')} to {out}")


@remote_command(app)
def show(server: Remote, incident: Incident) -> None:
    """Show an incident with its signals or flows."""
    found = server.perform(ops.GetIncident(incident))
    server.tell(
        found,
        f"{found.id}: {found.state} {found.kind} incident on {found.asset}",
        f"from {found.start}" + (f" to {found.end}" if found.end else ""),
        found.summary,
        *(f"  {each.name}: {each.observed}, expected {each.expected}" for each in found.signals),
        *(f"  {sample}" for sample in (found.traffic.samples if found.traffic else ())),
        *_handling(found),
    )


@remote_command(app)
def accept(
    server: Remote,
    incident: Incident,
    regime: common.Regime = None,
    shadow: common.Shadow = False,
    force: common.Force = False,
    wait: common.Wait = False,
) -> None:
    """This is normal now: learn the incident's rows, and deploy the result."""
    job = server.perform(ops.AcceptIncident(incident, regime, shadow, force))
    waiting.report_job(server, job, wait)


@remote_command(app)
def confirm(server: Remote, incident: Incident) -> None:
    """This was a fault: keep its rows, so that later models must catch it."""
    fault = server.perform(ops.ConfirmIncident(incident))
    server.tell(fault, f"kept {fault.rows} rows as confirmed fault {fault.id}")


@remote_command(app)
def acknowledge(server: Remote, incident: Incident) -> None:
    """Say that you have seen an incident."""
    found = server.perform(ops.Acknowledge(incident))
    server.tell(found, f"{found.id} is acknowledged")


@remote_command(app)
def shelve(
    server: Remote,
    incident: Incident,
    duration: Annotated[str, Option("--for", help="How long.")] = "8h",
) -> None:
    """Set an incident aside for a while."""
    found = server.perform(ops.Shelve(incident, duration))
    server.tell(found, f"{found.id} is shelved for {duration}")


@remote_command(app)
def close(server: Remote, incident: Incident) -> None:
    """Close an incident whose agent is gone."""
    found = server.perform(ops.CloseIncident(incident))
    server.tell(found, f"{found.id} is closed")


def _handling(incident: IncidentView) -> tuple[str, ...]:
    notes = (
        incident.judgement,
        incident.acknowledged_by and "acknowledged",
        "shelved" if incident.is_quiet else None,
    )
    return tuple(note for note in notes if note)
