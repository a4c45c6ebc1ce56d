"""Whether a record model can see: are its fields there, and does it fit this traffic?"""

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.records.encoding import MISSING, Values
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.names import some_names


class RecordHealth:
    def __init__(self, spec: RecordSpec) -> None:
        self._fields, self._config = spec.fields, spec.detection
        self._missed = np.zeros(len(spec.fields), np.int64)  # the latest rows, for each field
        self._has_baseline, self._skips_requests = bool(spec.baselines), False
        self._rows = 0
        self._block_rows = self._block_flagged = 0
        self._fits = False
        self._flagged_share = 0.0

    def watch(
        self, values: Values, requests: NDArray[np.bool_], flagged: NDArray[np.bool_]
    ) -> None:
        if requests.any():
            self._skips_requests = not self._has_baseline
            values, flagged = values[~requests], flagged[~requests]
        if not len(values):
            return
        self._rows += len(values)
        present = values[::-1] != MISSING
        self._missed = np.where(present.any(0), present.argmax(0), self._missed + len(values))
        # An attack flags most traffic too. A misfit is a model that has never seen it quiet.
        at = 0
        while not self._fits and at < len(flagged):
            block = flagged[at : at + self._config.rows_to_fit - self._block_rows]
            at += len(block)
            self._block_rows += len(block)
            self._block_flagged += int(block.sum())
            if self._block_rows == self._config.rows_to_fit:
                self._flagged_share = self._block_flagged / self._config.rows_to_fit
                self._fits = self._flagged_share <= self._config.misfit_share
                self._block_rows = self._block_flagged = 0

    @property
    def problems(self) -> list[str]:
        problems = []
        gone = [
            field.name
            for field, missed in zip(self._fields, self._missed.tolist(), strict=True)
            if missed >= min(self._config.rows_to_miss, self._rows or 1) and not field.optional
        ]
        if gone:
            problems.append(
                f"the records lack {some_names(gone)}, which the model was trained on: "
                "send these fields, or train a model on records like these"
            )
        if self._flagged_share > self._config.misfit_share:
            problems.append(
                f"{self._flagged_share:.0%} of the records are flagged, and many have been from "
                "the first: unless this is an attack, the model does not fit this site; teach it "
                "the site's normal traffic with `wheeltap learn`"
            )
        if self._skips_requests:
            problems.append(
                "industrial requests are not scored, as the model has learned no conversations: "
                "train a new one on these logs"
            )
        return problems
