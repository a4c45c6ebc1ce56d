"""One incident for troubles that overlap, though several checks have found them."""

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.incident import SEVERITIES, Evidence, Incident


class Merger(Struct):
    """The incident keeps the id and the start of the first, and is open until the last closes."""

    told: Incident | None = None
    parts: dict[int, Incident] = {}  # the latest report of each check
    apart: set[str] = set()  # open incidents of a check that had one already: other faults

    def merged(self, check: int, report: Incident) -> Incident:
        """The checks speak in the order of their numbers. The last gives the class and chart."""
        known = self.parts.get(check)
        if report.id in self.apart or (known and known.state == "open" and known.id != report.id):
            (self.apart.add if report.state == "open" else self.apart.discard)(report.id)
            return report
        self.parts[check] = report
        parts, told = [part for _, part in sorted(self.parts.items())], self.told
        if told:
            is_open = any(part.state == "open" for part in parts)
            report = replace(
                parts[-1],
                id=told.id,
                revision=told.revision + 1,
                start=told.start,
                state="open" if is_open else "closed",
                end=None if is_open else max(told.start, *(p.end or p.start for p in parts)),
                model=report.model,
                severity=max((each.severity for each in (told, *parts)), key=SEVERITIES.index),
                peak_score=max(each.peak_score or 0 for each in (told, *parts)),
                summary="; ".join(part.summary for part in parts),
                signals=_signals_of(parts),
            )
        self.told, self.parts = (report, self.parts) if report.state == "open" else (None, {})
        return report


def _signals_of(parts: list[Incident]) -> tuple[Evidence, ...]:
    """Each is named once, with the limit that it has passed."""
    signals: dict[str, Evidence] = {}
    for evidence in (each for part in reversed(parts) for each in part.signals):
        known = signals.setdefault(evidence.name, evidence)
        if isinstance(evidence.limit, float):
            signals[known.name] = replace(known, limit=evidence.limit)
    return tuple(signals.values())
