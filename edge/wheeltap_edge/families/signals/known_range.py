"""Saying when an input is outside the range that was learned. The graph is then lenient."""

import numpy as np

from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.scorer import Scorer, Stretch
from wheeltap_edge.rounding import plain, significant

UNSURE = "unsure"  # the regime of such a row


class KnownRange:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._spec, self._units = scorer, scorer.spec, scorer.units
        self._columns = list(scorer.spec.inputs)
        self._ranges = [np.reshape(expert.known, (-1, 2)) for expert in scorer.spec.experts]
        self._expert, self._is_outside = 0, np.zeros(len(self._columns), bool)

    @property
    def problems(self) -> list[str]:
        """Of the latest row."""
        found = []
        for at in np.flatnonzero(self._is_outside).tolist():
            column = self._columns[at]
            name, origin = self._spec.names[column], self._scorer.spec.origin[column]
            low, high = (
                plain(significant(end + origin, 4), self._units.get(name))
                for end in self._ranges[self._expert][at].tolist()
            )
            found.append(
                f"unsure, as {name} is outside its known range of {low} to {high}, so only a "
                "large fault would alarm: if this is normal, teach it"
            )
        return found

    def unsure(self, stretch: Stretch) -> Mask:
        values = stretch.window[self._spec.memory :, self._columns]
        low, high = self._ranges[stretch.expert].T
        is_outside: Mask = (values < low) | (values > high)
        self._expert, self._is_outside = stretch.expert, is_outside[-1]
        return np.asarray(is_outside.any(1))
