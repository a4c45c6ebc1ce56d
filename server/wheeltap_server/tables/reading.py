"""From files to datasets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.families.family import Schema
from wheeltap_edge.families.records.rows import are_requests
from wheeltap_edge.families.registry import FAMILIES, schema_of
from wheeltap_edge.formats.flow_fields import interleaved
from wheeltap_edge.formats.flows import is_flow_log, reads_flows
from wheeltap_edge.names import respell
from wheeltap_edge.readings import Machine, Readings, Records, Samples, join
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_server.learn.blocks.cycle_survey import BY_ROW
from wheeltap_server.learn.blocks.waveforms import as_rows
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.captures import is_capture
from wheeltap_server.tables.cycles import side_by_side
from wheeltap_server.tables.files import read_frames, start_of
from wheeltap_server.tables.flow_logs import read_captured, read_flow_log
from wheeltap_server.tables.gathering import gather
from wheeltap_server.tables.machines import merge_machines
from wheeltap_server.tables.merging import merge
from wheeltap_server.tables.messages import Messages
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.scan import Scan
from wheeltap_server.tables.wav import in_turn, is_wav, read_wav


def read_table(path: Path, options: TableOptions, manifest: Manifest | None = None) -> Dataset:
    """With a model's manifest, the file is read as that model's kind, and by its names."""
    scan, schema, form = Scan(), _schema(manifest), _form(options, manifest)
    notes = scan.notes
    try:
        start = start_of(path)
        takes_flows = not options.kind or FAMILIES[options.kind].readings is Records
        if is_wav(start):
            dataset = Dataset("", read_wav(path, options, notes))
        elif is_capture(start):
            dataset = Dataset("", *read_captured(path, options, notes))
        elif takes_flows and is_flow_log(start) and reads_flows(schema.names):
            dataset = Dataset("", *read_flow_log(path, options, scan))
        else:
            is_signals = form is Samples or not (form or options.label)
            key = (options.asset_column or schema.asset_column or "").rpartition(".")[2]
            is_table = options.time or (key and f'"{key}"'.encode() in start)
            messages = Messages(options, schema.names) if is_signals and not is_table else None
            frames = read_frames(path, start, options, messages, scan)
            dataset = gather(frames, options, schema, form, scan)
        if options.asset_column and not (dataset.asset_column or schema.asset_column):
            raise WheeltapError("it is no table, so it has no --asset-column: leave that out")
    except WheeltapError as error:
        raise WheeltapError(f"cannot read {path}: {error}") from error
    return _named(dataset, Path(path.name.removesuffix(".gz")).stem, scan, options)


def read_frame(
    frame: pl.DataFrame, name: str, options: TableOptions, manifest: Manifest | None = None
) -> Dataset:
    """A data frame, as a Parquet file of it would be read."""
    scan, form = Scan(), _form(options, manifest)
    try:
        dataset = gather([frame], options, _schema(manifest), form, scan)
    except WheeltapError as error:
        raise WheeltapError(f"cannot read {name}: {error}") from error
    return _for_model(_named(dataset, name, scan, options), manifest)


def _named(dataset: Dataset, name: str, scan: Scan, options: TableOptions) -> Dataset:
    notes = tuple(dict.fromkeys(scan.notes))
    return replace(dataset, name=name, notes=notes, timezone=options.timezone)


def _for_model(dataset: Dataset, manifest: Manifest | None) -> Dataset:
    """A file may be named after a known machine. A model of waveforms reads a row a block."""
    if dataset.name in _schema(manifest).machines:
        return dataset.of_machine(Machine(dataset.name))
    analysis = _schema(manifest).waveforms
    return as_rows(dataset, analysis) if analysis else dataset


def _form(options: TableOptions, manifest: Manifest | None) -> type[Readings] | None:
    kind = manifest.kind if manifest else options.kind
    return FAMILIES[kind].readings if kind else None


def _schema(manifest: Manifest | None) -> Schema:
    return schema_of(manifest) if manifest else Schema(names=())


def read_tables(
    paths: Sequence[Path], options: TableOptions, manifest: Manifest | None = None
) -> list[Dataset]:
    """A dataset for each file, spelled alike; but one in all where each has other signals."""
    datasets, names = [], dict[str, None]()
    signals = 0
    for path in paths:
        dataset = read_table(path, options, manifest)
        if isinstance(samples := dataset.readings, Samples):
            spelled = dict(zip(samples.names, respell(samples.names, list(names)), strict=True))
            units = {spelled[name]: unit for name, unit in samples.units.items()}
            samples = replace(samples, names=tuple(spelled.values()), units=units)
            dataset = replace(dataset, readings=samples)
            names |= dict.fromkeys(samples.names)
            signals += len(samples.names)
        datasets.append(dataset)
    if options.cycle == BY_ROW or manifest:
        datasets = side_by_side(datasets, _schema(manifest).names)
    are_apart = signals == len(names) and all(isinstance(d.readings, Samples) for d in datasets)
    datasets = [combine(datasets)] if are_apart and datasets else in_turn(datasets)
    return [_for_model(dataset, manifest) for dataset in datasets]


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
    column, machines = next(filter(None, (d.asset_column for d in datasets)), None), None
    if isinstance(readings, Samples):
        if column:
            merged, machines = merge_machines(
                *_owners(datasets), readings.times, readings.values, None, notes
            )
        else:
            merged = merge(readings.times, readings.values, None, notes)
        units = {name: unit for dataset in datasets for name, unit in dataset.units.items()}
        readings = Samples(readings.names, merged.times, merged.values, units=units)
        labels = merged.labels(labels)
    elif readings.times is not None and are_requests(readings).any():
        order = interleaved([times for d in datasets if (times := d.readings.times) is not None])
        readings, labels = readings.take(order), None if labels is None else labels[order]
    name, zone = datasets[0].name, datasets[0].timezone
    return Dataset(name, readings, labels, tuple(notes), zone, machines, column)


def _owners(datasets: Sequence[Dataset]) -> tuple[NDArray[np.int32], list[str]]:
    """Each row's machine, as its place among the ids. A file without ids gives its own name."""
    parts = [(name, len(p.readings)) for d in datasets for name, p in d.by_machine().items()]
    places = {name: at for at, name in enumerate(dict(parts))}
    codes = np.array([places[name] for name, _ in parts], np.int32)
    return codes.repeat([rows for _, rows in parts]), list(places)
