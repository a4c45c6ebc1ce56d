"""Several files at once."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wheeltap_edge.names import match_names
from wheeltap_edge.readings import Samples, join
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.merging import merge, merge_labels
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table


def read_tables(
    paths: Sequence[Path], options: TableOptions, manifest: Manifest | None = None
) -> list[Dataset]:
    """A dataset for each file, spelled alike; but one in all where each has other signals."""
    datasets, names = [], dict[str, None]()
    signals = 0
    for path in paths:
        dataset = read_table(path, options, manifest)
        if isinstance(samples := dataset.readings, Samples):
            spelled = {own: first for first, own in match_names(list(names), samples.names).items()}
            samples = replace(samples, names=tuple(spelled.get(n, n) for n in samples.names))
            dataset = replace(dataset, readings=samples)
            names |= dict.fromkeys(samples.names)
            signals += len(samples.names)
        datasets.append(dataset)
    are_apart = signals == len(names) and all(isinstance(d.readings, Samples) for d in datasets)
    return [combine(datasets)] if are_apart and datasets else datasets


def combine(datasets: Sequence[Dataset]) -> Dataset:
    """Records end to end, and signals by time."""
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
        labels = None if labels is None else merge_labels(labels, merged)
    return Dataset(datasets[0].name, readings, labels, tuple(notes))
