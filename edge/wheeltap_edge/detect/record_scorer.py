"""Runs a record model's graph, and says what its outputs mean."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.detect.graph import Graph
from wheeltap_edge.detect.record_encoding import MISSING, Values
from wheeltap_edge.readings import Floats, Texts
from wheeltap_proto.model import Model
from wheeltap_proto.record_spec import RecordSpec
from wheeltap_proto.traffic import NORMAL, UNKNOWN

_CHUNK = 256  # rows a run, so that the graph's tensors stay in the processor's cache


class Outputs(NamedTuple):
    """The graph's outputs, in order. Both scores alarm at 1."""

    named: NDArray[np.float32]  # the classifier's score
    novel: NDArray[np.float32]  # the VAE's score
    probabilities: NDArray[np.float32]  # (rows, normal and the classes)
    regime: NDArray[np.int64]
    surprise: NDArray[np.float32]  # (rows, fields): how much odder than usual the VAE finds each


class Judged(NamedTuple):
    score: Floats
    classes: Texts
    probability: Floats  # of the class; NaN for UNKNOWN
    top_field: Texts
    regime: Texts


class RecordScorer:
    def __init__(self, model: Model, spec: RecordSpec) -> None:
        self._graph = Graph(model.graph)
        self._classes = np.array([NORMAL, *spec.classes, UNKNOWN, ""], object)
        self._fields = np.array([field.name for field in spec.fields], object)
        self._regimes = np.array([regime.name for regime in model.manifest.regimes], object)
        self._required = np.array([not (f.optional or f.counted) for f in spec.fields])

    def judge(self, values: Values) -> Judged:
        """A row that lacks most of the fields that the model needs gets no score or class."""
        outputs = self._run(values)
        score = np.maximum(outputs.named, outputs.novel).astype(float)
        choice = np.zeros(len(values), np.intp)
        if (named := outputs.named >= 1).any():
            choice[named] = outputs.probabilities[named, 1:].argmax(1) + 1
        probability = outputs.probabilities[np.arange(len(values)), choice].astype(float)
        unknown = (outputs.novel >= 1) & ~named
        choice[unknown], probability[unknown] = -2, np.nan
        top_field, regime = self._fields[outputs.surprise.argmax(1)], self._regimes[outputs.regime]
        if (lacking := values == MISSING).any():
            mostly = 2 * (lacking & self._required).sum(1) > self._required.sum()
            blind = mostly | lacking.all(1)
            score[blind] = probability[blind] = np.nan
            choice[blind], top_field[blind], regime[blind] = -1, "", ""
        return Judged(score, self._classes[choice], probability, top_field, regime)

    def weigh_fields(self, row: Values) -> Floats:
        """Each field's share in one flagged row's score."""
        hidden = np.where(np.eye(len(row), dtype=bool), np.float32(MISSING), row)
        outputs = self._run(np.vstack([row, hidden]))
        # The VAE scores field by field. The classifier is asked again with each field hidden.
        drops = outputs.named[0] - outputs.named[1:]
        weights = drops if outputs.named[0] >= 1 and drops.max() > 0 else outputs.surprise[0]
        positive: Floats = weights.clip(0).astype(float)
        return positive / (positive.sum() or 1.0)

    def _run(self, values: Values) -> Outputs:
        if len(values) <= _CHUNK:
            return Outputs(*self._graph.run(values))
        parts = [self._graph.run(values[at : at + _CHUNK]) for at in range(0, len(values), _CHUNK)]
        return Outputs(*map(np.concatenate, zip(*parts, strict=True)))
