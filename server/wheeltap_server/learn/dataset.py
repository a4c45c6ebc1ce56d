"""Readings to learn from, or to judge a model by."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.registry import schema_of, takes, usual_kind
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Readings, Texts
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest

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

    def require_kind(self, kind: str) -> None:
        if not takes(kind, self.readings):
            raise WheeltapError(
                f"the model reads {kind}, and {self.name} holds {usual_kind(self.readings)}: "
                "give files of one kind, or choose one with --kind"
            )

    def refuse_other_signals(self, manifest: Manifest) -> None:
        """A user who brings a new sensor should hear that the model cannot take it up.

        A server's jobs do not ask this: extra tags are normal in a live stream.
        """
        schema = schema_of(manifest)
        if schema.unused is None or not takes(manifest.kind, self.readings):
            return
        extra = [
            name for name in self.readings.names if name not in (*schema.names, *schema.unused)
        ]
        if extra and set(schema.names) <= set(self.readings.names):
            raise WheeltapError(
                f"{self.name} has {some_names(extra)}, which the model does not know: "
                "leave them out with --ignore, or train a new model on all the signals"
            )
