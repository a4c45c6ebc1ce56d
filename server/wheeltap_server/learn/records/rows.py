"""Datasets of records as the networks take them: counted, encoded, and partly held out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wheeltap_edge.detect.connections import EventClock, RecentConnections
from wheeltap_edge.detect.record_encoding import Encoder
from wheeltap_edge.readings import Records, join_records
from wheeltap_proto.record_spec import Endpoints, RecordSpec
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.fit import Schedule

MIN_NORMAL_ROWS = 20  # to learn from, with some held out

_CHUNK = 1024
_FOLDS = 10  # one part in this many is held out
_BLOCKS = 8 * _FOLDS
_MAX_EPOCHS = 30
_MIN_STEPS = 300
_COUNT_JITTER = 0.25  # of the log of a count: traffic is never quite as busy as in training
_COLD_SHARE = 0.15  # of training rows, given counts as just after a start or a pause


def records_of(dataset: Dataset) -> Records:
    assert isinstance(dataset.readings, Records)
    return dataset.readings


def counted(datasets: Sequence[Dataset], endpoints: Endpoints | None) -> Records:
    """The datasets end to end. With `endpoints`, each has its connections counted as an agent's."""
    parts = list(map(records_of, datasets))
    if endpoints is not None:
        parts = [RecentConnections(endpoints).count(p, EventClock().advance(p)) for p in parts]
    return join_records(parts)


def encoded(datasets: Sequence[Dataset], spec: RecordSpec, device: torch.device) -> Tensor:
    """The datasets as the graph of a model with this spec takes them."""
    counts = any(field.counted for field in spec.fields)
    records = counted(datasets, spec.endpoints if counts else None)
    return torch.from_numpy(Encoder(spec.fields).encode(records)).to(device)


def hold_out(groups: NDArray[np.intp], *, timed: bool) -> NDArray[np.bool_]:
    """Some rows of each group that has enough. Neighbours in time go together: they are alike."""
    held = np.zeros(len(groups), bool)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        if len(rows) >= _FOLDS:
            order = np.arange(len(rows)) if timed else torch.randperm(len(rows)).numpy()
            held[rows] = order * min(_BLOCKS, len(rows)) // len(rows) % _FOLDS == _FOLDS // 2
    return held


def vary_counts(values: Tensor, counted: Tensor) -> Tensor:
    """Training rows with the counts of recent connections that they might as well have had."""
    counts = values.clamp(min=1) * (_COUNT_JITTER * torch.randn_like(values)).exp()
    cold = torch.rand_like(values[:, :1]) < _COLD_SHARE
    counts = torch.where(cold, counts ** torch.rand_like(values), counts)
    return torch.where(counted & (values > 0), counts.round().clamp(min=1), values)


def schedule_for(rows: int, longest: Schedule) -> Schedule:
    """Few rows are learned in fewer steps."""
    steps = max(_MAX_EPOCHS * rows // longest.batch, _MIN_STEPS)
    return replace(longest, steps=min(steps, longest.steps))


@torch.no_grad()
def in_chunks(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """Apply a network to any number of rows in bounded memory."""
    return torch.cat([function(chunk) for chunk in torch.split(values, _CHUNK)])
