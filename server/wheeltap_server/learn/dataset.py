"""Readings to learn from, or to judge a model by."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.registry import schema_of, takes, usual_kind
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Machine, Readings, Samples, Texts
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest

NORMAL_LABELS = frozenset({"normal", "benign", "0"})
UNLABELLED = ""


@dataclass(frozen=True)
class Dataset:
    name: str  # a file's stem, say: it names a regime, and the data in messages
    readings: Readings
    labels: Texts | None = None  # one a row
    notes: tuple[str, ...] = ()  # what reading it found and did, a sentence each
    timezone: str | None = None  # of the site, if the user named one
    # In a table of like machines, whose each row is. Each one's rows are together, in time order.
    machines: Texts | None = None
    asset_column: str | None = None  # that said so

    @property
    def units(self) -> Mapping[str, str]:
        return self.readings.units if isinstance(self.readings, Samples) else {}

    def take(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        labels, machines = (None if c is None else c[rows] for c in (self.labels, self.machines))
        return replace(self, readings=self.readings.take(rows), labels=labels, machines=machines)

    def by_machine(self) -> dict[str, Self]:
        """Each machine's rows, by its name. Any other table is one machine's, under its own."""
        if self.machines is None:
            return {self.name: self}
        turns = (1 + np.flatnonzero(self.machines[1:] != self.machines[:-1])).tolist()
        parts = {}
        for start, stop in pairwise([0, *turns, len(self.machines)]):
            name, rows = str(self.machines[start]), slice(start, stop)
            readings = replace(cast(Samples, self.readings).view(rows), machine=Machine(name))
            labels = None if self.labels is None else self.labels[rows]
            parts[name] = replace(self, readings=readings, labels=labels, machines=None)
        return parts

    def of_machine(self, machine: Machine | None) -> Self:
        """Unless it says whose its rows are."""
        if self.machines is not None or not isinstance(self.readings, Samples):
            return self
        return replace(self, readings=replace(self.readings, machine=machine))

    def is_normal(self, normal: str | None = None) -> NDArray[np.bool_]:
        """Which rows are normal: all of them, where there are no labels."""
        if self.labels is None:
            return np.ones(len(self.readings), bool)
        names = NORMAL_LABELS if normal is None else {normal.casefold()}
        found = {label for label in set(self.labels) if label.casefold() in names}
        return np.fromiter((label in found for label in self.labels), bool, len(self.labels))

    def is_faulty(self, normal: str | None = None) -> NDArray[np.bool_]:
        """An unlabelled row is neither faulty nor normal."""
        return np.logical_and(~self.is_normal(normal), self.labels != UNLABELLED)

    def without_unlabelled_records(self) -> Self:
        """Signals keep theirs, since each row is the past of the next."""
        if self.labels is None or isinstance(self.readings, Samples):
            return self
        if (rows := self.labels != UNLABELLED).all():
            return self
        return self.take(rows)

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
