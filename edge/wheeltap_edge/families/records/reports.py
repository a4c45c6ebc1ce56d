"""Cases, told as incidents."""

import math

from wheeltap_edge.families.records.cases import Case
from wheeltap_edge.families.records.findings import Finding
from wheeltap_edge.families.records.scorer import Verdict
from wheeltap_edge.families.records.summaries import summary
from wheeltap_edge.formats.flow_fields import LAST_SECOND
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.readings import Records
from wheeltap_proto import traffic
from wheeltap_proto.incident import Evidence, Incident, IncidentState, incident_id
from wheeltap_proto.times import MINUTE, SECOND, to_datetime, to_iso
from wheeltap_proto.traffic import Involved, Sample, Traffic

SAMPLES = 3  # of the first records; one more is added at each revision, up to twice as many

_MAX_LISTED = 32  # conversations, so that an incident stays a few kilobytes
_MAX_SAMPLE_FIELDS = 100
_MAX_TEXT = 200
_FIELDS_SHOWN = 5
_MIN_SHARE = 0.02
_GROWTH = 10  # an incident is revised when its count has grown by this factor
_TOLD_SINGLY = 8  # conversations and requests; beyond that, each doubling is told
_BETWEEN_ADDITIONS = MINUTE

_TECHNIQUES = {  # of MITRE ATT&CK for ICS, version 19
    traffic.SCAN: "T0846",  # Remote System Discovery
    traffic.BEACON: "T0869",  # Standard Application Layer Protocol
    traffic.FLOOD: "T0814",  # Denial of Service
    traffic.LARGE_TRANSFER: "T0882",  # Theft of Operational Information
    traffic.WRITE: "T1692.001",  # Unauthorized Message: Command Message
    traffic.STOP: "T0858",  # Change Operating Mode
    traffic.RESTART: "T0816",  # Device Restart/Shutdown
    traffic.PROGRAM_TRANSFER: "T0843",  # Program Download
}
_PROGRAM_UPLOAD, _ROGUE_MASTER, _POINT_IDENTIFICATION = "T0845", "T0848", "T0861"


def is_due(case: Case) -> bool:
    is_grown = case.count >= _GROWTH * case.reported_count
    return is_grown or (case.class_, case.severity) != case.reported_as


def has_additions(case: Case, now: int) -> bool:
    """Whether it has gained a conversation or a request that nobody has been told of."""
    is_time = abs(now - case.reported_at) >= _BETWEEN_ADDITIONS
    news = case.breadth - case.reported_breadth
    is_notable = news > 0 and (case.breadth <= _TOLD_SINGLY or news >= case.reported_breadth)
    return is_notable and is_time and case.severity != "low"


def explain(case: Case, finding: Finding, sample: Sample, verdict: Verdict) -> None:
    """The field that the baseline objects to comes before those that the networks find odd."""
    named = (
        [Evidence(finding.field, sample[finding.field], None)] if finding.field in sample else []
    )
    weighed = (
        Evidence(field.name, sample.get(field.name), field.typical, round(share, 2))
        for field, share in verdict.shares[:_FIELDS_SHOWN]
        if share >= _MIN_SHARE and field.name != finding.field
    )
    case.evidence = (*named, *weighed)
    case.regime, case.probability = verdict.regime, verdict.probability


def report(reporter: Reporter, case: Case, state: IncidentState = "open") -> Incident:
    case.id = case.id or incident_id(
        reporter.asset, "traffic", case.start, f"{case.group} {case.lead}"
    )
    case.revision += 1
    case.reported_as, case.reported_at = (case.class_, case.severity), case.last
    case.reported_count, case.reported_breadth = case.count, case.breadth
    involved = [
        Involved(
            *key, member.flows > 0, tuple(dict.fromkeys(request for request, _ in member.requests))
        )
        for key, member in case.members.items()
        if key[0]
    ]
    sources, targets, *_ = zip(case.lead, *case.members, strict=True)
    return Incident(
        id=case.id,
        revision=case.revision,
        asset=reporter.asset,
        state=state,
        kind="traffic",
        severity=case.severity,
        start=to_datetime(case.start),
        end=to_datetime(max(case.start, min(case.end, LAST_SECOND * SECOND)))
        if state == "closed"
        else None,
        peak_score=round(case.peak_score, 3) or None,
        class_=case.class_,
        model=reporter.model,
        regime=case.regime,
        summary=summary(case),
        signals=case.evidence,
        traffic=Traffic(
            source=_only(set(sources)),
            destination=_only(set(targets)),
            count=case.count,
            probability=case.probability,
            technique=_technique(case),
            conversations=tuple(involved[:_MAX_LISTED]),
            has_more=case.has_more or len(involved) > _MAX_LISTED,
            samples=tuple(case.samples),
        ),
    )


def sample_of(records: Records, row: int) -> Sample:
    sample: Sample = {} if records.times is None else {"time": to_iso(records.times[row])}
    for name, texts in list(records.texts.items())[:_MAX_SAMPLE_FIELDS]:
        if texts[row]:
            sample[name] = texts[row][:_MAX_TEXT]
    for name, numbers in list(records.numbers.items())[:_MAX_SAMPLE_FIELDS]:
        if math.isfinite(number := float(numbers[row])):
            sample[name] = int(number) if number.is_integer() and abs(number) < 2**53 else number
    return sample


def _only(hosts: set[str]) -> str | None:
    return (hosts.pop() or None) if len(hosts) == 1 else None


def _technique(case: Case) -> str | None:
    if case.behaviour == traffic.PROGRAM_TRANSFER and "Upload" in case.asked:
        return _PROGRAM_UPLOAD
    if case.behaviour == traffic.SCAN and case.asked:
        return _POINT_IDENTIFICATION
    is_new = case.behaviour in (traffic.NEW_HOST, traffic.NEW_CONVERSATION)
    if is_new and not case.is_probing and (case.asked or case.lead[3] in traffic.INDUSTRIAL_PORTS):
        return _ROGUE_MASTER
    return _TECHNIQUES.get(case.behaviour)
