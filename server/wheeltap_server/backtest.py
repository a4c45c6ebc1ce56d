"""Scoring a dataset with the detector that agents run."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.families.detector import Detection, Scores
from wheeltap_edge.families.family import Schema
from wheeltap_edge.families.registry import open_detector, schema_of
from wheeltap_edge.families.signals.known_range import UNSURE
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.incidents.silence import Silence
from wheeltap_edge.names import counted, match_names, with_nearest
from wheeltap_edge.readings import Readings, Samples, Times
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.model import Model
from wheeltap_server.figures import Figures, measure
from wheeltap_server.learn.dataset import UNLABELLED, Dataset
from wheeltap_server.learn.progress import Advance, Progress, unreported
from wheeltap_server.machines import EMPTY, of_each

_BLOCK_ROWS = 1 << 14


@dataclass(frozen=True)
class Backtest:
    scores: Scores  # one for each row of the dataset
    incidents: list[Incident]  # as each last stood, in the order that they began
    skipped: Counter[str]  # rows that got no score of their own, by reason
    problems: list[str]
    faulty: NDArray[np.bool_] | None  # by the labels
    figures: Figures | None

    @property
    def caveats(self) -> list[str]:
        """Which rows were not watched, or only loosely, a sentence each."""
        found = [f"{counted(rows, 'row')} not scored: {why}." for why, rows in self.skipped.items()]
        if unsure := int((self.scores.regime == UNSURE).sum()):
            found.append(
                f"{counted(unsure, 'row')} with an input outside its known range, where only a "
                "large fault would alarm."
            )
        return found


def backtest(
    model: Model,
    dataset: Dataset,
    *,
    asset: AssetConfig | None = None,
    normal: str | None = None,
    hold: bool = False,
    explain: bool = False,
    progress: Progress = unreported,
) -> Backtest:
    """Signals must be in time order. `normal` is the label of normal rows, if not a usual one."""
    readings = dataset.readings
    if hold and isinstance(readings, Samples):
        readings = replace(readings, held=True)
    schema = schema_of(model.manifest)
    dataset.require_kind(model.manifest.kind)
    _check_names(schema, dataset)
    if dataset.machines is not None:
        run = partial(backtest, model, normal=normal, hold=hold, explain=explain)
        return of_each(dataset, run, normal, progress)
    asset = asset or AssetConfig(name=dataset.name)
    detector = open_detector(model, asset, explain=explain)
    outcome = _Outcome(
        readings, schema.grid, Silence.of(schema, Reporter(asset.name, model.version))
    )
    for start in range(0, len(readings), _BLOCK_ROWS):
        outcome.add(detector.feed(readings.take(slice(start, start + _BLOCK_ROWS))))
        progress(Advance("scoring", min(1, (start + _BLOCK_ROWS) / len(readings)), {}))
    problems = list(detector.problems)
    outcome.add(detector.finish())
    outcome.add(Detection(incidents=outcome.silence.finish()))
    scores, faulty, figures = outcome.scores(), None, None
    if dataset.labels is not None:
        faulty = dataset.is_faulty(normal)
        names_classes = set(schema.classes) & set(dataset.labels)
        labels = dataset.labels if names_classes else None
        figures = measure(scores, faulty, labels, dataset.labels != UNLABELLED)
    incidents = sorted(outcome.incidents.values(), key=lambda incident: incident.start)
    return Backtest(scores, incidents, outcome.skipped, problems, faulty, figures)


def _check_names(schema: Schema, dataset: Dataset) -> None:
    names = dataset.readings.names
    found = match_names(schema.names, names)
    if missing := [name for name in schema.names if name not in {*found, *schema.optional}]:
        raise WheeltapError(
            f"{dataset.name} lacks {with_nearest(missing, set(names) - set(found.values()))}, "
            "which the model needs: add the column, or name another with --rename NAME=MODEL"
        )


class _Outcome:
    """Gathers detections into one score for each row of the readings."""

    def __init__(self, readings: Readings, grid: Grid | None, silence: Silence) -> None:
        self.silence = silence
        self._readings = readings
        self._grid = grid
        self._columns: dict[str, NDArray[Any]] = {}
        self._is_scored = np.zeros(len(readings), bool)
        self.scored = 0
        self.incidents: dict[str, Incident] = {}
        self.skipped = Counter[str]()

    def add(self, detection: Detection) -> None:
        reports = detection.incidents
        if (times := detection.times) is not None:
            is_held = isinstance(self._readings, Samples) and self._readings.held
            reports = self.silence.scored(times, is_held=is_held) + reports
        self.incidents |= {incident.id: incident for incident in reports}
        self.skipped += detection.skipped
        if not (scores := detection.scores):
            return
        rows = np.arange(self.scored, self.scored + len(scores))
        if self._grid:
            rows = np.searchsorted(cast(Times, self._readings.times), cast(Times, scores.times))
        self.scored += len(scores)
        self._is_scored[rows] = True
        for field in fields(Scores):
            if field.name != "times" and (part := getattr(scores, field.name)) is not None:
                if field.name not in self._columns:
                    shape = (len(self._readings), *part.shape[1:])
                    self._columns[field.name] = np.full(shape, EMPTY[part.dtype.kind], part.dtype)
                self._columns[field.name][rows] = part

    def scores(self) -> Scores:
        """Between a model's rows, such as at one tag's own time, the last score stands a while."""
        if not self._columns:
            raise WheeltapError(
                f"no row could be scored: {'; '.join(self.skipped) or 'there are none'}"
            )
        if self._grid and not self._is_scored.all():
            last = np.maximum.accumulate(self._is_scored * np.arange(len(self._is_scored)))
            for name, column in self._columns.items():
                self._columns[name] = column[last]
            times = cast(Times, self._readings.times)
            self._columns["score"][times - times[last] > min(self._grid.stale_after)] = np.nan
        return Scores(self._readings.times, **self._columns)
