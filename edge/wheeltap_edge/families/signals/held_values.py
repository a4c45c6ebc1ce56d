"""Where only changes are sent, a signal may repeat its value as it never did in training.

Each repeat carries the same error, which may be as large as the sender's deadband. Averages would
take that for a lasting shift, and the repeats for a loss of noise. So the limits widen by the
deadband: those of that signal, and those of the relations, which all read it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wheeltap_edge.families.signals.features import Inputs, Mask
from wheeltap_edge.families.signals.flat_signals import flat_runs
from wheeltap_edge.families.signals.outputs import RELATION, SPREAD, Outputs
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import some_names

Numbers = NDArray[np.float32]

_NEVER = 1 << 40
_RESTLESS_REPEATS = 3  # on end, which chance hardly gives such a signal
_OF_STUCK = 3  # for others, one part in this many of a stuck run is longer than any in training
_WIDEST = 4  # times a row's own limit, so that a fault that comes and goes cannot hide itself


class HeldValues:
    def __init__(self, spec: SignalSpec) -> None:
        self._spec, self._memory = spec, spec.memory
        self._too_long = np.array([rows // _OF_STUCK or _NEVER for rows in spec.stuck_after])
        self._too_long[list(spec.restless)] = _RESTLESS_REPEATS
        sizes = [spec.sensitivity.get(name, (np.nan, np.nan)) for name in spec.names]
        self._step, self._shift = np.array(sizes, np.float32).T
        self._latest = np.zeros(len(spec.names), bool)
        self.is_on = False  # whether only changes are sent

    @property
    def problems(self) -> list[str]:
        if not (names := [self._spec.names[at] for at in np.flatnonzero(self._latest)]):
            return []
        return [
            f"values of {some_names(names)} hold for longer than they did in training, so a small "
            "fault may not show: narrow the sender's deadband, or train on what it sends"
        ]

    def follow(self, window: Inputs) -> bool:
        """Take the stream's next rows, and say whether any has a held signal."""
        held = self._held(window)
        self._latest[:] = False if held is None else held[-1]
        return held is not None

    @np.errstate(over="ignore", invalid="ignore")
    def allow_for(self, window: Inputs, outputs: Outputs[Numbers]) -> Outputs[Numbers]:
        """In a row that has held signals, the score is the largest residual under the wider limits.

        Until a signal's deadband has shown, only single rows count, and no averages.
        """
        if (held := self._held(window)) is None:
            return outputs
        deadband, shape = self._deadband(window, held), (len(held), -1, held.shape[1])
        alone, lasting = np.abs(outputs.normalised).reshape(shape), outputs.by_column.reshape(shape)
        kinds = alone.shape[1]
        alone /= _by_column(np.minimum(1 + np.nan_to_num(deadband / self._step), _WIDEST), kinds)
        lasting = lasting / _by_column(np.where(held, 1 + deadband / self._shift, 1), kinds)
        lasting[:, SPREAD : SPREAD + 1] *= ~held[:, None]
        by_column, has_held = np.fmax(alone, lasting).reshape(len(held), -1), held.any(1)
        raw_score = by_column.max(1) / self._spec.threshold
        return outputs._replace(
            raw_score=np.where(has_held, raw_score, outputs.raw_score),
            top_column=np.where(has_held, by_column.argmax(1), outputs.top_column),
            by_column=by_column,
        )

    def _held(self, window: Inputs) -> Mask | None:
        """(rows, signals): whether the memory before each row holds too long a run of repeats."""
        if not self.is_on:
            return None
        same = window[1:, :-1] == window[:-1, :-1]
        if not (suspects := np.flatnonzero(same.sum(0) >= self._too_long)).size:
            return None
        rows, too_long = np.arange(1, len(window))[:, None], self._too_long[suspects]
        runs = flat_runs(same[:, suspects], np.zeros(len(suspects), np.int64))
        began = np.maximum.accumulate(np.where(runs >= too_long, rows - too_long, -1))
        held = np.zeros((len(window) - self._memory, same.shape[1]), bool)
        held[:, suspects] = (began >= rows - self._memory)[self._memory - 1 :]
        return held if held.any() else None

    def _deadband(self, window: Inputs, held: Mask) -> Numbers:
        """A held signal's smallest step in the memory. NaN under two, as one may be a fault's."""
        steps = np.abs(np.diff(window[:, :-1], axis=0))
        is_step = steps > 0
        smallest = sliding_window_view(np.where(is_step, steps, np.inf), self._memory, 0).min(-1)
        total = np.pad(is_step.cumsum(0), ((1, 0), (0, 0)))
        has_shown = total[self._memory :] - total[: -self._memory] > 1
        return np.where(held, np.where(has_shown, smallest, np.nan), 0)


def _by_column(widening: Numbers, kinds: int) -> Numbers:
    """From (rows, signals) to (rows, residuals, signals)."""
    columns = np.repeat(widening[:, None], kinds, 1)
    columns[:, RELATION] = widening.max(1, keepdims=True)
    return columns
