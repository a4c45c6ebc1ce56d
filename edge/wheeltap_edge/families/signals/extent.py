"""Which signals an open incident's fault reaches. They may be many more than it blames."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from wheeltap_edge.families.signals.explanation import astray
from wheeltap_edge.families.signals.features import Inputs, absent
from wheeltap_edge.families.signals.scorer import Scorer

JUMP = 2  # times what a raw score has been: that is no noise and no creep, but something new


class Extent(Struct):
    signals: tuple[str, ...] = ()
    height: float = 0.0  # the fault's highest raw score, at the last look
    rows: int = 0  # since then
    looks: int = 0  # each that finds it spreading or soaring doubles the wait for the next
    is_settled: bool = False

    def follow(
        self, scorer: Scorer, window: Inputs, expert: int, blamed: Sequence[str], height: float
    ) -> None:
        """Take the window's last row. Once settled, it lets go of signals that stay normal."""
        spec = scorer.spec
        self.rows += 1
        wait = spec.memory if self.is_settled else spec.detection.first_review << self.looks
        if self.rows < wait:
            return
        recent, self.rows = np.concatenate([absent(self.rows - 1, len(spec.names)), window]), 0
        if self.is_settled:
            self.signals = astray(scorer, recent, expert, blamed, among=self.signals)
            return
        known = {*self.signals, *blamed}
        self.signals = astray(scorer, recent, expert, known, among=spec.names)
        has_stopped = {*self.signals} <= known and height <= JUMP * self.height
        self.is_settled = has_stopped or 2 * wait > spec.memory  # a restless one must hide no other
        self.height, self.looks = height, self.looks + 1

    def widen(self, scorer: Scorer, window: Inputs, expert: int) -> None:
        """By the signals that are astray in the window's last row."""
        self.signals = astray(scorer, window, expert, self.signals, among=scorer.spec.names)
