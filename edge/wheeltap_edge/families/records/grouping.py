"""Flagged records to groups, one for each source and class, of which few become incidents.

A group gathers evidence: each flagged record adds its score's excess over 1, the source's other
records take a little away, and it fades. Stray false alarms thus stay under the opening level;
a burst, or one record that is plainly a known attack, reaches it at once.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from wheeltap_edge.families.records.spec import RecordDetection
from wheeltap_proto.incident import Evidence
from wheeltap_proto.times import SECOND
from wheeltap_proto.traffic import UNKNOWN, Sample

MAX_SUSPECTS = 2000  # sources with a group; the longest known make room
MAX_OPEN = 100  # incidents of single sources; further ones are grouped as from many sources
MANY = ""  # stands for the source where there are many, or the records name none

_SWEEP = 10 * SECOND


class Group(Struct):
    source: str
    class_: str
    start: int
    last: int  # when its evidence was last high
    updated: int
    position: int  # among its source's records, at that update
    level: float = 0.0
    count: int = 0
    open: bool = False
    # The rest is kept by whoever reports it.
    id: str = ""
    revision: int = 0
    reported_count: int = 0
    samples: list[Sample] = field(default_factory=list)
    peak_score: float = 0.0
    probability: float | None = None
    regime: str | None = None
    evidence: tuple[Evidence, ...] = ()


class Suspect(Struct):
    records: int = 0
    groups: dict[str, Group] = field(default_factory=dict)
    named: str = ""  # the class of its last record that had one
    named_at: int = 0

    def attack_under_way(self, amid: int) -> str | None:
        """The open incident that an odd record is part of, as it lies amid that one's records."""
        if self.is_open(UNKNOWN) or self.records - self.named_at > amid:
            return None
        return self.named if self.is_open(self.named) else None

    def is_open(self, class_: str) -> bool:
        return class_ in self.groups and self.groups[class_].open


class Grouping(Struct):
    config: RecordDetection = field(default_factory=RecordDetection)
    suspects: dict[str, Suspect] = field(default_factory=dict)
    everyone: Suspect = field(default_factory=Suspect)
    open_sources: int = 0
    last_sweep: int = 0

    def feed(
        self,
        clock: Sequence[int],
        sources: Sequence[str],
        classes: Sequence[str],
        scores: Sequence[float],
    ) -> Iterator[tuple[Group, int | None]]:
        """Yield an open group with each row that joins it, and with None when it closes."""
        for row, (now, source, score) in enumerate(zip(clock, sources, scores, strict=True)):
            if not 0 <= now - self.last_sweep < _SWEEP:
                self.last_sweep = now
                yield from ((group, None) for group in self.expire(now))
            self.everyone.records += 1
            if suspect := self.suspects.get(source):
                suspect.records += 1
            if score > 1 and (group := self._add(now, source, classes[row], score - 1)).open:
                yield group, row

    def open_groups(self) -> list[Group]:
        suspects = (*self.suspects.values(), self.everyone)
        return [group for suspect in suspects for group in suspect.groups.values() if group.open]

    def expire(self, now: int) -> list[Group]:
        """Drop the groups that have gone quiet, and return those that were open."""
        ended = [
            suspect.groups.pop(class_)
            for suspect in (*self.suspects.values(), self.everyone)
            for class_, group in list(suspect.groups.items())
            if abs(now - group.last) >= self.config.quiet
        ]
        self.suspects = {source: kept for source, kept in self.suspects.items() if kept.groups}
        closed = [group for group in ended if group.open]
        self.open_sources -= sum(group.source != MANY for group in closed)
        return closed

    def _add(self, now: int, source: str, class_: str, weight: float) -> Group:
        """Count a flagged record against its source or, until that has an incident, everyone."""
        if class_ == UNKNOWN:
            weight = min(weight, self.config.most_for_unknown)
        if source != MANY:
            group = self._add_to_source(now, source, class_, weight)
            if group.open:
                return group
            weight = self.config.scattered_share * min(weight, self.config.most_for_unknown)
        group = self._weigh(self.everyone, MANY, class_, now, weight)
        group.open |= group.level >= self.config.opening_level
        return group

    def _add_to_source(self, now: int, source: str, class_: str, weight: float) -> Group:
        suspect = self._suspect(source)
        if class_ == UNKNOWN:
            class_ = suspect.attack_under_way(self.config.amid) or UNKNOWN
        else:
            suspect.named, suspect.named_at = class_, suspect.records
        if self.open_sources >= self.config.crowd:
            weight = min(weight, self.config.opening_level / self.config.crowd)
        group = self._weigh(suspect, source, class_, now, weight)
        if group.open or group.level < self.config.opening_level or self.open_sources >= MAX_OPEN:
            return group
        if suspect.is_open(UNKNOWN) and suspect.groups[UNKNOWN].count <= self.config.amid:
            # An attack's first flows are often merely odd. Its incident now gets its name.
            unnamed = suspect.groups[class_] = suspect.groups.pop(UNKNOWN)
            unnamed.class_, unnamed.reported_count = class_, 0
            unnamed.count += group.count - 1
            return self._weigh(suspect, source, class_, now, group.level)
        group.open = True
        self.open_sources += 1
        return group

    def _suspect(self, source: str) -> Suspect:
        if source not in self.suspects:
            while len(self.suspects) >= MAX_SUSPECTS:
                oldest = next(iter(self.suspects))
                dropped = self.suspects.pop(oldest)
                if any(group.open for group in dropped.groups.values()):
                    self.suspects[oldest] = dropped
            self.suspects[source] = Suspect()
        return self.suspects[source]

    def _weigh(self, suspect: Suspect, source: str, class_: str, now: int, weight: float) -> Group:
        group = suspect.groups.get(class_)
        left = 0.0
        if group is not None:
            others = max(suspect.records - group.position - 1, 0)
            fading = 0.5 ** (abs(now - group.updated) / self.config.half_life)
            left = group.level * fading - self.config.drain * others
        if group is None or (left <= 0 and not group.open):
            group = suspect.groups[class_] = Group(source, class_, now, now, now, 0)
        # The ceiling lets an incident end as soon after a long attack as after a short one.
        group.level = min(max(left, 0.0) + weight, 2 * self.config.opening_level)
        group.count += 1
        group.updated, group.position = now, suspect.records
        if not group.open or group.level >= self.config.opening_level * self.config.still_high:
            group.last = now
        return group
