"""Naming an open incident after a fault that the model was taught, or else `unknown`.

The namer's graph gives each example's probability for one window of normalised residuals. An
incident's evidence is a weighted mean of those, over windows that are taken ever less often.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.families.graph import Graph
from wheeltap_edge.families.signals.features import Inputs, absent
from wheeltap_edge.families.signals.scorer import Scorer
from wheeltap_edge.readings import Floats
from wheeltap_proto.incident import Incident
from wheeltap_proto.model import Model
from wheeltap_proto.naming import Naming
from wheeltap_proto.traffic import UNKNOWN

_TO_GIVE, _TO_KEEP = 0.5, 0.4  # a name's probability; the gap keeps it from flickering
_FEWEST_ROWS = 16  # of evidence for a name; in fewer, noise or a swing can pass for a step
_ESTABLISHED = 128, 0.9  # rows of evidence, and the probability that they give
_SUREST = 0.99  # a few examples cannot rule out another fault that looks the same
_SHORTEST_STRIDE, _LONGEST_STRIDE = 2, 16  # alarming rows from one window to the next
_STRIDE_GROWTH = 16  # rows for each row that is added to it
_YOUTH = 256  # rows in which a window's weight grows, as the first show only part of the fault
_FADING = 1024  # rows, so that a long incident can turn into another fault


class NamerState(Struct):
    lessons: tuple[str, ...] = ()  # of the examples that the evidence is about
    evidence: tuple[float, ...] = ()
    rows: int = 0  # that it stands for
    wait: int = 0  # rows until the next window
    fault: str = UNKNOWN
    ruled_out: tuple[bool, ...] = ()  # of each example


def calibrated(naming: Naming, evidence: Floats, rows: int) -> Floats:
    """From the mean probability of each example, on the last axis, to that of each name.

    Windows that agree are surer together than each alone, so temperature scaling sharpens them.
    Few rows leave doubt, however well they agree: Laplace's rule of succession says how much.
    """
    of_fault = [[each.fault == fault for fault in naming.faults] for each in naming.examples]
    known = evidence @ np.array(of_fault)
    unknown = (1 - known.sum(-1, keepdims=True)).clip(0)
    power = 1 + (naming.sharpness - 1) * min(1, rows / naming.window)
    shares: Floats = known**power / ((known**power).sum(-1, keepdims=True) + unknown**power)
    return shares.clip(max=min(_SUREST, (rows + 1) / (rows + 2)))


def with_name_in_summary(incident: Incident) -> Incident:
    if not incident.earlier_case:
        return incident
    name = f"looks like {incident.class_} ({incident.probability:.0%}): "
    return replace(incident, summary=name + incident.summary.replace(name, ""))


class Namer:
    """For a model that knows no names, it leaves everything as it is."""

    def __init__(self, model: Model, scorer: Scorer) -> None:
        self._scorer, self._naming = scorer, model.manifest.naming
        self._graph = Graph(model.namer) if self._naming else None
        self._lessons = tuple(each.lesson for each in self._naming.examples) if self._naming else ()
        self.state = NamerState(self._lessons)

    @property
    def class_(self) -> str:
        """Of the open incident's latest row."""
        return self.state.fault if self._naming else ""

    def restore(self, saved: NamerState) -> None:
        """With other examples, an open incident is judged afresh."""
        self.state = saved if saved.lessons == self._lessons else NamerState(self._lessons)

    def begin(self, window: Inputs, expert: int, pause: float) -> None:
        """An incident opens at the window's last row, so many rows after a like one has closed.

        If a window spans the pause, the fault has only had a lull, and its evidence still holds.
        """
        if self._naming:
            if not 0 <= pause < self._naming.window:
                self.state = NamerState(self._lessons)
            self.follow(window, expert)

    def follow(self, window: Inputs, expert: int) -> bool:
        """Take one more alarming row, and say whether the incident's name has changed."""
        state, naming = self.state, self._naming
        state.wait -= 1
        if state.wait > 0 or not (naming and self._graph):
            return False
        # However the rows were batched, the graph is given the same past for the window.
        before = absent(naming.window - 1, len(self._scorer.spec.names))
        residuals = self._scorer.judge(np.concatenate([before, window]), expert).normalised
        [[seen]] = self._graph.run(residuals[None])
        state.wait = min(_SHORTEST_STRIDE + state.rows // _STRIDE_GROWTH, _LONGEST_STRIDE)
        if self._is_established(naming) and seen.sum() < _TO_GIVE:
            return False  # what a fault leads to, such as a trip, varies more than how it begins
        state.rows += state.wait
        evidence = np.array(state.evidence or seen)
        weighed_rows = max((state.rows + state.wait) / 2, state.rows - _YOUTH / 2)
        evidence += (seen - evidence) * state.wait / min(weighed_rows, _FADING)
        state.evidence = tuple(evidence.tolist())
        chances, fault = self._chances(naming), state.fault
        if chances[best := max(chances, key=chances.__getitem__)] > _TO_GIVE:
            state.fault = best
        elif chances.get(fault, 0) < _TO_KEEP:
            state.fault = UNKNOWN
        return state.fault != fault

    def named(self, incident: Incident) -> Incident:
        state, naming = self.state, self._naming
        if not naming:
            return incident
        if state.fault == UNKNOWN or not (probability := self._chances(naming)[state.fault]):
            return replace(incident, class_=UNKNOWN)
        weighed = zip(naming.examples, self._evidence(naming), strict=True)
        nearest, _ = max((e for e in weighed if e[0].fault == state.fault), key=lambda e: e[1])
        probability = round(probability, 2)
        return with_name_in_summary(
            replace(
                incident, class_=state.fault, probability=probability, earlier_case=nearest.case
            )
        )

    def _is_established(self, naming: Naming) -> bool:
        """Then only another name can take its place."""
        rows, probability = _ESTABLISHED
        return (
            self.state.rows >= rows
            and self._chances(naming).get(self.state.fault, 0) >= probability
        )

    def _evidence(self, naming: Naming) -> Floats:
        """None counts for an example until there is enough: half of it, if it is a brief one."""
        state = self.state
        is_early = [state.rows < min(_FEWEST_ROWS, each.rows / 2) for each in naming.examples]
        return np.where(np.logical_or(is_early, state.ruled_out or False), 0, state.evidence)

    def _chances(self, naming: Naming) -> dict[str, float]:
        chances = calibrated(naming, self._evidence(naming), self.state.rows)
        return dict(zip(naming.faults, chances.tolist(), strict=True))
