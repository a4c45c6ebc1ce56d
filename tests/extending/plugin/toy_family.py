"""A family whose models know each signal's range, and nothing else."""

import msgspec
import numpy as np

from wheeltap_edge.families.detector import Detection, Scores
from wheeltap_edge.families.family import Family, Schema, Spec
from wheeltap_edge.families.graph import Graph
from wheeltap_edge.incidents.reports import Reporter, closed
from wheeltap_edge.readings import Samples
from wheeltap_proto.incident import Incident


class RangeSpec(Spec, frozen=True):
    names: tuple[str, ...]

    @property
    def schema(self):
        return Schema(names=self.names)


class RangeDetector:
    problems = ()

    def __init__(self, model, asset, *, explain=False):
        self._names = RangeSpec.of(model.manifest).names
        self._graph = Graph(model.graph)
        self._reporter = Reporter(asset.name, model.version)
        self._open = None

    def feed(self, samples):
        values = samples.values[:, [samples.names.index(name) for name in self._names]]
        [by_signal] = self._graph.run(values.astype(np.float32))
        score, worst = by_signal.max(1), np.array(self._names, object)[by_signal.argmax(1)]
        incidents = []
        for time, is_out, name in zip(samples.times.tolist(), score > 1, worst, strict=True):
            if is_out and not self._open:
                self._open = self._reporter.opened(
                    "process", time, summary=f"{name} left its range"
                )
                incidents.append(self._open)
            elif self._open and not is_out:
                incidents.append(closed(self._open, time))
                self._open = None
        blank = np.full(len(score), "", object)
        return Detection(Scores(samples.times, score, score > 1, blank, worst, blank), incidents)

    def finish(self):
        return Detection()

    def idle(self, quiet_for):
        return Detection()

    @property
    def status(self):
        return "anomaly" if self._open else "normal"

    def snapshot(self):
        return msgspec.json.encode(self._open)

    def restore(self, snapshot):
        self._open = msgspec.json.decode(snapshot, type=Incident | None)


FAMILY = Family(Samples, RangeSpec, RangeDetector)
