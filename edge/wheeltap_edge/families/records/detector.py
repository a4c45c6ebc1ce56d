"""The detector for records: count, encode, score, group."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.clock.flows import EventClock
from wheeltap_edge.families.detector import Detection, Scores
from wheeltap_edge.families.family import Family
from wheeltap_edge.families.records.allow_list import AllowList
from wheeltap_edge.families.records.connections import Connection, RecentConnections
from wheeltap_edge.families.records.encoding import Encoder, texts_of
from wheeltap_edge.families.records.grouping import Grouping
from wheeltap_edge.families.records.health import RecordHealth
from wheeltap_edge.families.records.reports import TrafficReports
from wheeltap_edge.families.records.scorer import Judged, RecordScorer
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.readings import Readings, Records
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.model import Model


class _Snapshot(msgspec.Struct, tag="records"):
    clock: EventClock
    window: list[Connection]
    grouping: Grouping


class RecordDetector:
    def __init__(self, model: Model, asset: AssetConfig, *, explain: bool = False) -> None:
        self._spec = spec = RecordSpec.of(model.manifest)
        reporter = Reporter(asset.name, model.version)
        self._counts_connections = any(field.counted for field in spec.fields)
        self._encoder = Encoder(spec.fields)
        self._scorer = RecordScorer(model, spec)
        self._reports = TrafficReports(reporter, spec, self._scorer)
        self._allowed = AllowList(asset.allow)
        self._health = RecordHealth(spec)
        self._clock = EventClock()
        self._connections = RecentConnections(spec.endpoints)
        self._grouping = Grouping(spec.detection)

    def feed(self, readings: Readings) -> Detection:
        if not isinstance(readings, Records):
            return Detection(
                skipped=Counter({"signals, but the model reads records": len(readings)})
            )
        if not len(readings):
            return Detection()
        clock = self._clock.advance(readings)
        records = self._connections.count(readings, clock) if self._counts_connections else readings
        values = self._encoder.encode(records)
        judged = self._scorer.judge(values)
        sources = texts_of(records, self._spec.endpoints.source)
        anomaly = judged.score > 1
        if self._allowed and anomaly.any():
            anomaly[anomaly] = self._not_allowed(records, judged, np.flatnonzero(anomaly))
        self._health.watch(values, anomaly)

        incidents = []
        flagged = np.where(anomaly, judged.score, 0).tolist()
        for group, row in self._grouping.feed(clock, sources, judged.classes.tolist(), flagged):
            if row is None:
                incidents.append(self._reports.report(group, "closed"))
            elif incident := self._reports.note(group, records, values, judged, row):
                incidents.append(incident)
        scores = Scores(
            records.times,
            judged.score,
            anomaly,
            judged.classes,
            judged.top_field,
            judged.regime,
            probability=judged.probability if self._spec.classes else None,
        )
        return Detection(scores, incidents, clock=np.array(clock))

    def finish(self) -> Detection:
        grown = [g for g in self._grouping.open_groups() if g.count != g.reported_count]
        return Detection(incidents=[self._reports.report(group) for group in grown])

    def idle(self, quiet_for: int) -> Detection:
        incidents = []
        if quiet_for >= self._spec.detection.quiet:
            ended = self._grouping.expire(self._clock.now + quiet_for)
            incidents = [self._reports.report(group, "closed") for group in ended]
        return Detection(incidents=incidents)

    @property
    def status(self) -> str:
        if self._grouping.open_groups():
            return "anomaly"
        if self.problems:
            return "degraded"
        return "normal" if self._clock.now else "warming"

    @property
    def problems(self) -> Sequence[str]:
        return self._health.problems

    def snapshot(self) -> bytes:
        window = list(self._connections.window)
        return msgspec.msgpack.encode(_Snapshot(self._clock, window, self._grouping))

    def restore(self, snapshot: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(snapshot, type=_Snapshot)
        except msgspec.DecodeError:
            return  # a detector of signals took it, so nothing in it applies
        self._clock = saved.clock
        self._grouping = msgspec.structs.replace(saved.grouping, config=self._spec.detection)
        self._connections = RecentConnections(self._spec.endpoints, saved.window)

    def _not_allowed(self, records: Records, judged: Judged, rows: NDArray[np.intp]) -> list[bool]:
        flagged, ends = records.take(rows), self._spec.endpoints
        columns = [texts_of(flagged, name) for name in (ends.source, ends.destination, ends.port)]
        return [
            not self._allowed.allows(*flow)
            for flow in zip(*columns, judged.classes[rows], strict=True)
        ]


FAMILY = Family(Records, RecordSpec, RecordDetector)
