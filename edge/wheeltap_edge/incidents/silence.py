"""The incident that says that nothing comes from an asset any more."""

from dataclasses import dataclass

from wheeltap_edge.incidents.reports import Reporter, closed
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import format_duration


@dataclass
class Silence:
    reporter: Reporter
    awaited: str  # "reading" or "record", for the summary
    limit: int | None  # microseconds; None never opens one
    incident: Incident | None = None

    @property
    def problems(self) -> list[str]:
        return [self.incident.summary] if self.incident else []

    def idle(self, quiet_for: int, latest: int) -> list[Incident]:
        """It starts at the latest row's time, so its id owes nothing to the wall clock."""
        if self.incident or self.limit is None or quiet_for < self.limit:
            return []
        summary = f"no {self.awaited} has come for over {format_duration(self.limit)}"
        self.incident = self.reporter.opened("data", latest, "silence", summary=summary)
        return [self.incident]

    def end(self, now: int) -> list[Incident]:
        incident, self.incident = self.incident, None
        return [closed(incident, now)] if incident else []
