"""What an open incident says: which signals are to blame now, and the worst that each has read."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.families.signals.explanation import blame, is_explained
from wheeltap_edge.families.signals.features import Inputs
from wheeltap_edge.families.signals.scorer import Scorer
from wheeltap_edge.rounding import plain
from wheeltap_proto.incident import Evidence
from wheeltap_proto.times import format_duration

_MOST_REPAIRED = 5
_FULL_REVIEW_EVERY = 4  # only blaming anew shows a repair, and it costs ten times a plain review


class DiagnosisState(Struct):
    blamed: tuple[Evidence, ...] = ()  # each at its worst
    repaired: tuple[Evidence, ...] = ()  # blamed earlier, the latest first
    reviews: int = 0  # before the first, the blame is only a guess
    changes: int = 0  # of the signals that are blamed
    height: float = 0.0  # the highest raw score since the last of them,
    at_height: tuple[Evidence, ...] = ()  # and the blame in that row, until a review takes it up
    proposed: tuple[str, ...] = ()  # other blame, which waits for the next review to agree


class Diagnosis:
    def __init__(self, scorer: Scorer, state: DiagnosisState) -> None:
        self._scorer, self._state = scorer, state
        self._highest: tuple[Inputs, int] | None = None  # blaming it waits, as a higher may come

    @property
    def state(self) -> DiagnosisState:
        if self._highest:
            self._state.at_height, self._highest = blame(self._scorer, *self._highest), None
        return self._state

    @property
    def height(self) -> float:
        return self._state.height

    def note_height(self, window: Inputs, expert: int, raw_score: float) -> None:
        self._state.height, self._highest = raw_score, (window, expert)

    def take_up_height(self) -> None:
        state = self.state
        if state.at_height:
            self._take(state.at_height)
            state.at_height = ()

    def review(self, window: Inputs, expert: int, raw_score: float) -> None:
        """A fault that is milder than the worst, or a repair, must show at two reviews."""
        self.take_up_height()
        state, blamed = self._state, _names(self._state.blamed)
        state.reviews += 1
        is_due = state.proposed or (len(blamed) > 1 and state.reviews % _FULL_REVIEW_EVERY == 1)
        if is_due or not is_explained(self._scorer, window, expert, blamed):
            evidence = blame(self._scorer, window, expert)
            if (names := _names(evidence)) == state.proposed:
                self._take(evidence)
                state.height = raw_score
            state.proposed = () if names == _names(state.blamed) else names

    def details(self, *, is_over: bool = False) -> dict[str, Any]:
        """Only a closed incident lists the repaired signals beside the others."""
        blamed, repaired = self._state.blamed, self._state.repaired
        sentences = [self._sentence(each, "is", "rises") for each in blamed]
        sentences += [f"earlier, {self._sentence(each, 'was', 'rose')}" for each in repaired]
        return {"signals": blamed + repaired * is_over, "summary": "; ".join(sentences)}

    def _take(self, evidence: tuple[Evidence, ...]) -> None:
        state, names = self._state, _names(evidence)
        known = {each.name: each for each in (*state.blamed, *state.repaired)}
        if state.reviews:
            state.changes += names != _names(state.blamed)
            gone = [replace(each, share=None) for each in known.values() if each.name not in names]
            state.repaired = tuple(gone[:_MOST_REPAIRED])
        state.blamed = tuple(
            replace(_worse(each, known.get(each.name, each)), share=each.share) for each in evidence
        )

    def _sentence(self, evidence: Evidence, is_: str, rises: str) -> str:
        spec = self._scorer.spec
        values = float(evidence.observed or 0), float(evidence.expected or 0)
        observed, expected = (plain(each, self._scorer.units.get(evidence.name)) for each in values)
        state = f"{is_} {observed}"
        if evidence.aspect == "noise":
            how = "noisier" if values[0] > values[1] else "smoother"
            state = f"{is_} {how} than usual, with steps of {observed} from row to row"
        elif evidence.name in (spec.names[column] for column in spec.counters):
            state = f"{rises} by {observed} in {format_duration(spec.grid.period)}"
        return f"{evidence.name} {state}, expected {expected}"


def _names(evidence: tuple[Evidence, ...]) -> tuple[str, ...]:
    return tuple(sorted(each.name for each in evidence))


def _worse(now: Evidence, before: Evidence) -> Evidence:
    """Noise and values cannot be compared, so between those the later stands."""
    return max(now, before, key=_distance) if now.aspect == before.aspect else now


def _distance(evidence: Evidence) -> float:
    return abs(float(evidence.observed or 0) - float(evidence.expected or 0))
