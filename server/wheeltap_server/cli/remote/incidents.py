"""`wheeltap incident` and `wheeltap fault`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

from wheeltap_edge.cli.command import App
from wheeltap_edge.names import counted
from wheeltap_edge.rounding import plain
from wheeltap_proto.atomic import replacing, write_atomically
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Evidence
from wheeltap_proto.naming import EarlierCase
from wheeltap_proto.options import Option
from wheeltap_server.api import operations as ops
from wheeltap_server.api.export import EXPORTERS
from wheeltap_server.api.views import FaultView, IncidentView
from wheeltap_server.cli.remote import waiting
from wheeltap_server.cli.remote.common import Remote, Wait, relay
from wheeltap_server.recurring import Case, folded

app = App("List incidents, and say what they were.")


@app.add
def list_(
    server: Remote,
    query: ops.ListIncidents,
    limit: Annotated[int | None, Option("Only so many of the latest.", min=1)] = None,
    each: Annotated[bool, Option("A row for each incident, also where they recur.")] = False,
) -> None:
    """List incidents, the latest first. Those that recur share the row of their latest."""
    incidents = list(server.client.incidents(query, limit))
    cases = {} if each or server.json else {case.latest.id: case for case in folded(incidents)}
    server.tabulate(
        [case.latest for case in cases.values()] or incidents,
        {
            "INCIDENT": lambda incident: incident.id,
            "ASSET": lambda incident: incident.asset,
            "KIND": lambda incident: incident.kind,
            "SEVERITY": lambda incident: incident.severity,
            "STATE": lambda incident: incident.state,
            "START": lambda incident: incident.start,
            "PEAK": lambda incident: incident.peak_score,
            "HANDLING": _handling,
            "SUMMARY": lambda incident: incident.summary + _recurrence(cases.get(incident.id)),
        },
    )


@app.add
def export(
    server: Remote,
    query: ops.ListIncidents,
    out: Annotated[Path, Option("To write; named *.csv or *.jsonl.", "FILE")],
) -> None:
    """Write incidents as CSV or JSON Lines, the latest first."""
    exporter = EXPORTERS.get(out.suffix.lower().removeprefix("."))
    if exporter is None:
        raise WheeltapError(f"cannot tell a format from the name {out}: end it with .csv or .jsonl")
    incidents = server.client.incidents(query)
    count = 0
    with replacing(out) as file:
        file.write(exporter.head)
        while page := list(islice(incidents, ops.MAX_PAGE)):
            file.write(exporter.lines(page))
            count += len(page)
    server.tell(count, f"wrote {counted(count, 'incident')} to {out}")


@app.add
def show(server: Remote, query: ops.GetIncident) -> None:
    """Show an incident with its signals or flows."""
    found = server.perform(query)
    server.tell(
        found,
        f"{found.id}: {found.state} {found.kind} incident on {found.asset}",
        f"from {found.start}" + (f" to {found.end}" if found.end else ""),
        found.summary,
        *([_earlier(found.earlier_case)] if found.earlier_case else []),
        *map(_evidence, found.signals),
        *(f"  {sample}" for sample in (found.traffic.samples if found.traffic else ())),
        *_handling(found),
    )


@app.add
def waveform(
    server: Remote, query: ops.GetWaveform, out: Annotated[Path, Option("To write.", "FILE.wav")]
) -> None:
    """Write the raw vibration from the seconds in which an incident opened."""
    write_atomically(out, server.perform(query))
    server.tell(str(out), f"wrote {out}")


@app.add
def accept(server: Remote, command: ops.AcceptIncident, wait: Wait = False) -> None:
    """This is normal now: learn the incident's rows, and deploy the result."""
    waiting.report_job(server, command, wait)


@app.add
def confirm(server: Remote, command: ops.ConfirmIncident, wait: Wait = False) -> None:
    """Keep an incident as a fault that later models must catch, and perhaps teach its name."""
    _report_fault(server, server.perform(command), wait)


relay(app, "acknowledge", ops.Acknowledge, "{0.id} is acknowledged")
relay(app, "unacknowledge", ops.Unacknowledge, "{0.id} is not acknowledged")
relay(app, "unshelve", ops.Unshelve, "{0.id} is not shelved")
relay(app, "shelve", ops.Shelve, "{0.id} is shelved for {duration}")
relay(app, "close", ops.CloseIncident, "{0.id} is closed")

faults = App("Confirmed faults, which later models must still catch.")


def confirm_span(server: Remote, command: ops.ConfirmSpan, wait: Wait = False) -> None:
    """Keep a span as a fault that later models must catch, and perhaps teach its name."""
    _report_fault(server, server.perform(command), wait)


faults.add(confirm_span, "confirm")


@faults.add
def forget(server: Remote, command: ops.ForgetName, wait: Wait = False) -> None:
    """Remove a fault's name from the model, and deploy the result. The faults stay confirmed."""
    waiting.report_job(server, command, wait)


relay(
    faults,
    "list",
    ops.ListFaults,
    {
        "FAULT": lambda fault: fault.id,
        "ASSET": lambda fault: fault.asset,
        "START": lambda fault: fault.start,
        "END": lambda fault: fault.end,
        "ROWS": lambda fault: fault.rows,
        "NAME": lambda fault: fault.name,
    },
)
relay(faults, "withdraw", ops.WithdrawFault, "fault {fault} is withdrawn")


def _evidence(evidence: Evidence) -> str:
    values = evidence.observed, evidence.expected
    observed, expected = (plain(each) if isinstance(each, float) else each for each in values)
    name = f"{evidence.name}'s {evidence.aspect}" if evidence.aspect else evidence.name
    return f"  {name}: {observed}, expected {expected}"


def _report_fault(server: Remote, fault: FaultView, wait: bool) -> None:
    lines = [f"kept {fault.kept} as confirmed fault {fault.id}"]
    if fault.job:
        lines.append(waiting.describe_job(waiting.job_after(server, ops.GetJob(fault.job), wait)))
    server.tell(fault, *lines)


def _recurrence(case: Case[IncidentView] | None) -> str:
    if case is None or len(case.incidents) == 1:
        return ""
    gravest = f"{case.gravest.id}, {case.gravest.severity}"
    return f" [{len(case.incidents)} times since {case.first.start:%F}; the gravest is {gravest}]"


def _earlier(case: EarlierCase) -> str:
    incident = f" (incident {case.incident})" if case.incident else ""
    return f"like {case.source}{incident}, from {case.start} to {case.end}"


def _handling(incident: IncidentView) -> tuple[str, ...]:
    notes = (
        incident.judgement,
        incident.acknowledged_by and "acknowledged",
        "shelved" if incident.is_shelved else "in maintenance" if incident.is_quiet else None,
    )
    return tuple(note for note in notes if note)
