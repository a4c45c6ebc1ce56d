"""Having the signals family judge rows of features, and retelling its incidents as of blocks."""

from collections.abc import Callable, Set
from typing import Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.families.detector import Detection, Detector, Scores, join_scores
from wheeltap_edge.families.signals.naming import with_name_in_summary
from wheeltap_edge.readings import Floats, Samples
from wheeltap_edge.rounding import significant
from wheeltap_proto.incident import Incident

_CALM_ROWS = 64  # are judged at once; if an incident opens among them, again one by one
_MAX_RENAMINGS = 4


class Explainer(Protocol):
    """A block is one vector: its features, and then whatever else its explanation needs."""

    @property
    def columns(self) -> dict[str, int]:
        """The place of each feature in a block."""

    def without(self, block: Floats, others: Set[str], own: Set[str]) -> Floats:
        """What is left to name an incident by, while others blame those features."""

    def classify(self, mean: Floats) -> str | None:
        """The fault that an incident's mean block shows."""

    def explain(self, report: Incident, worst: Floats, mean: Floats) -> Incident: ...


class Case(Struct):
    """An open process incident."""

    report: Incident  # as the family last gave it
    worst: bytes  # the block that shows it best
    total: bytes  # of its blocks that scored over the threshold,
    counts: bytes  # and how many of them held each value
    fault: str | None = None
    renamings: int = 0  # each was a revision that the family knows nothing of
    is_over_threshold: bool = True  # its latest score; a block may come between two scores

    @property
    def blamed(self) -> set[str]:
        return {evidence.name for evidence in self.report.signals}

    @property
    def mean(self) -> Floats:
        counts = np.frombuffer(self.counts)
        return np.frombuffer(self.total) / np.where(counts, counts, np.nan)


class JudgeState(Struct):
    detector: bytes
    columns: dict[str, int]
    cases: dict[str, Case]


class Judge:
    def __init__(
        self,
        detector: Detector,
        explainer: Explainer,
        observe: Callable[[Floats], None] = lambda _: None,
    ) -> None:
        """`observe` is given the latest open incident's mean block whenever that changes."""
        self.detector, self._explainer, self._observe = detector, explainer, observe
        self._cases: dict[str, Case] = {}  # by id, the oldest first

    @property
    def is_in_alarm(self) -> bool:
        return bool(self._cases)

    def feed(self, features: Samples, blocks: Floats) -> Detection:
        """`blocks` has a row for each row of features."""
        parts, start, calm_from = [], 0, 0
        while start < len(features):
            rows = slice(start, start + _CALM_ROWS)
            may_skim = not self._cases and calm_from <= start < len(features) - 1
            if may_skim and (calm := self._if_calm(features.take(rows))):
                parts.append(calm)
                start = rows.stop
                continue
            calm_from = rows.stop if may_skim else calm_from
            detection = self.detector.feed(features.take(slice(start, start + 1)))
            parts.append(self._retold(detection, blocks[start]))
            start += 1
        return joined(parts)

    def finish(self, block: Floats) -> Detection:
        """`block` is the latest, or NaN."""
        return self._retold(self.detector.finish(), block)

    def snapshot(self) -> JudgeState:
        return JudgeState(self.detector.snapshot(), self._explainer.columns, self._cases)

    def restore(self, saved: JudgeState) -> None:
        if saved.columns != self._explainer.columns:
            raise ValueError("its blocks had other features")
        self.detector.restore(saved.detector)
        self._cases = saved.cases

    def _if_calm(self, features: Samples) -> Detection | None:
        """A report does not say which row brought it, so rows that bring one are taken back."""
        before = self.detector.snapshot()
        detection = self.detector.feed(features)
        if all(report.kind == "data" for report in detection.incidents):
            return detection
        self.detector.restore(before)
        return None

    def _retold(self, detection: Detection, block: Floats) -> Detection:
        scores, cases, reports = detection.scores, self._cases, list[Incident]()
        for case in cases.values() if scores else ():
            case.is_over_threshold = bool(scores and (scores.score > 1).any())
        noted = set[str]()
        for report in detection.incidents:
            if report.kind == "data":
                reports.append(report)
                continue
            nothing = np.zeros_like(block).tobytes()
            case = cases.setdefault(report.id, Case(report, block.tobytes(), nothing, nothing))
            case.report = report
            if case.is_over_threshold and report.id not in noted:
                self._note(case, block)
                noted.add(report.id)
            reports.append(self._told(case))
            if report.state == "closed":
                del cases[report.id]
        for id_, case in cases.items():
            if case.is_over_threshold and id_ not in noted and self._note(case, block):
                case.renamings += 1
                reports.append(self._told(case))
            if scores and case.fault and not case.report.earlier_case:
                scores.classes[scores.anomaly] = case.fault
        return Detection(scores, reports, detection.skipped)

    def _note(self, case: Case, block: Floats) -> bool:
        """Say whether the fault has a new name."""
        for evidence in case.report.signals[:1]:
            column, expected = self._explainer.columns.get(evidence.name), evidence.expected
            if column is not None and isinstance(expected, float):
                was, now = (abs(b[column] - expected) for b in (np.frombuffer(case.worst), block))
                case.worst = block.tobytes() if now > np.nan_to_num(was) else case.worst
        others = {name for each in self._cases.values() for name in each.blamed}
        block = self._explainer.without(block, others, case.blamed)
        is_known = np.isfinite(block)
        total = np.frombuffer(case.total) + np.where(is_known, block, 0)
        counts = np.frombuffer(case.counts) + is_known
        case.total, case.counts = total.tobytes(), counts.tobytes()
        if case is [*self._cases.values()][-1]:
            self._observe(case.mean)
        fault = self._explainer.classify(case.mean)
        is_news = fault != case.fault and case.renamings < _MAX_RENAMINGS
        case.fault = fault if is_news else case.fault
        return is_news

    def _told(self, case: Case) -> Incident:
        """A taught name is the class, and what the blocks show by themselves is still said."""
        report, taught = case.report, case.report.earlier_case and case.report.class_
        class_ = case.fault or report.class_
        report = replace(report, revision=report.revision + case.renamings, class_=class_)
        told = self._explainer.explain(report, np.frombuffer(case.worst), case.mean)
        return with_name_in_summary(replace(told, class_=taught)) if taught else told


def joined(parts: list[Detection]) -> Detection:
    scores: list[Scores] = [part.scores for part in parts if part.scores]
    whole = Detection(join_scores(scores) if scores else None)
    for part in parts:
        whole.incidents += part.incidents
        whole.skipped += part.skipped
    return whole


def brief(values: Floats) -> tuple[float | None, ...]:
    """For a chart, which travels with its incident."""
    return tuple(significant(v, 5) if np.isfinite(v) else None for v in values.tolist())
