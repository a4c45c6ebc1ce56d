"""The reports of one asset's process and data incidents."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from wheeltap_proto.incident import Incident, IncidentKind, incident_id
from wheeltap_proto.times import to_datetime


class Reporter(NamedTuple):
    asset: str
    model: str

    def opened(self, kind: IncidentKind, time: int, key: str = "", **details: Any) -> Incident:
        return Incident(
            id=incident_id(self.asset, kind, time, key),
            revision=1,
            asset=self.asset,
            state="open",
            kind=kind,
            start=to_datetime(time),
            model=self.model,
            **details,
        )


def revised(incident: Incident, **changes: Any) -> Incident:
    return replace(incident, revision=incident.revision + 1, **changes)


def closed(incident: Incident, time: int, **changes: Any) -> Incident:
    """A sender's clock may have been set back since the start."""
    end = max(incident.start, to_datetime(time))
    return revised(incident, state="closed", end=end, **changes)


def cut_short(incident: Incident, time: int, why: str) -> Incident:
    """Closed by something other than the end of its trouble."""
    return closed(incident, time, summary=f"{incident.summary} ({why})")
