"""Noticing that an asset's everyday score has crept up. It is pointed out, never learned."""

import numpy as np
from msgspec import Struct

from wheeltap_edge.readings import Floats

_REFERENCE_ROWS = 1000
_MEMORY_ROWS = 5000


class Drift(Struct):
    """Compares the recent mean score with that of a model's first rows."""

    rows: int = 0
    at_first: float = 0.0
    lately: float = 0.0

    def add(self, scores: Floats) -> None:
        # Capped at the threshold, a short violent fault weighs no more than its length.
        capped = np.minimum(scores[~np.isnan(scores)], 1.0)
        if not len(capped):
            return
        mean = float(capped.mean())
        if self.rows < _REFERENCE_ROWS:
            self.at_first += (mean - self.at_first) * len(capped) / (self.rows + len(capped))
            self.lately = self.at_first
        else:
            self.lately += (mean - self.lately) * (1 - (1 - 1 / _MEMORY_ROWS) ** len(capped))
        self.rows += len(capped)

    @property
    def advice(self) -> str | None:
        if self.lately <= (self.at_first + 1) / 2:
            return None
        return (
            f"the usual score has risen from {self.at_first:.2f} to {self.lately:.2f}: "
            "look for wear, or accept a recent range if this is normal now"
        )
