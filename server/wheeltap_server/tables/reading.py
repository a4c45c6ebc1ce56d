"""From files to datasets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from wheeltap_edge.families.family import Schema
from wheeltap_edge.families.records.rows import are_requests
from wheeltap_edge.families.registry import FAMILIES, schema_of
from wheeltap_edge.formats.flow_fields import interleaved
from wheeltap_edge.formats.flows import is_flow_log, reads_flows
from wheeltap_edge.names import respell, some_names
from wheeltap_edge.readings import Readings, Records, Samples, Texts, join
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.captures import is_capture
from wheeltap_server.tables.cells import as_text, find_column
from wheeltap_server.tables.columns import find_times, looks_like_flows
from wheeltap_server.tables.files import opened, read_frames, tidied
from wheeltap_server.tables.flow_logs import read_captured, read_flow_log
from wheeltap_server.tables.layout import Layout, Naming, find_layout
from wheeltap_server.tables.merging import merge
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.record_table import RecordTable
from wheeltap_server.tables.shapes import as_long, find_pairs
from wheeltap_server.tables.signal_table import SignalTable

_START_BYTES = 1 << 16


def read_table(path: Path, options: TableOptions, manifest: Manifest | None = None) -> Dataset:
    """With a model's manifest, the file is read as that model's kind, and by its names."""
    notes: list[str] = []
    readings: Readings
    try:
        with opened(path) as file:
            start = file.read(_START_BYTES)
        takes_flows = not options.kind or FAMILIES[options.kind].readings is Records
        if is_capture(start):
            readings, labels = read_captured(path, options, notes)
        elif takes_flows and is_flow_log(start) and reads_flows(_schema(manifest).names):
            readings, labels = read_flow_log(path, options, notes)
        else:
            frames = read_frames(path, start, options, notes)
            readings, labels = _gather(frames, options, manifest, notes)
    except WheeltapError as error:
        raise WheeltapError(f"cannot read {path}: {error}") from error
    name = Path(path.name.removesuffix(".gz")).stem
    return Dataset(name, readings, labels, tuple(dict.fromkeys(notes)))


def read_frame(
    frame: pl.DataFrame, name: str, options: TableOptions, manifest: Manifest | None = None
) -> Dataset:
    """A data frame, as a Parquet file of it would be read."""
    notes: list[str] = []
    try:
        readings, labels = _gather([frame], options, manifest, notes)
    except WheeltapError as error:
        raise WheeltapError(f"cannot read {name}: {error}") from error
    return Dataset(name, readings, labels, tuple(dict.fromkeys(notes)))


def _gather(
    frames: Iterable[pl.DataFrame], options: TableOptions, model: Manifest | None, notes: list[str]
) -> tuple[Readings, Texts | None]:
    frames = _chosen_rows(tidied(frames, notes), options)
    if (first := next(frames, None)) is None:
        suspects = "the file and --where" if options.where else "the file"
        raise WheeltapError(f"it has no rows of data: check {suspects}")
    schema = _schema(model)
    naming = Naming(options, schema.names)
    if pairs := find_pairs(first.columns, find_times(first, options, ())):
        first, frames = as_long(first, pairs), (as_long(frame, pairs) for frame in frames)
    layout = find_layout(first, naming, notes)
    kind = model.kind if model else options.kind
    form = FAMILIES[kind].readings if kind else _likely_form(first, layout, notes)
    table = (SignalTable if form is Samples else RecordTable)(first, layout, schema, notes)
    for frame in chain([first], frames):
        absent = [pl.lit(None, pl.String).alias(n) for n in first.columns if n not in frame.columns]
        layout.add(frame := frame.with_columns(absent))
        table.add(frame)
        if late := [name for name in frame.columns if name not in first.columns]:
            notes.append(f"Left out {some_names(late)}, which the file's first rows lack.")
    result = table.finish()
    naming.check_ignored(notes)
    return result


def _schema(manifest: Manifest | None) -> Schema:
    return schema_of(manifest) if manifest else Schema(names=())


def _likely_form(first: pl.DataFrame, layout: Layout, notes: list[str]) -> type[Readings]:
    if layout.label:
        cause = "It is labelled"
    elif not layout.time:
        cause = "It has no column of times"
    elif looks_like_flows(first):
        cause = "It has source and destination addresses"
    else:
        return Samples
    notes.append(f"{cause}, so its rows are independent records; --kind signals overrides that.")
    return Records


def _chosen_rows(frames: Iterable[pl.DataFrame], options: TableOptions) -> Iterator[pl.DataFrame]:
    for frame in frames:
        for name, value in options.where.items():
            column = find_column(name, frame.columns, "--where")
            frame = frame.filter(as_text(frame[column]) == value)
        if frame.height:
            yield frame


def read_tables(
    paths: Sequence[Path], options: TableOptions, manifest: Manifest | None = None
) -> list[Dataset]:
    """A dataset for each file, spelled alike; but one in all where each has other signals."""
    datasets, names = [], dict[str, None]()
    signals = 0
    for path in paths:
        dataset = read_table(path, options, manifest)
        if isinstance(samples := dataset.readings, Samples):
            samples = replace(samples, names=tuple(respell(samples.names, list(names))))
            dataset = replace(dataset, readings=samples)
            names |= dict.fromkeys(samples.names)
            signals += len(samples.names)
        datasets.append(dataset)
    are_apart = signals == len(names) and all(isinstance(d.readings, Samples) for d in datasets)
    return [combine(datasets)] if are_apart and datasets else datasets


def combine(datasets: Sequence[Dataset]) -> Dataset:
    """Records end to end. Signals, and logs of flows with those of requests, by time."""
    if len(datasets) == 1:
        return datasets[0]
    if len({type(dataset.readings) for dataset in datasets}) > 1:
        raise WheeltapError("some of the files hold signals and some records: choose with --kind")
    notes = [f"{dataset.name}: {note}" for dataset in datasets for note in dataset.notes]
    readings = join([dataset.readings for dataset in datasets])
    parts = [dataset.labels for dataset in datasets if dataset.labels is not None]
    labels = np.concatenate(parts) if len(parts) == len(datasets) else None
    if isinstance(readings, Samples):
        merged = merge(readings.times, readings.values, None, notes)
        readings = Samples(readings.names, merged.times, merged.values)
        labels = merged.labels(labels)
    elif readings.times is not None and are_requests(readings).any():
        order = interleaved([times for d in datasets if (times := d.readings.times) is not None])
        readings, labels = readings.take(order), None if labels is None else labels[order]
    return Dataset(datasets[0].name, readings, labels, tuple(notes))
