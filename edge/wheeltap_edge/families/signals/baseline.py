"""One machine's offsets from the like machines that share its model, learned while it is watched.

They move the scorer's origin, so that all that is reported stays in the machine's own readings.
"""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.families.signals.features import Gaps, Inputs
from wheeltap_edge.families.signals.offsets import INDEPENDENT_ROWS, SAMPLE_ROWS, LikeMachines
from wheeltap_edge.families.signals.scorer import Scorer, Stretch
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Floats, Machine

WIDEST = 2.0  # times its limits, while a machine's offsets rest on its first few rows

_GROWTH = 0.25  # of the rows so far, before the offsets are fitted again
_PAUSE = 16  # rows at least, before a baseline looks whether an incident is over


class BaselineState(Struct):
    """Rows are kept as readings, so that any later model can work out its own offsets."""

    names: tuple[str, ...]
    spread: tuple[float, ...]  # it tells which machines the offsets are from
    offsets: tuple[float, ...]  # not bounded; NaN for a signal that has had no value
    rows: int = 0  # of the first baseline so far
    is_over: bool = False
    sample: bytes = b""
    due: int = 1  # rows until the next fit,
    waiting: bytes = b""  # and a sample of those since the last
    is_paused: bool = False  # those began in an incident


class Baseline:
    """It does nothing for a model that was not trained on like machines."""

    def __init__(self, scorer: Scorer, asset: str) -> None:
        self._scorer, self._spec = scorer, scorer.spec
        self._is_given = False
        self.state: BaselineState | None = None
        self.offsets: dict[str, float] = {}  # in use, by signal
        if like := self._spec.machines:
            self.state = BaselineState(self._spec.names, like.spread, (0.0,) * len(like.spread))
            self._shift = np.zeros(len(like.spread) + 1, np.float32)
            self.meet(Machine(asset))

    @property
    def problems(self) -> list[str]:
        like, state = self._spec.machines, None if self._is_given else self.state
        if not (like and state and state.is_over and (odd := self._beyond(like, state.offsets))):
            return []
        return [
            f"it reads {some_names(odd)} unlike any machine that the model knows, so that was not "
            "learned as its offset: check the machine, or teach the model that this is normal"
        ]

    def meet(self, machine: Machine) -> None:
        """One that the model knows needs no baseline, nor does one whose rows bring offsets."""
        like = self._spec.machines
        if like and not self._is_given and (machine.name in like.known or machine.offsets):
            self._is_given = True
            self._use(np.array(like.of(machine, self._spec.names)))

    def follow(
        self, inputs: Inputs, gaps: Gaps, is_alarming: Callable[[], bool]
    ) -> Iterator[Stretch]:
        """As the scorer does. Offsets change at fixed counts of rows, whatever the batches."""
        like, state, start = self._spec.machines, self.state, 0
        if not (like and state):
            yield from self._scorer.follow(inputs, gaps)
            return
        if self._is_learning(like, state):
            filled = np.flatnonzero(np.isfinite(inputs[:, :-1]).any(1))
            while len(filled) and self._is_learning(like, state):
                step, filled = filled[: state.due], filled[state.due :]
                self._note(like, state, inputs[step, :-1])
                if not state.due:  # before its last row is judged, which may be the very first
                    yield from self._judged(like, state, inputs, gaps, slice(start, step[-1]))
                    start = step[-1]
                    self._end_step(like, state, is_alarming())
        yield from self._judged(like, state, inputs, gaps, slice(start, len(inputs)))

    def restore(self, saved: BaselineState | None) -> None:
        """Under a model of other machines, the offsets are fitted anew to the same rows."""
        like, names = self._spec.machines, self._spec.names
        if saved is None or not saved.rows:
            return
        self.state = state = saved  # kept even if unused, as the last model may come back
        if not like or self._is_given:
            return
        if (saved.names, saved.spread) != (names, like.spread):
            columns = dict(zip(saved.names, _table(saved.sample, saved.names).T, strict=True))
            nothing = np.full_like(columns[saved.names[0]], np.nan)
            state.sample = np.column_stack([columns.get(name, nothing) for name in names]).tobytes()
            state.names, state.spread, state.waiting = names, like.spread, b""
            state.is_over |= state.rows >= like.baseline
            state.offsets = self._fitted(like, state, state.sample)
        self._use_learned(like, state)

    def _is_learning(self, like: LikeMachines, state: BaselineState) -> bool:
        """After the first baseline, others follow while a signal is unseen or out of bounds."""
        if self._is_given:
            return False
        pairs = zip(state.offsets, like.bound, strict=True)
        return not (state.is_over and all(abs(offset) <= bound for offset, bound in pairs))

    def _note(self, like: LikeMachines, state: BaselineState, rows: Inputs) -> None:
        stride = -(-like.baseline // SAMPLE_ROWS)
        state.due -= len(rows)
        sampled = rows[(state.due + np.arange(len(rows))[::-1]) % stride == 0]
        readings = np.where(np.isfinite(sampled), sampled, np.nan) + np.array(self._spec.origin)
        state.waiting += readings.tobytes()

    def _end_step(self, like: LikeMachines, state: BaselineState, is_alarming: bool) -> None:
        rows, state.waiting = state.waiting, b""
        was_odd = self._beyond(like, state.offsets)
        if state.is_over:
            offsets = self._fitted(like, state, rows)
            if was_odd and not self._beyond(like, offsets):  # it has been repaired
                state.offsets, state.sample = offsets, rows
            state.offsets = tuple(
                np.where(np.isnan(state.offsets), offsets, state.offsets).tolist()
            )
        elif (is_alarming or state.is_paused) and not was_odd:  # a fault must not be learned
            state.due, state.is_paused = max(_PAUSE, _step(state.rows, like)), is_alarming
            return
        else:
            state.rows += _step(state.rows, like)
            state.is_over = state.rows >= like.baseline
            state.sample += rows
            state.offsets = self._fitted(like, state, state.sample)
        state.due = like.baseline if state.is_over else _step(state.rows, like)
        self._use_learned(like, state)

    def _fitted(self, like: LikeMachines, state: BaselineState, sample: bytes) -> tuple[float, ...]:
        rows = _table(sample, state.names) - self._spec.origin
        worth = max(1, INDEPENDENT_ROWS * _progress(like, state))
        return tuple(like.offsets_of(rows, worth).tolist())

    def _beyond(self, like: LikeMachines, offsets: tuple[float, ...]) -> list[str]:
        signals = zip(self._spec.names, offsets, like.bound, strict=True)
        return [name for name, offset, bound in signals if abs(offset) > bound]

    def _use_learned(self, like: LikeMachines, state: BaselineState) -> None:
        self._use(np.nan_to_num(state.offsets).clip(np.negative(like.bound), like.bound))

    def _use(self, offsets: Floats) -> None:
        """The scorer's past moves with the origin, so a new offset is no sudden change."""
        self._shift[:-1] = offsets
        shifts = zip(self._spec.names, self._shift[:-1].tolist(), strict=True)
        self.offsets = {name: offset for name, offset in shifts if offset}
        past, origin = self._scorer.snapshot(), np.add(self._spec.origin, self._shift[:-1])
        self._scorer.spec = replace(self._spec, origin=tuple(origin.tolist()))
        self._scorer.restore(past)

    def _judged(
        self, like: LikeMachines, state: BaselineState, inputs: Inputs, gaps: Gaps, rows: slice
    ) -> Iterator[Stretch]:
        """Limits narrow as the offsets' standard error does."""
        start, stop = int(rows.start), int(rows.stop)
        progress = 1 if self._is_given else _progress(like, state)
        widening = max(progress, WIDEST**-2) ** -0.5
        inside = {row - start: lost for row, lost in gaps.items() if start <= row < stop}
        for stretch in self._scorer.follow(inputs[rows] - self._shift, inside):
            at = slice(start + stretch.rows.start, start + stretch.rows.stop)
            yield stretch._replace(
                rows=at, raw_score=stretch.raw_score / widening, widening=widening
            )


def _progress(like: LikeMachines, state: BaselineState) -> float:
    return 1 if state.is_over else state.rows / like.baseline


def _step(rows: int, like: LikeMachines) -> int:
    return max(1, min(int(_GROWTH * rows), like.baseline - rows))


def _table(content: bytes, names: tuple[str, ...]) -> Floats:
    return np.frombuffer(content).reshape(-1, len(names))
