"""Runs a record model's graph, and says what its outputs mean."""

import math
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.graph import Array, Graph
from wheeltap_edge.families.records.encoding import MISSING, Encoder, Values
from wheeltap_edge.families.records.rows import are_requests
from wheeltap_edge.families.records.spec import RecordDetection, RecordField, RecordSpec
from wheeltap_edge.readings import Floats, Records, Texts
from wheeltap_proto.model import Model
from wheeltap_proto.traffic import NORMAL, UNKNOWN

_UNKNOWN, _UNSCORED = -2, -1  # places in the list of classes
_LEAST_LOGIT = -100.0
_CHUNK = 128  # rows a run, so that the graph's tensors stay in the processor's cache


class Outputs(NamedTuple, Generic[Array]):
    """What the trainer exports and the scorer reads, by position. Both scores alarm over 1."""

    named: Array  # the classifier's score
    novel: Array  # the expert's score
    logits: Array  # (rows, classes): normal, the attacks, and none of them
    regime: Array  # its place among the manifest's regimes
    by_field: Array  # (rows, fields): how odd the expert finds each


class Judged(NamedTuple):
    score: Floats
    classes: Texts
    top_field: Texts
    probability: Floats  # of the class; NaN where that is not the classifier's verdict
    regime: Texts
    values: Values


class Verdict(NamedTuple):
    """What the networks say of one row."""

    regime: str | None
    probability: float | None
    shares: list[tuple[RecordField, float]]  # in its score, greatest first, if it is flagged


class RecordScorer:
    def __init__(self, model: Model, spec: RecordSpec) -> None:
        self._spec, self._config = spec, spec.detection
        self._graph = Graph(model.graph) if spec.fields else None
        self._encoder = Encoder(spec.fields)
        self._classes = np.array([NORMAL, *spec.classes, UNKNOWN, ""], object)
        self._fields = np.array([field.name for field in spec.fields], object)
        self._regimes = np.array([regime.name for regime in model.manifest.regimes], object)
        self._required = np.array([not (f.optional or f.counted) for f in spec.fields])

    def judge(self, records: Records) -> Judged:
        """The networks read flows. A request scores 0, or has no score without a baseline."""
        values, flows = self._encoder.encode(records), ~are_requests(records)
        if self._graph and flows.all():
            return self._judge(values)
        is_watched, rows = bool(self._spec.baselines), len(records)
        judged = Judged(
            np.full(rows, 0.0 if is_watched else np.nan),
            np.full(rows, NORMAL * is_watched, object),
            np.full(rows, "", object),
            np.full(rows, np.nan),
            np.full(rows, "", object),
            values,
        )
        if self._graph and flows.any():
            for column, part in zip(judged, self._judge(values[flows]), strict=True):
                np.asarray(column)[flows] = part
        return judged

    def labelled(self, judged: Judged) -> Texts:
        """Each row's class where the classifier has named one."""
        return np.where((judged.score > 1) & (judged.classes != UNKNOWN), judged.classes, "")

    def verdict(self, judged: Judged, row: int) -> Verdict:
        chance, shares = float(judged.probability[row]), []
        if judged.score[row] > 1:
            weights = self._weigh_fields(judged.values[row]).tolist()
            shares = sorted(zip(self._spec.fields, weights, strict=True), key=lambda each: -each[1])
        is_named = judged.score[row] > 1 and not math.isnan(chance)
        return Verdict(judged.regime[row] or None, round(chance, 3) if is_named else None, shares)

    def _judge(self, values: Values) -> Judged:
        """A row that lacks most of the fields that the model needs gets no score or class."""
        outputs = self._run(values)
        choice, probability = _name(outputs, self._config)
        top_field, regime = self._fields[outputs.by_field.argmax(1)], self._regimes[outputs.regime]
        score = np.maximum(outputs.named, outputs.novel).astype(float)
        if (missing := values == MISSING).any():
            lacks = (missing & self._required).sum(1)
            # To the classifier, a record with a field gone is neither normal nor a known attack.
            doubted = (lacks > 0) & (choice == _UNKNOWN)
            score[doubted] = outputs.novel[doubted]
            choice[doubted & (score <= 1)] = 0
            blind = (2 * lacks > self._required.sum()) | missing.all(1)
            score[blind] = probability[blind] = np.nan
            choice[blind], top_field[blind], regime[blind] = _UNSCORED, "", ""
        return Judged(score, self._classes[choice], top_field, probability, regime, values)

    def _weigh_fields(self, row: Values) -> Floats:
        """Each field's share in one flagged row's score."""
        hidden = np.where(np.eye(len(row), dtype=bool), np.float32(MISSING), row)
        outputs = self._run(np.vstack([row, hidden]))
        # The expert scores field by field. The classifier is asked again with each field hidden.
        drops = outputs.named[0] - outputs.named[1:]
        weights = drops if outputs.named[0] > 1 and drops.max() > 0 else outputs.by_field[0]
        positive: Floats = weights.clip(0).astype(float)
        return positive / (positive.sum() or 1.0)

    def _run(self, values: Values) -> Outputs[NDArray[Any]]:
        assert self._graph
        if len(values) <= _CHUNK:
            return Outputs(*self._graph.run(values))
        parts = [self._graph.run(values[at : at + _CHUNK]) for at in range(0, len(values), _CHUNK)]
        return Outputs(*map(np.concatenate, zip(*parts, strict=True)))


def _name(
    outputs: Outputs[NDArray[Any]], config: RecordDetection
) -> tuple[NDArray[np.intp], Floats]:
    """Each row's place in the list of classes, and the classifier's probability of that class."""
    rows, named = len(outputs.named), outputs.named > 1
    choice = np.where(named | (outputs.novel > 1), _UNKNOWN, 0)
    if outputs.logits.shape[1] == 1:
        return choice, np.full(rows, np.nan)
    logits = outputs.logits.astype(float)
    odds = np.exp((logits - logits.max(1, keepdims=True)).clip(_LEAST_LOGIT))
    attacks = odds[:, 1:-1]
    named &= attacks.sum(1) >= config.over_normal * odds[:, 0] + config.over_none * odds[:, -1]
    choice[named] = attacks[named].argmax(1) + 1
    probability = odds[np.arange(rows), choice] / odds[:, :-1].sum(1)
    # In a graph of format 1, a named score of 0 means that an expert overruled the classifier.
    return choice, np.where((choice == _UNKNOWN) | (outputs.named == 0), np.nan, probability)
