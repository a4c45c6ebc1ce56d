"""The detector of signals: align, note data trouble, score, and raise incidents."""

import math
from collections.abc import Iterable, Sequence
from typing import cast

import msgspec
import numpy as np

from wheeltap_edge.clock.align import Aligner, Rows
from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.families.detector import Detection, Scores, join_scores
from wheeltap_edge.families.family import Family
from wheeltap_edge.families.signals.alarm import AlarmState
from wheeltap_edge.families.signals.alarm_panel import AlarmPanel, Judged, PanelState
from wheeltap_edge.families.signals.baseline import Baseline, BaselineState
from wheeltap_edge.families.signals.data_quality import (
    BAD_QUALITY,
    MISSING,
    TOO_SLOW,
    DataTrouble,
    TroubleState,
)
from wheeltap_edge.families.signals.explanation import expected_values
from wheeltap_edge.families.signals.features import BREAK, Features, FeatureState, Mask
from wheeltap_edge.families.signals.flat_signals import FlatSignals
from wheeltap_edge.families.signals.known_range import UNSURE, KnownRange
from wheeltap_edge.families.signals.naming import Namer
from wheeltap_edge.families.signals.scorer import Scorer, ScorerState, Stretch
from wheeltap_edge.families.signals.smoothing import Ewma
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.readings import Floats, Readings, Samples, Texts, Times
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.incident import Incident
from wheeltap_proto.model import Model
from wheeltap_proto.times import to_micros


class _Snapshot(msgspec.Struct):
    aligner: bytes
    features: FeatureState
    scorer: ScorerState
    ewma: Ewma = msgspec.field(name="steadiness")
    alarm: AlarmState
    trouble: TroubleState
    flat_values: bytes
    flat_runs: bytes
    baseline: BaselineState | None = None
    panel: PanelState = msgspec.field(default_factory=PanelState)


