"""Leaving out of a history the periods and the states that the user knows were not normal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.off_condition import OffCondition
from wheeltap_edge.names import counted
from wheeltap_edge.readings import BAD, Floats, Readings, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import find_zone, to_micros
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import UNLABELLED, Dataset
from wheeltap_server.learn.findings import LeftOut

Mask = NDArray[np.bool_]

_MONTH = re.compile(r"\d{4}-\d\d")
_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")
_EVER = 2**62


def without_excluded(
    datasets: Sequence[Dataset], options: TrainOptions
) -> tuple[Sequence[Dataset], list[str]]:
    """With a finding for each rule. A dataset that is left out whole is dropped."""
    if not (options.exclude or options.exclude_when):
        return datasets, []
    kept, counts = [], dict[str, int]()
    for dataset in datasets:
        excluded = np.zeros(len(dataset.readings), bool)
        for rule, rows in _by_rule(dataset, options):
            counts[rule] = counts.get(rule, 0) + int(rows.sum())
            excluded |= rows
        if not excluded.all():
            kept.append(_without(dataset, excluded, options.normal) if excluded.any() else dataset)
    if not kept:
        raise WheeltapError(
            f"every row is left out ({'; '.join(rule for rule in counts if counts[rule])}): "
            "check --exclude and --exclude-when"
        )
    return kept, [
        LeftOut(f"Left out {counted(rows, 'row')} {rule}, as asked.")
        if rows
        else f"There was no row to leave out {rule}."
        for rule, rows in counts.items()
    ]


def is_excluded(dataset: Dataset, options: TrainOptions) -> Mask:
    masks = [np.zeros(len(dataset.readings), bool), *dict(_by_rule(dataset, options)).values()]
    excluded: Mask = np.logical_or.reduce(masks)
    return excluded


def parse_period(text: str, zone: str | None) -> tuple[int, int]:
    """Its first moment and its last. A day or a month counts whole, and an end may be open."""
    first, dots, last = (part.strip() for part in text.partition(".."))
    try:
        start = _span(first, zone)[0] if first or not last else -_EVER
        end = _span(last if dots else first, zone)[1] if last or not dots else _EVER
    except (ValueError, OverflowError):
        raise WheeltapError(
            f"{text!r} is not a period: write it like 2026-03-01..2026-03-05, or "
            "2026-03-01T08:00..2026-03-01T14:00"
        ) from None
    if end <= start:
        raise WheeltapError(f"the period {text!r} does not end after it begins: give FROM..TO")
    return start, end


def _span(text: str, zone: str | None) -> tuple[int, int]:
    def micros(moment: datetime) -> int:
        return to_micros(moment.replace(tzinfo=moment.tzinfo or find_zone(zone or "UTC")))

    if _MONTH.fullmatch(text):
        start = datetime.fromisoformat(f"{text}-01")
        return micros(start), micros((start + timedelta(days=31)).replace(day=1)) - 1
    start = datetime.fromisoformat(text)
    if _DAY.fullmatch(text):
        return micros(start), micros(start + timedelta(days=1)) - 1
    return micros(start), micros(start)


def _by_rule(dataset: Dataset, options: TrainOptions) -> Iterator[tuple[str, Mask]]:
    times = dataset.readings.times
    for period in dict.fromkeys(options.exclude):
        start, end = parse_period(period, dataset.timezone)
        if times is None:
            raise WheeltapError(f"{dataset.name} has no times for --exclude: use --exclude-when")
        yield f"in {period} ({dataset.timezone or 'UTC'})", (start <= times) & (times <= end)
    if text := options.exclude_when:
        yield f"where {text}", _meeting(text, dataset.readings)


def _meeting(text: str, readings: Readings) -> Mask:
    if isinstance(readings, Samples):
        columns = dict(zip(readings.names, readings.values.T, strict=True))
    else:
        columns = readings.numbers
    named = [*OffCondition(text, [*columns], "a condition to exclude").columns]
    values = [_held(columns[n]) if isinstance(readings, Samples) else columns[n] for n in named]
    return OffCondition(text, named).holds(np.column_stack(values))


def _held(column: Floats) -> Floats:
    """A tag with times of its own keeps its value until the next."""
    latest = np.maximum.accumulate(np.where(np.isnan(column), 0, np.arange(len(column))))
    return np.where(column == BAD, np.nan, column)[latest]


def _without(dataset: Dataset, excluded: Mask, normal: str | None) -> Dataset:
    """Signals keep those rows, as neither normal nor faulty, since each is the past of the next."""
    if not isinstance(dataset.readings, Samples):
        return dataset.take(~excluded)
    labels = dataset.labels
    labels = np.full(len(excluded), normal or "normal", object) if labels is None else labels.copy()
    labels[excluded] = UNLABELLED
    return replace(dataset, labels=labels)
