"""A device that was down left no rows to check a model by. Its baseline says if it would tell."""

from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_proto.incident import Incident
from wheeltap_proto.model import Model
from wheeltap_proto.times import to_micros
from wheeltap_proto.traffic import DEVICE_DOWN, Outage


def outage_of(incident: Incident, now: int) -> Outage | None:
    if not (incident.traffic and incident.class_ == DEVICE_DOWN):
        return None
    end = to_micros(incident.end) if incident.end else now
    return Outage(incident.traffic.conversations, end - to_micros(incident.start))


def is_missed(outage: Outage, *, before: Model, after: Model) -> bool:
    return _is_told(outage, before) and not _is_told(outage, after)


def _is_told(outage: Outage, model: Model) -> bool:
    """An outage begins a period after its conversation was last heard."""
    baseline = RecordSpec.of(model.manifest).baseline if model.manifest.kind == "records" else None
    keys = {(e.source, e.destination, e.protocol, e.port) for e in outage.conversations}
    return any(
        each.pulse and each.pulse.silence < each.pulse.period + outage.duration
        for each in (baseline.conversations if baseline else ())
        if each.key in keys
    )