class SignalDetector:
    def __init__(self, model: Model, asset: AssetConfig, *, explain: bool = False) -> None:
        self._spec = spec = SignalSpec.of(model.manifest)
        self._explain = explain
        self._names = np.array(spec.names, object)
        self._aligner = Aligner(spec.names, spec.grid)
        self._features = Features(spec)
        self._flats = FlatSignals(spec)
        self._scorer = Scorer(spec, model.graph, model.manifest.units)
        self._baseline = Baseline(self._scorer, asset.name)
        self._known_range = KnownRange(self._scorer)
        self._ewma = Ewma()
        reporter = Reporter(asset.name, model.version)
        self._alarms = AlarmPanel(self._scorer, reporter, Namer(model, self._scorer))
        self._trouble = DataTrouble(spec, reporter)

    def feed(self, readings: Readings) -> Detection:
        samples = cast(Samples, readings)
        self._trouble.state.held = self._scorer.held_values.is_on = samples.held
        if samples.machine:
            self._baseline.meet(samples.machine)
        return self._detect(self._aligner.feed(samples))

    def finish(self) -> Detection:
        detection = self._detect(self._aligner.finish())
        self._alarms.finish(detection.incidents)
        return detection

    def idle(self, quiet_for: int) -> Detection:
        """Where values hold, a fault's last change must still open or close its incident."""
        in_alarm, is_turning = bool(self._alarms.incidents), self._alarms.is_turning
        rows = self._aligner.idle(quiet_for, in_alarm=in_alarm, is_turning=is_turning)
        return self._detect(rows)

    @property
    def status(self) -> str:
        seen = self._features.state
        if self._alarms.incidents:
            return "anomaly"
        if self._aligner.problems or self._trouble.is_degraded:
            return "degraded"
        if seen.time == NEVER:
            return "warming"
        if 0 <= seen.time - seen.off_at <= self._spec.grace:
            return "off" if seen.time == seen.off_at else "warming"
        return "degraded" if self._known_range.problems else "normal"

    @property
    def problems(self) -> Sequence[str]:
        held = self._scorer.held_values
        parts = self._aligner, self._trouble, self._baseline, self._known_range, held
        return [problem for part in parts for problem in part.problems]

    def rule_out(self, examples: Sequence[bool]) -> None:
        """Of the named faults, for a stage that can see the open incident to be another."""
        self._alarms.rule_out(examples)

    def snapshot(self) -> bytes:
        alarm, panel = self._alarms.snapshot()
        return msgspec.msgpack.encode(
            _Snapshot(
                self._aligner.snapshot(),
                self._features.state,
                self._scorer.snapshot(),
                self._ewma,
                alarm,
                self._trouble.state,
                self._flats.last.tobytes(),
                self._flats.runs.tobytes(),
                self._baseline.state,
                panel,
            )
        )

    def restore(self, snapshot: bytes) -> None:
        saved = msgspec.msgpack.decode(snapshot, type=_Snapshot)
        self._aligner.restore(saved.aligner)
        self._baseline.restore(saved.baseline)
        self._scorer.restore(saved.scorer)
        self._features.state = saved.features
        self._ewma = saved.ewma
        self._alarms.restore(saved.alarm, saved.panel)
        self._trouble.state, self._scorer.held_values.is_on = saved.trouble, saved.trouble.held
        if saved.scorer.names == self._spec.names:
            self._flats.last = np.frombuffer(saved.flat_values)
            self._flats.runs = np.frombuffer(saved.flat_runs, np.int64).copy()

    def _detect(self, rows: Rows) -> Detection:
        if not len(rows):
            return Detection(skipped=rows.skipped)
        incidents: list[Incident] = []
        times, gaps = rows.times, self._features.gaps(rows.times)
        if rows.alone:
            gaps = dict(sorted((gaps | dict.fromkeys(rows.alone, BREAK)).items()))
        observed, off = self._features.advance(times, rows.values)
        values = self._without_trouble(rows, observed, off, incidents)
        inputs, parts = self._features.inputs(times, values, off), []
        for stretch in self._baseline.follow(inputs, gaps, self._is_alarming):
            at = stretch.rows
            parts.append(
                self._scores(
                    stretch,
                    times[at],
                    rows.values[at],
                    observed[at],
                    None if off is None else off[at],
                    incidents,
                )
            )
        incidents.sort(key=lambda incident: incident.start)
        return Detection(
            join_scores(parts), incidents, rows.skipped, offsets=self._baseline.offsets
        )

    def _is_alarming(self) -> bool:
        """A snapshot works out any blame that waits, which must precede a change of offsets."""
        self._alarms.snapshot()
        return bool(self._alarms.incidents)

    def _without_trouble(
        self, rows: Rows, values: Floats, off: Mask | None, incidents: list[Incident]
    ) -> Floats:
        """Report data trouble, and hide stuck signals."""
        stuck = None
        if not self._trouble.state.held:
            values, stuck = self._flats.screen(rows.values, values, off)
        missing = bad = None
        if rows.bad is not None:
            is_due = ~self._features.usually_absent(rows.times)
            missing, bad = np.isnan(rows.values) & ~rows.bad & is_due, rows.bad & is_due
        slow = None if rows.slow is None else np.broadcast_to(rows.slow[:, None], values.shape)
        causes = {MISSING: missing, BAD_QUALITY: bad, "stuck": stuck, TOO_SLOW: slow}
        self._trouble.watch(rows.times, causes, incidents, off)
        return values

    def _scores(
        self,
        stretch: Stretch,
        times: Times,
        readings: Floats,
        values: Floats,
        off: Mask | None,
        incidents: list[Incident],
    ) -> Scores:
        raw_score, top_signal = stretch.raw_score, self._names.take(stretch.top_column, mode="wrap")
        regime = _filled(len(raw_score), self._spec.experts[stretch.expert].regime)
        if self._spec.inputs:
            regime[self._known_range.unsure(stretch)] = UNSURE
        inputs = stretch.window[self._spec.memory :, :-1]
        if math.isnan(sum(inputs[:, 0].tolist())):  # only then can a row hold nothing
            blind = np.isnan(inputs).all(1)
            raw_score[blind], top_signal[blind], regime[blind] = np.nan, "", ""
        score = np.array(self._ewma.scores(raw_score.tolist(), self._spec.detection))
        were_open, reported = self._alarms.incidents if self._explain else [], len(incidents)
        broken = self._alarms.enforce_limits(readings, off, score, top_signal)
        judged = Judged(stretch, times, readings, score, off, broken)
        classes = _filled(len(score), "")
        anomaly = self._alarms.watch(judged, classes, incidents)
        observed = expected = None
        if self._explain:
            reports = [*were_open, *incidents[reported:]]
            observed, expected = values, self._expected(stretch, times, anomaly, reports)
        return Scores(times, score, anomaly, classes, top_signal, regime, observed, expected)

    def _expected(
        self, stretch: Stretch, times: Times, anomaly: Mask, reports: Iterable[Incident]
    ) -> Floats:
        """Within an incident, the values agree with those that it reports."""
        names, window = self._spec.names, stretch.window
        expected = expected_values(self._scorer, window, stretch.expert, [])
        latest = {report.id: report for report in reports}.values()
        is_in = np.zeros((len(times), len(names)), bool)  # an incident that blames that signal
        for report in latest:
            end = to_micros(report.end) if report.end else np.inf
            rows = anomaly & (to_micros(report.start) <= times) & (times < end)
            is_in[np.ix_(rows, np.isin(names, [each.name for each in report.signals]))] = True
        for blamed in np.unique(is_in[is_in.any(1)], axis=0):
            rows, columns = (is_in == blamed).all(1), np.flatnonzero(blamed).tolist()
            expected[rows] = expected_values(self._scorer, window, stretch.expert, columns)[rows]
        return expected


def _filled(rows: int, text: str) -> Texts:
    texts = np.empty(rows, object)
    texts.fill(text)
    return texts


FAMILY = Family(Samples, SignalSpec, SignalDetector)
