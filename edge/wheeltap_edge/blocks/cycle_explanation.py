"""Which signal was wrong in which phase of a cycle, and the chart that shows it."""

from collections.abc import Set

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from wheeltap_edge.blocks.cycle_spec import DURATION, CycleSpec
from wheeltap_edge.blocks.judge import brief
from wheeltap_edge.blocks.shapes import Match, Shapes, smoothed
from wheeltap_edge.families.signals.operating_limits import past_its_limit
from wheeltap_edge.families.signals.urgency import outlook
from wheeltap_edge.readings import Floats
from wheeltap_edge.rounding import plain, told_apart
from wheeltap_proto.incident import Evidence, Incident, Overlay

Span = tuple[float, float]  # in percent of the cycle

_AS_FAR = 0.6  # of the error at the worst point; those next to it that reach this are of its phase


class CycleExplainer:
    """A block is a cycle's features, and then its curves."""

    def __init__(self, spec: CycleSpec, units: dict[str, str]) -> None:
        self._spec, self._shapes = spec, Shapes(spec.templates, spec.sides)
        self._units = units | {DURATION: "samples" if spec.cut == "row" else "s"}
        self.columns = {name: column for column, name in enumerate(spec.features)}

    def without(self, block: Floats, others: Set[str], own: Set[str]) -> Floats:
        return block

    def classify(self, mean: Floats) -> None:
        return None

    def explain(self, report: Incident, worst: Floats, mean: Floats) -> Incident:
        """Each signal is named once, for the feature that is most to blame."""
        spec = self._spec
        curves = worst[len(self.columns) :].reshape(len(spec.signals), -1)
        match = self._shapes.match(curves)
        signals, sentences, charts = dict[str, Evidence](), [], []
        for evidence in report.signals:
            at, is_band = divmod(self.columns[evidence.name], 2)
            name, where = spec.signals[at] if at < len(curves) else evidence.name, ""
            if known := signals.get(name):
                share = round((known.share or 0) + (evidence.share or 0), 3)
                signals[name] = replace(known, share=share or None)
                continue
            if at < len(curves):
                span, where = None, " through most of the cycle"
                if is_band and np.abs(match.deviations[at]).max() > 0:
                    evidence, span = _in_its_phase(evidence, curves[at], match, at)
                    where = f" at {span[0]:.0f}-{span[1]:.0f}% of the cycle"
                charts.append(self._chart(curves, match, at, span))
            signals[name] = replace(evidence, name=name)
            if evidence.limit is UNSET:
                sentences.append(self._sentence(signals[name], where))
        limited = (each for each in report.signals if each.limit is not UNSET)
        sentences += [past_its_limit(each, self._units) for each in limited]
        sentences.append(outlook(report, self._units))
        return replace(
            report,
            signals=tuple(signals.values()),
            summary="; ".join(filter(None, sentences)) or report.summary,
            overlay=charts[0] if charts else self._chart(curves, match, 0, None),
        )

    def _sentence(self, evidence: Evidence, where: str) -> str:
        subject = f"{evidence.name} is"
        if evidence.share is None:
            subject = f"earlier, {evidence.name} was"
        values = float(evidence.observed or 0), float(evidence.expected or 0)
        observed, expected = (plain(each, self._units.get(evidence.name)) for each in values)
        if evidence.aspect == "noise":
            how = "less steady" if values[0] > values[1] else "steadier"
            observed, where = f"{how} than usual, with steps of {observed}", " from cycle to cycle"
        return f"{subject} {observed}{where}, expected {expected}"

    def _chart(self, curves: Floats, match: Match, at: int, span: Span | None) -> Overlay:
        name, half = self._spec.signals[at], 50 / self._spec.points
        return Overlay(
            name=name,
            unit=self._units.get(name),
            axis="% of the cycle",
            first=half,
            last=100 - half,
            observed=brief(curves[at]),
            low=brief(np.array(match.template.low[at])),
            high=brief(np.array(match.template.high[at])),
            span=span,
        )


def _in_its_phase(
    evidence: Evidence, curve: Floats, match: Match, at: int
) -> tuple[Evidence, Span]:
    """With the signal's own values where it strayed furthest, in place of the feature's."""
    worst = int(np.abs(match.deviations[at]).argmax())
    # In the signal's units. In spreads, a dent would shrink to where the band is narrowest.
    errors = match.deviations[at] * match.template.spread[at]
    is_calm = errors * errors[worst] < _AS_FAR * errors[worst] ** 2
    calm = np.flatnonzero(np.pad(is_calm, 1, constant_values=True)) - 1
    first, stop = int(calm[calm < worst].max()) + 1, int(calm[calm > worst].min())
    both = smoothed(np.array([curve, match.template.mean[at]]))[:, worst]
    observed, expected = told_apart(both.item(0), both.item(1))
    span = round(100 * first / len(curve), 1), round(100 * stop / len(curve), 1)
    return replace(evidence, observed=observed, expected=expected, aspect=UNSET), span
