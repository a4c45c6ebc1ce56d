"""Groups of flagged records, told as incidents."""

import math

import numpy as np

from wheeltap_edge.detect.grouping import MANY, Example, Group
from wheeltap_edge.detect.record_encoding import Values
from wheeltap_edge.detect.record_scorer import Judged, RecordScorer
from wheeltap_edge.readings import Records
from wheeltap_proto.incident import Evidence, Incident, IncidentState, incident_id
from wheeltap_proto.record_spec import RecordSpec
from wheeltap_proto.times import to_datetime, to_iso
from wheeltap_proto.traffic import UNKNOWN, Sample, Traffic

_SAMPLES = 5
_MAX_SAMPLE_FIELDS = 100
_MAX_TEXT = 200
_FIELDS_SHOWN = 5
_MIN_SHARE = 0.02
_GROWTH = 10  # an incident is revised when its count has grown by this factor
_NEW_PEAK = 1.05  # times the old one, for a record to be examined as the group's example


class TrafficReports:
    def __init__(self, asset: str, version: str, spec: RecordSpec, scorer: RecordScorer) -> None:
        self._asset = asset
        self._version = version
        self._spec = spec
        self._scorer = scorer

    def note(
        self, group: Group, records: Records, values: Values, judged: Judged, row: int
    ) -> Incident | None:
        """Take in one row of an open group, and report the group if that is due."""
        score = judged.score[row]
        group.peak_score = max(group.peak_score, float(score))
        if len(group.samples) < _SAMPLES:
            group.samples.append(_sample(records, row))
        example = group.example
        if example is None or (
            score > example.score * _NEW_PEAK and judged.classes[row] == group.class_
        ):
            probability = float(judged.probability[row])
            group.example = Example(
                float(score),
                None if math.isnan(probability) else round(probability, 3),
                judged.regime[row],
                self._evidence(values[row], _sample(records, row)),
            )
        return self.report(group) if group.count >= _GROWTH * group.reported_count else None

    def report(self, group: Group, state: IncidentState = "open") -> Incident:
        key = f"{group.source} {group.class_}"
        group.id = group.id or incident_id(self._asset, "traffic", group.start, key)
        group.revision += 1
        group.reported_count = group.count
        example = group.example or Example(0.0, None, None, ())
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
            regime=example.regime,
            summary=self._summary(group),
            signals=example.evidence,
            traffic=Traffic(
                source=group.source or None,
                count=group.count,
                probability=example.probability,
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
        noun = "flow" if self._spec.endpoints.source else "record"
        counted = f"{group.count:,} {noun}{'' if group.count == 1 else 's'}"
        if self._spec.endpoints.source:
            counted += f" from {'many sources' if group.source == MANY else group.source}"
        what = "unlike any normal traffic" if group.class_ == UNKNOWN else f"named {group.class_}"
        return f"{counted}, {what}"


def _sample(records: Records, row: int) -> Sample:
    sample: Sample = {} if records.times is None else {"time": to_iso(records.times[row])}
    for name, texts in list(records.texts.items())[:_MAX_SAMPLE_FIELDS]:
        if texts[row]:
            sample[name] = texts[row][:_MAX_TEXT]
    for name, numbers in list(records.numbers.items())[:_MAX_SAMPLE_FIELDS]:
        if math.isfinite(number := float(numbers[row])):
            sample[name] = int(number) if number.is_integer() and abs(number) < 2**53 else number
    return sample
