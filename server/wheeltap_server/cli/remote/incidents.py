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
from wheeltap_server.cli.remote.common import Data, Json, connect, tabulate, tell

app = new_app("List incidents, and say what they were.")

Incident = Annotated[str, Argument(metavar="INCIDENT", help="Its id, or the beginning of it.")]

OfAsset = Annotated[str | None, Option("--asset", help="Only this asset's.")]
InState = Annotated[
    IncidentState | None,
    Option("--state", envvar="WHEELTAP_INCIDENT_STATE", help="Only those in this state."),
]
OfKind = Annotated[IncidentKind | None, Option("--kind", help="Only those of this kind.")]


@app.command("list")
def list_(
    asset: OfAsset = None,
    state: InState = None,
    kind: OfKind = None,
    since: common.From = None,
    until: common.To = None,
    limit: Annotated[int | None, Option(min=1, help="Only so many of the latest.")] = None,
    data: Data = None,
    json: Json = False,
) -> None:
    """List incidents, the latest first."""
    query = ops.ListIncidents(asset, state, kind, since, until)
    tabulate(
        list(connect(data).incidents(query, limit)),
        json,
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


@app.command()
def export(
    out: Annotated[Path, Option(metavar="FILE", help="To write; named *.csv or *.jsonl.")],
    asset: OfAsset = None,
    state: InState = None,
    kind: OfKind = None,
    since: common.From = None,
    until: common.To = None,
    data: Data = None,
    json: Json = False,
) -> None:
    """Write incidents as CSV or JSON Lines, the latest first."""
    exporter = EXPORTERS.get(out.suffix.lower().removeprefix("."))
    if exporter is None:
        raise WheeltapError(f"cannot tell a format from the name {out}: end it with .csv or .jsonl")
    incidents = connect(data).incidents(ops.ListIncidents(asset, state, kind, since, until))
    count = 0
    with replacing(out) as file:
        file.write(exporter.head)
        while page := list(islice(incidents, ops.MAX_PAGE)):
            file.write(exporter.lines(page))
            count += len(page)
    tell(count, json, f"wrote {counted(count, 'incident')} to {out}")


@app.command()
def show(incident: Incident, data: Data = None, json: Json = False) -> None:
    """Show an incident with its signals or flows."""
    found = connect(data).perform(ops.GetIncident(incident))
    tell(
        found,
        json,
        f"{found.id}: {found.state} {found.kind} incident on {found.asset}",
        f"from {found.start}" + (f" to {found.end}" if found.end else ""),
        found.summary,
        *(f"  {each.name}: {each.observed}, expected {each.expected}" for each in found.signals),
        *(f"  {sample}" for sample in (found.traffic.samples if found.traffic else ())),
        *_handling(found),
    )


@app.command()
def accept(
    incident: Incident,
    regime: common.Regime = None,
    shadow: common.Shadow = False,
    force: common.Force = False,
    wait: common.Wait = False,
    data: Data = None,
    json: Json = False,
) -> None:
    """This is normal now: learn the incident's rows, and deploy the result."""
    client = connect(data)
    job = client.perform(ops.AcceptIncident(incident, regime, shadow, force))
    waiting.report_job(client, job, wait, json)


@app.command()
def confirm(incident: Incident, data: Data = None, json: Json = False) -> None:
    """This was a fault: keep its rows, so that later models must catch it."""
    fault = connect(data).perform(ops.ConfirmIncident(incident))
    tell(fault, json, f"kept {fault.rows} rows as confirmed fault {fault.id}")


@app.command()
def acknowledge(incident: Incident, data: Data = None, json: Json = False) -> None:
    """Say that you have seen an incident."""
    found = connect(data).perform(ops.Acknowledge(incident))
    tell(found, json, f"{found.id} is acknowledged")


@app.command()
def shelve(
    incident: Incident,
    duration: Annotated[str, Option("--for", help="How long.")] = "8h",
    data: Data = None,
    json: Json = False,
) -> None:
    """Set an incident aside for a while."""
    found = connect(data).perform(ops.Shelve(incident, duration))
    tell(found, json, f"{found.id} is shelved for {duration}")


@app.command()
def close(incident: Incident, data: Data = None, json: Json = False) -> None:
    """Close an incident whose agent is gone."""
    found = connect(data).perform(ops.CloseIncident(incident))
    tell(found, json, f"{found.id} is closed")


def _handling(incident: IncidentView) -> tuple[str, ...]:
    notes = (
        incident.judgement,
        incident.acknowledged_by and "acknowledged",
        "shelved" if incident.is_quiet else None,
    )
    return tuple(note for note in notes if note)
