"""Datasets of records as the networks take them: counted, encoded, and partly held out."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import cast

import numpy as np
import torch
from msgspec import structs
from numpy.typing import NDArray
from torch import Tensor

from wheeltap_edge.clock.flows import EventClock
from wheeltap_edge.families.records.connections import RecentConnections
from wheeltap_edge.families.records.encoding import Encoder
from wheeltap_edge.families.records.rows import REQUEST_FIELDS, are_requests
from wheeltap_edge.families.records.spec import Endpoints, RecordSpec
from wheeltap_edge.readings import Records, join_records
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.fit import Schedule
from wheeltap_server.learn.records.config import RecordConfig

MAX_ROWS = 500_000  # more than training has steps to learn from

_STRETCHES = 100
_RARE_STRETCHES = 2  # a class of up to this many stretches is not thinned
_CHUNK = 256  # rows, so that a network's tensors stay in the processor's cache
_FOLDS = (5, 10)  # one row in this many is held out: the more rows, the smaller the share
_WANTED_HELD = 2000  # normal rows, of which a budget of 2% is still 40
_HELD_BLOCKS = 10
_FEWEST_TO_PART = 10
_MAX_EPOCHS = 30
_SHORTEST = 0.2  # of a schedule


def flows_of(dataset: Dataset) -> Dataset:
    """Without its industrial requests, which the networks do not read."""
    records = cast(Records, dataset.readings)
    if not (requests := are_requests(records)).any():
        return dataset
    flows = records.take(~requests)
    for name in REQUEST_FIELDS:
        flows.numbers.pop(name, None)
        flows.texts.pop(name, None)
    labels = None if dataset.labels is None else dataset.labels[~requests]
    return replace(dataset, readings=flows, labels=labels)


def thinned(datasets: Sequence[Dataset], most: int = MAX_ROWS) -> list[Dataset]:
    """About `most` rows in all, in stretches from throughout. Rare classes stay whole."""
    step = math.ceil(sum(len(dataset.readings) for dataset in datasets) / most)
    return [_thin(dataset, step, most) for dataset in datasets] if step > 1 else list(datasets)


def _thin(dataset: Dataset, step: int, most: int) -> Dataset:
    labels, rows = dataset.labels, len(dataset.readings)
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    classes = np.zeros(rows, np.int32)
    if labels is not None:
        classes = np.fromiter(map(numbers.__getitem__, labels), np.int32, rows)
    stretch, kept = most // _STRETCHES, np.zeros(rows, bool)
    for members in np.split(classes.argsort(stable=True), np.bincount(classes).cumsum()[:-1]):
        own_step = min(step, math.ceil(len(members) / (_RARE_STRETCHES * stretch)))
        for start in range(0, len(members), stretch * max(own_step, 1)):
            kept[members[start : start + stretch]] = True
    labels = None if labels is None else labels[kept]
    return replace(dataset, readings=dataset.readings.take(kept), labels=labels)


def joined(datasets: Sequence[Dataset], endpoints: Endpoints | None) -> Records:
    """The datasets end to end. With `endpoints`, each has its connections counted as an agent's."""
    parts = [cast(Records, dataset.readings) for dataset in datasets]
    if endpoints is not None:
        parts = [RecentConnections(endpoints).count(p, EventClock().advance(p)) for p in parts]
    return join_records(parts)


def encoded(datasets: Sequence[Dataset], spec: RecordSpec, device: torch.device) -> Tensor:
    """The datasets as the graph of a model with this spec takes them."""
    counts = any(field.counted for field in spec.fields)
    records = joined(datasets, spec.endpoints if counts else None)
    return torch.from_numpy(Encoder(spec.fields).encode(records)).to(device)


def hold_out(classes: NDArray[np.intp], *, timed: bool) -> NDArray[np.bool_]:
    """Some rows of each class, 0 being normal. Neighbours in time are alike, so go together."""
    held = np.zeros(len(classes), bool)
    folds = min(max(int((classes == 0).sum()) // _WANTED_HELD, _FOLDS[0]), _FOLDS[1])
    for class_ in np.unique(classes):
        rows = np.flatnonzero(classes == class_)
        if len(rows) >= _FEWEST_TO_PART:
            order = np.arange(len(rows)) if timed else torch.randperm(len(rows)).numpy()
            block = order * min(folds * _HELD_BLOCKS, len(rows)) // len(rows)
            held[rows] = block % folds == folds // 2
    return held


def vary_counts(values: Tensor, counted: Tensor, config: RecordConfig) -> Tensor:
    """Training rows with the counts of recent connections that they might as well have had."""
    counts = (values + config.count_slack * torch.randn_like(values)).clamp(min=1)
    counts = counts * (config.count_jitter * torch.randn_like(values)).exp()
    cold = torch.rand_like(values[:, :1]) < config.cold_share
    counts = torch.where(cold, counts ** torch.rand_like(values), counts)
    return torch.where(counted & (values > 0), counts.round().clamp(min=1), values)


def schedule_for(rows: int, longest: Schedule) -> Schedule:
    """Few rows are learned in fewer steps."""
    steps = max(_MAX_EPOCHS * rows // longest.batch, int(_SHORTEST * longest.steps))
    return structs.replace(longest, steps=min(steps, longest.steps))


def chunks(rows: Tensor) -> Sequence[Tensor]:
    return torch.split(rows, _CHUNK)


@torch.no_grad()
def in_chunks(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """Apply a network to any number of rows in bounded memory."""
    return torch.cat([function(chunk) for chunk in chunks(values)])
