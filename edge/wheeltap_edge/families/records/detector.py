"""The detector for records: score the flows, judge each row, and group findings as incidents."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from wheeltap_edge.clock.flows import EventClock
from wheeltap_edge.families.detector import Detection, Scores
from wheeltap_edge.families.family import Family
from wheeltap_edge.families.records import reports
from wheeltap_edge.families.records.allow_list import AllowList
from wheeltap_edge.families.records.connections import RecentConnections
from wheeltap_edge.families.records.findings import Finding
from wheeltap_edge.families.records.grouping import Grouping
from wheeltap_edge.families.records.health import RecordHealth
from wheeltap_edge.families.records.rows import Row, are_requests, rows_of
from wheeltap_edge.families.records.scorer import Judged, RecordScorer
from wheeltap_edge.families.records.snapshot import Snapshot
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.families.records.watch import Watch
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.readings import Readings, Records
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.incident import Incident
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND
from wheeltap_proto.traffic import NORMAL

_SWEEP = 10 * SECOND  # of the stream's time, between looks at what has gone quiet
_LEAST_SCORE = {"medium": 2.0, "high": 3.0}  # of a row with such a finding


class RecordDetector:
    def __init__(self, model: Model, asset: AssetConfig, *, explain: bool = False) -> None:
        self._spec = spec = RecordSpec.of(model.manifest)
        self._reporter = Reporter(asset.name, model.version)
        self._counts_connections = any(field.counted for field in spec.fields)
        self._scorer = RecordScorer(model, spec)
        self._allowed = AllowList(asset.allow)
        self._health = RecordHealth(spec)
        self._clock = EventClock()
        self._connections = RecentConnections(spec.endpoints)
        self._watch = Watch(spec.baseline, spec.detection)
        self._grouping = Grouping(spec.detection)
        self._swept = 0

    def feed(self, readings: Readings) -> Detection:
        if not isinstance(readings, Records):
            return Detection(
                skipped=Counter({"signals, but the model reads records": len(readings)})
            )
        if not len(readings):
            return Detection()
        clock = self._clock.advance(readings)
        incidents: list[Incident] = []
        records = self._connections.count(readings, clock) if self._counts_connections else readings
        judged = self._scorer.judge(records)
        score, classes, fields = (each.tolist() for each in judged[:3])
        named = self._scorer.labelled(judged).tolist()
        anomaly = [False] * len(records)
        for row in rows_of(records, self._spec.endpoints, clock, score, named, fields):
            if not 0 <= row.now - self._swept < _SWEEP:
                incidents += self._sweep(row.now)
            finding, at = self._watch.judge(row), row.index
            if finding and finding.severity != "low" and self._spec.baselines:
                row.score = max(_LEAST_SCORE[finding.severity], row.score)
                classes[at], fields[at] = row.named or finding.behaviour, finding.field or row.field
            elif score[at] > 1 >= row.score:  # it is odd, but no more than its conversation is
                classes[at] = NORMAL
            score[at] = row.score
            if (finding or row.score > 1) and not self._allowed.allows(row, classes[at]):
                anomaly[at] = row.score > 1
                if finding and (incident := self._note(row, finding, records, judged)):
                    incidents.append(incident)
        scores = Scores(
            records.times,
            np.array(score),
            np.array(anomaly),
            np.array(classes, object),
            np.array(fields, object),
            judged.regime,
            probability=judged.probability if self._spec.classes else None,
        )
        self._health.watch(judged.values, are_requests(records), scores.anomaly)
        return Detection(scores, incidents, clock=np.array(clock))

    def finish(self) -> Detection:
        grown = [case for case in self._grouping.cases if case.count != case.reported_count]
        return Detection(incidents=[reports.report(self._reporter, case) for case in grown])

    def idle(self, quiet_for: int) -> Detection:
        incidents = []
        if quiet_for >= self._spec.detection.quiet:
            ended = self._grouping.expire(self._clock.now + quiet_for)
            incidents = [reports.report(self._reporter, case, "closed") for case in ended]
        return Detection(incidents=incidents)

    @property
    def status(self) -> str:
        if any(case.severity != "low" for case in self._grouping.cases):
            return "anomaly"
        if self.problems:
            return "degraded"
        return "normal" if self._clock.now else "warming"

    @property
    def problems(self) -> Sequence[str]:
        return self._health.problems

    def snapshot(self) -> bytes:
        saved = Snapshot(
            self._clock,
            list(self._connections.window),
            self._reporter.model,
            self._swept,
            {
                key: track
                for key, track in self._watch.tracks.items()
                if track.minute or track.missed
            },
            self._watch.evidence.scopes,
            self._grouping.cases,
        )
        return msgspec.msgpack.encode(saved)

    def restore(self, snapshot: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(snapshot, type=Snapshot)
        except msgspec.DecodeError:
            return  # a detector of signals took it, so nothing in it applies
        spec = self._spec
        self._clock, self._swept = saved.clock, saved.swept
        self._connections = RecentConnections(spec.endpoints, saved.window)
        self._watch = Watch(spec.baseline, spec.detection, saved.tracks, saved.scopes)
        self._grouping = Grouping(spec.detection, saved.cases)
        for case in saved.cases if saved.model != self._reporter.model else ():
            case.is_approved = self._watch.has_learned(case)

    def _note(
        self, row: Row, finding: Finding, records: Records, judged: Judged
    ) -> Incident | None:
        """Add a row to its case, and report the case if that is due."""
        case = self._grouping.add(row, finding)
        is_due = reports.is_due(case)
        if is_due or len(case.samples) < reports.SAMPLES:
            case.samples[2 * reports.SAMPLES - 1 :] = [reports.sample_of(records, row.index)]
        if not is_due:
            return None
        # The latest record speaks for the case. The one that scored highest may be a stray.
        reports.explain(case, finding, case.samples[-1], self._scorer.verdict(judged, row.index))
        return reports.report(self._reporter, case)

    def _sweep(self, now: int) -> Iterator[Incident]:
        step, self._swept = max(now - self._swept, 0) if self._swept else 0, now
        stopped = (
            (row, finding)
            for row, finding in self._watch.stopped(now, step)
            if not self._allowed.allows(row, finding.behaviour)
        )
        ended = self._grouping.silent(now, stopped) + self._grouping.expire(now)
        yield from (reports.report(self._reporter, case, "closed") for case in ended)
        for case in self._grouping.cases:
            if not case.revision or reports.has_additions(case, now):
                yield reports.report(self._reporter, case)


FAMILY = Family(Records, RecordSpec, RecordDetector)
