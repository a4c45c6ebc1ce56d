"""Groups of flagged records, told as incidents."""

import math

import numpy as np

from wheeltap_edge.families.records.encoding import Values
from wheeltap_edge.families.records.grouping import MANY, Group
from wheeltap_edge.families.records.scorer import Judged, RecordScorer
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.names import counted
from wheeltap_edge.readings import Records
from wheeltap_proto.incident import Evidence, Incident, IncidentState, incident_id
from wheeltap_proto.times import to_datetime, to_iso
from wheeltap_proto.traffic import UNKNOWN, Sample, Traffic

_SAMPLES = 3  # of the first records; one more is added at each revision
_MAX_SAMPLE_FIELDS = 100
_MAX_TEXT = 200
_FIELDS_SHOWN = 5
_MIN_SHARE = 0.02
_GROWTH = 10  # an incident is revised when its count has grown by this factor


class TrafficReports:
    def __init__(self, reporter: Reporter, spec: RecordSpec, scorer: RecordScorer) -> None:
        self._asset, self._version = reporter
        self._spec = spec
        self._scorer = scorer

    def note(
        self, group: Group, records: Records, values: Values, judged: Judged, row: int
    ) -> Incident | None:
        """Take in one row of an open group, and report the group if that is due."""
        group.peak_score = max(group.peak_score, float(judged.score[row]))
        due = group.count >= _GROWTH * group.reported_count and judged.classes[row] == group.class_
        if due or len(group.samples) < _SAMPLES:
            group.samples.append(_sample(records, row))
        if not due:
            return None
        # The latest record speaks for the group. The one that scored highest may be a stray.
        probability = float(judged.probability[row])
        group.probability = None if math.isnan(probability) else round(probability, 3)
        group.regime = judged.regime[row]
        group.evidence = self._evidence(values[row], group.samples[-1])
        return self.report(group)

    def report(self, group: Group, state: IncidentState = "open") -> Incident:
        key = f"{group.source} {group.class_}"
        group.id = group.id or incident_id(self._asset, "traffic", group.start, key)
        group.revision += 1
        group.reported_count = group.count
        return Incident(
            id=group.id,
            revision=group.revision,
            asset=self._asset,
            state=state,
            kind="traffic",
            start=to_datetime(group.start),
            end=to_datetime(group.last) if state == "closed" else None,
            peak_score=round(group.peak_score, 3),
            class_=group.class_,
            model=self._version,
            regime=group.regime,
            summary=self._summary(group),
            signals=group.evidence,
            traffic=Traffic(
                source=group.source or None,
                count=group.count,
                probability=group.probability,
                samples=tuple(group.samples),
            ),
        )

    def _evidence(self, row: Values, sample: Sample) -> tuple[Evidence, ...]:
        shares = self._scorer.weigh_fields(row)
        return tuple(
            Evidence(field.name, sample.get(field.name), field.typical, round(share, 2))
            for index in np.argsort(-shares)[:_FIELDS_SHOWN]
            for field, share in [(self._spec.fields[index], float(shares[index]))]
            if share >= _MIN_SHARE
        )

    def _summary(self, group: Group) -> str:
        records = counted(group.count, "flow" if self._spec.endpoints.source else "record")
        if self._spec.endpoints.source:
            records += f" from {'many sources' if group.source == MANY else group.source}"
        what = "unlike any normal traffic" if group.class_ == UNKNOWN else f"named {group.class_}"
        return f"{records}, {what}"


def _sample(records: Records, row: int) -> Sample:
    sample: Sample = {} if records.times is None else {"time": to_iso(records.times[row])}
    for name, texts in list(records.texts.items())[:_MAX_SAMPLE_FIELDS]:
        if texts[row]:
            sample[name] = texts[row][:_MAX_TEXT]
    for name, numbers in list(records.numbers.items())[:_MAX_SAMPLE_FIELDS]:
        if math.isfinite(number := float(numbers[row])):
            sample[name] = int(number) if number.is_integer() and abs(number) < 2**53 else number
    return sample
