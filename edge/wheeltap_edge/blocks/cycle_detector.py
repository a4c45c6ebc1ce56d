"""The detector of a model of cycles. Each reading gets its cycle's score, once that has ended."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import cast

import msgspec
import numpy as np

from wheeltap_edge.blocks.cutting import Cutter, CutterState, Kind, Piece
from wheeltap_edge.blocks.cycle_explanation import CycleExplainer
from wheeltap_edge.blocks.cycle_spec import DURATION, CycleSpec
from wheeltap_edge.blocks.cycles import Cycles
from wheeltap_edge.blocks.judge import Judge, JudgeState, joined
from wheeltap_edge.blocks.markers import is_code
from wheeltap_edge.blocks.reading_limits import LimitState, ReadingLimits
from wheeltap_edge.blocks.shapes import flat_points, median_at
from wheeltap_edge.blocks.trouble import block_trouble
from wheeltap_edge.clock.align import Rows
from wheeltap_edge.families.detector import Detection, Detector, Scores
from wheeltap_edge.families.signals.data_quality import DataTrouble, TroubleState
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.incidents.merging import Merger
from wheeltap_edge.incidents.reports import Reporter, closed
from wheeltap_edge.readings import Floats, Readings, Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.incident import Evidence, Incident
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND, format_duration

_JUST_OVER = 1.001  # the score of a cycle that has become overdue
_HOLES = "cycles go unjudged, since their readings have holes"
_LIMITS, _OVERDUE, _JUDGED = range(3)  # the checks, which share one process incident


class _Snapshot(msgspec.Struct):
    names: tuple[str, ...]
    judge: JudgeState
    aligner: bytes
    cutter: CutterState | None
    row_trouble: TroubleState
    cycle_trouble: TroubleState
    overdue: Incident | None
    broken: int
    limits: LimitState
    merger: Merger


class CycleDetector:
    def __init__(
        self, spec: CycleSpec, inner: Detector, model: Model, asset: AssetConfig, *, explain: bool
    ) -> None:
        self._spec, self._explain = spec, explain
        self._cycles = Cycles(spec)
        self._judged = SignalSpec.of(model.manifest).names
        self._judge = Judge(inner, CycleExplainer(spec, model.manifest.units))
        self._reporter = reporter = Reporter(asset.name, model.version)
        self._row_trouble = DataTrouble(SignalSpec(names=spec.names, grid=spec.grid), reporter)
        self._cycle_trouble = block_trouble(spec.signals, spec.usual, reporter)
        self._limits = ReadingLimits(spec, model.manifest.units, reporter)
        self._overdue: Incident | None = None
        self._merger = Merger()
        self._broken = 0  # cycles on end

    def feed(self, readings: Readings) -> Detection:
        samples, cycles = cast(Samples, readings), self._cycles
        if not cycles.cutter:
            return self._of_pieces(cycles.feed(samples))
        return self._of_rows(cycles.cutter, cycles.align(samples))

    def finish(self) -> Detection:
        spec, detection = self._spec, Detection()
        if cutter := self._cycles.cutter:
            detection = self._of_rows(cutter, self._cycles.aligner.finish(), cutter.finish)
        nothing = np.full(len(spec.features) + len(spec.signals) * spec.points, np.nan)
        detection.incidents += self._merged(_JUDGED, self._judge.finish(nothing).incidents)
        detection.incidents += self._merged(_LIMITS, self._limits.finish())
        return detection

    def idle(self, quiet_for: int) -> Detection:
        if not (cutter := self._cycles.cutter):
            return Detection()
        rows = self._cycles.aligner.idle(quiet_for, in_alarm=False, is_turning=False)
        return self._of_rows(cutter, rows, lambda: cutter.idle(quiet_for))

    @property
    def status(self) -> str:
        if self._merger.told or self._merger.apart:
            return "anomaly"
        if self.problems:
            return "degraded"
        if (cutter := self._cycles.cutter) and cutter.state.is_off:
            return "off"
        return "warming" if self._judge.detector.status == "warming" else "normal"

    @property
    def problems(self) -> Sequence[str]:
        troubles = *self._row_trouble.problems, *self._cycle_trouble.problems
        return [*self._cycles.aligner.problems, *troubles]

    def snapshot(self) -> bytes:
        cutter = self._cycles.cutter
        return msgspec.msgpack.encode(
            _Snapshot(
                self._spec.names,
                self._judge.snapshot(),
                self._cycles.aligner.snapshot(),
                cutter.snapshot() if cutter else None,
                self._row_trouble.state,
                self._cycle_trouble.state,
                self._overdue,
                self._broken,
                self._limits.state,
                self._merger,
            )
        )

    def restore(self, snapshot: bytes) -> None:
        saved = msgspec.msgpack.decode(snapshot, type=_Snapshot)
        self._judge.restore(saved.judge)
        self._cycles.aligner.restore(saved.aligner)
        if self._cycles.cutter and saved.cutter and saved.names == self._spec.names:
            self._cycles.cutter.restore(saved.cutter)
        self._row_trouble.state, self._cycle_trouble.state = saved.row_trouble, saved.cycle_trouble
        self._overdue, self._broken, self._limits.state = saved.overdue, saved.broken, saved.limits
        self._merger = saved.merger

    def _of_rows(
        self, cutter: Cutter, rows: Rows, then: Callable[[], Iterable[Piece]] = tuple
    ) -> Detection:
        """`then` gives what is settled after them."""
        parts, start = [Detection(skipped=rows.skipped)], 0
        if rows:
            missing = None if rows.bad is None else np.isnan(rows.values) & ~rows.bad
            causes = {"missing": missing, "bad quality": rows.bad}
            self._row_trouble.watch(rows.times, causes, parts[0].incidents)
            # Reports must merge in the same order, however the rows were batched.
            for row, report in self._limits.watch(rows):
                earlier = cutter.feed(rows.times[start:row], rows.values[start:row])
                parts += self._of_pieces(earlier), Detection(None, self._merged(_LIMITS, [report]))
                start = row
        parts.append(
            self._of_pieces([*cutter.feed(rows.times[start:], rows.values[start:]), *then()])
        )
        detection = joined(parts)
        if detection.scores and self._limits.state.spans:
            self._limits.flag(detection.scores)
        detection.clock = rows.times if rows else None
        return detection

    def _of_pieces(self, pieces: Iterable[Piece]) -> Detection:
        parts: list[Detection] = []
        for is_whole, run in groupby([*pieces], lambda piece: piece.kind is Kind.WHOLE):
            alike = list(run)
            parts += [self._judged_cycles(alike)] if is_whole else map(self._unjudged, alike)
        return joined(parts)

    def _merged(self, check: int, reports: Iterable[Incident]) -> list[Incident]:
        """The family's data incidents would tell of a lost signal late, and by its features."""
        return [self._merger.merged(check, each) for each in reports if each.kind != "data"]

    def _judged_cycles(self, pieces: list[Piece]) -> Detection:
        reports = self._end_overdue(pieces[0])
        for piece in pieces:
            self._watch(piece, reports)
        features = self._cycles.features(pieces)
        curves = np.array([piece.curves.ravel() for piece in pieces])
        judged = self._judge.feed(features, np.column_stack([features.values, curves]))
        parts = [Detection(None, reports + self._merged(_JUDGED, judged.incidents), judged.skipped)]
        scores, row = judged.scores, 0
        for piece in pieces if scores else ():  # the family passes over a cycle that holds nothing
            assert scores
            if row < len(scores) and cast(Floats, scores.times)[row] == piece.times[0]:
                parts.append(Detection(self._spread(scores, row, piece)))
                row += 1
        return joined(parts)

    def _unjudged(self, piece: Piece) -> Detection:
        scores = self._blank(piece)
        if piece.kind is not Kind.OVERDUE:
            reports = self._end_overdue(piece)
            if piece.kind is Kind.BROKEN:
                self._watch(piece, reports)
            return Detection(scores, reports)
        spec = self._spec
        scores.score[:] = np.maximum(_JUST_OVER, (piece.times - piece.start) / spec.overdue)
        scores.anomaly[:], scores.top_signal[:] = True, DURATION
        if self._overdue:
            return Detection(scores)
        state = "no signal changes"
        if spec.marker:
            value = piece.values[0, spec.names.index(spec.marker)]
            state = f"{spec.marker} is still {'the same' if is_code(value) else f'{value:.15g}'}"
        self._overdue = self._reporter.opened(
            "process",
            piece.start + spec.overdue,
            "overdue",
            peak_score=_JUST_OVER,
            summary=f"a cycle has not ended after {format_duration(spec.overdue)}, where "
            f"{format_duration(spec.usual)} is usual: {state}",
            signals=(Evidence(DURATION, spec.overdue / SECOND, spec.usual / SECOND, 1.0),),
        )
        return Detection(scores, self._merged(_OVERDUE, [self._overdue]))

    def _end_overdue(self, piece: Piece) -> list[Incident]:
        incident, self._overdue = self._overdue, None
        return self._merged(_OVERDUE, [closed(incident, piece.times.item(0))] if incident else [])

    def _watch(self, piece: Piece, reports: list[Incident]) -> None:
        """One hole costs two pieces, which is no news. More on end leave the asset unwatched."""
        signals = self._spec.signals
        self._broken = 0 if piece.aligned else self._broken + 1
        causes = {_HOLES: np.full((1, len(signals)), self._broken > 2)}
        if piece.aligned:
            causes["stuck"] = self._cycles.stuck(piece)[None]
            if self._spec.cut == "row":
                causes["missing"] = np.isnan(piece.curves[None, :, 0])
        self._cycle_trouble.watch(piece.times[:1], dict(causes), reports)

    def _blank(self, piece: Piece) -> Scores:
        rows, observed, expected = len(piece.times), None, None
        if self._explain:
            observed = self._observed(piece)
            expected = np.full(observed.shape, np.nan)
        anomaly = np.full(rows, self._judge.is_in_alarm)
        classes, top_signal, regime = np.full((3, rows), "", object)
        score = np.full(rows, np.nan)
        return Scores(piece.times, score, anomaly, classes, top_signal, regime, observed, expected)

    def _spread(self, judged: Scores, row: int, piece: Piece) -> Scores:
        """A cycle's score, for each of its readings."""
        spec, scores = self._spec, self._blank(piece)
        for name in ("score", "anomaly", "classes", "top_signal", "regime"):
            getattr(scores, name)[:] = getattr(judged, name)[row]
        if judged.expected is None or scores.observed is None or not piece.aligned:
            return scores
        wanted = dict(zip(self._judged, judged.expected[row], strict=True))
        features = np.array([wanted.get(name, np.nan) for name in spec.features])
        levels, singles = features[: 2 * len(spec.signals) : 2], features[2 * len(spec.signals) :]
        rows = levels[None]
        if spec.cut != "row":
            template = self._cycles.shapes.match(piece.curves).template
            shape = np.array(template.mean)
            shifts = levels[:, None] - median_at(shape, flat_points(shape))
            rows = (shape + shifts * template.follows).T[piece.aligned.points[: len(piece.times)]]
        expected = np.column_stack([rows, np.tile(singles, (len(rows), 1))])
        return replace(scores, expected=expected)

    def _observed(self, piece: Piece) -> Floats:
        """In the order of what the schema shows. A cycle in one row is shown by its levels."""
        spec, singles = self._spec, np.full(len(self._spec.singles), np.nan)
        if piece.aligned:
            singles = self._cycles.singles(piece)
        if spec.cut == "row":
            return np.append(self._cycles.shapes.match(piece.curves).levels, singles)[None]
        signals = piece.values[:, [spec.names.index(name) for name in spec.signals]]
        return np.column_stack([signals, np.tile(singles, (len(signals), 1))])
