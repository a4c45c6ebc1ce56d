"""Readings to learn from, or to judge a model by."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.readings import Readings, Texts

NORMAL_LABELS = frozenset({"normal", "benign", "0"})


@dataclass(frozen=True)
class Dataset:
    name: str  # a file's stem, say: it names a regime, and the data in messages
    readings: Readings
    labels: Texts | None = None  # one a row
    notes: tuple[str, ...] = ()  # what reading it found and did, a sentence each

    def is_normal(self, normal: str | None = None) -> NDArray[np.bool_]:
        """Which rows are normal: all of them, where there are no labels."""
        if self.labels is None:
            return np.ones(len(self.readings), bool)
        names = NORMAL_LABELS if normal is None else {normal.casefold()}
        found = {label for label in set(self.labels) if label.casefold() in names}
        return np.fromiter((label in found for label in self.labels), bool, len(self.labels))
