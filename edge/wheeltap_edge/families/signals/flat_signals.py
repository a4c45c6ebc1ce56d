"""Signals that keep their value for longer than they ever did in training."""

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Floats

Runs = NDArray[np.int64]

_NEVER = np.iinfo(np.int64).max


def flat_runs(same: Mask, before: Runs) -> Runs:
    """For each value, how many rows on end before it had the same."""
    rows = np.arange(len(same))[:, None]
    runs: Runs = rows - np.maximum.accumulate(np.where(same, -1 - before, rows))
    return runs


class FlatSignals:
    def __init__(self, spec: SignalSpec) -> None:
        self._stuck_after = np.array([rows or _NEVER for rows in spec.stuck_after])
        self._hidden_after = self._stuck_after.copy()
        self._hidden_after[list(spec.restless)] = 1
        self._is_watched = self._stuck_after < _NEVER
        centres = np.array([known.centre for known in spec.experts]) + spec.origin
        reach = spec.detection.plausible * np.array([known.scale for known in spec.experts])
        reach += spec.machines.bound if spec.machines else 0
        self._low, self._high = (centres - reach).min(0), (centres + reach).max(0)
        self.last = np.full(len(spec.names), np.nan)
        self.runs = np.zeros(len(spec.names), np.int64)

    def screen(
        self, readings: Floats, values: Floats, off: Mask | None
    ) -> tuple[Floats, Mask | None]:
        """The values to score, without those that are only repeats; and those that are stuck.

        A frozen value would be blamed as the process moves on. One that no regime knows stays in,
        since it may be a real fault, pressed against a stop. So does zero: the machine has stopped.
        """
        same = (readings == np.concatenate([self.last[None], readings[:-1]])) & self._is_watched
        self.last = readings[-1].copy()
        if off is not None:
            same[off] = False
        if not same.any():
            self.runs.fill(0)
            return values, None
        # Most rows hold no repeat. Of those, only one that ends a run needs looking at.
        has_repeat = same.any(1)
        at = np.flatnonzero(has_repeat | np.concatenate([[True], has_repeat[:-1]]))
        runs, own = flat_runs(same[at], self.runs), values[at]
        self.runs = runs[-1].copy()
        if not (hidden := runs >= self._hidden_after).any():
            return values, None
        hidden &= (self._low <= own) & (own <= self._high) & (readings[at] != 0)
        hidden[(hidden | np.isnan(own)).all(1)] = False
        values, stuck = values.copy(), np.zeros(same.shape, bool)
        values[at], stuck[at] = np.where(hidden, np.nan, own), runs >= self._stuck_after
        return values, stuck if stuck.any() else None
