"""What the agent, backtests and training all expect of a detector."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.readings import Floats, Readings, Texts, Times
from wheeltap_proto.incident import Incident


@dataclass(frozen=True, slots=True)
class Scores:
    """One entry for each scored row."""

    times: Times | None
    score: Floats  # 1.0 is the alarm threshold; NaN while warming up or off
    anomaly: NDArray[np.bool_]  # after delay and hysteresis
    classes: Texts
    top_signal: Texts
    regime: Texts
    # For signals, (rows, the model's signals) in the user's units; NaN where there is none.
    observed: Floats | None = None
    expected: Floats | None = None
    probability: Floats | None = None  # of the class, where a classifier has named it
    asset: Texts | None = None  # whose each row is, in a table of several machines

    def __len__(self) -> int:
        return len(self.score)


def join_scores(parts: Sequence[Scores]) -> Scores:
    if len(parts) == 1:
        return parts[0]
    names = [field.name for field in fields(Scores) if getattr(parts[0], field.name) is not None]
    return Scores(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})


@dataclass(slots=True)
class Detection:
    """What one call to a detector brought."""

    scores: Scores | None = None
    incidents: list[Incident] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # rows not used, by a short reason
    # The time at each row taken, where the scores' own are out of order or wait for a cycle's end.
    clock: Times | None = None
    offsets: dict[str, float] | None = None  # of this machine, from those that share its model

    @property
    def times(self) -> Times | None:
        return self.scores.times if self.clock is None and self.scores else self.clock


class Detector(Protocol):
    """Scores one asset's readings. How they are cut into batches never changes the result."""

    def feed(self, readings: Readings) -> Detection: ...

    def finish(self) -> Detection:
        """The stream has ended: score what still waits, and report where incidents stand."""

    def idle(self, quiet_for: int) -> Detection:
        """No reading has come for this many microseconds of wall time. Asked about each second.

        It may close incidents. It scores rows only where the sender sends nothing but changes.
        """

    @property
    def status(self) -> str:
        """One of: warming, normal, anomaly, off, degraded."""

    @property
    def problems(self) -> Sequence[str]:
        """Why the detector is partly or wholly blind now, a sentence each."""

    def snapshot(self) -> bytes: ...

    def restore(self, snapshot: bytes) -> None:
        """Go on from a snapshot: exactly if this model took it, else from what still applies."""
