"""What a worker does with a task: the same reading and training as the file commands."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from wheeltap_edge.readings import pack
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.model import Model
from wheeltap_server.fleet.jobs.task import Excerpt, Failed, Outcome, Task, Trained
from wheeltap_server.learn import training
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.progress import Advance, Progress
from wheeltap_server.learn.validation import require_still_caught
from wheeltap_server.tables.reading import read_tables

_LARGEST_CHECK_SHARE = 0.1
_FEWEST_CHECK_ROWS = 40  # fewer could judge nothing


def perform(task: Task, gpus: float, progress: Progress) -> Outcome:
    # A cluster's GPUs may be logical ones, or its torch may be a CPU build.
    device = torch.device("cuda" if gpus and torch.cuda.is_available() else "cpu")
    try:
        progress(Advance("reading", 0.0, {}))
        base = Model.from_bytes(task.base) if task.base else None
        live = [replace(rows, timezone=task.table.timezone) for rows in _datasets(task.rows)]
        given = [*_read(task, base), *live]
        split = [_hold_back(dataset, task) for dataset in given]
        model = _train(task, base, [dataset for dataset, _ in split], progress, device)
    except WheeltapError as error:
        return Failed(str(error), was_refused=isinstance(error, UpdateRefusedError))
    regimes = model.manifest.lineage[-1].regimes
    checks = tuple(
        Excerpt(regimes[min(index, len(regimes) - 1)], sample)
        for index, (_, sample) in enumerate(split)
        if sample
    )
    return Trained(model.to_bytes(), checks, str(device), gpus)


def _train(
    task: Task,
    base: Model | None,
    datasets: list[Dataset],
    progress: Progress,
    device: torch.device,
) -> Model:
    if base is None or task.action == "train":
        model = training.train(datasets, task.options, progress, device, kind=task.table.kind)
    elif task.action == "forget":
        model = training.forget(base, task.regime or "", progress, device)
    else:
        model = training.learn(
            base,
            datasets,
            task.options,
            regime=task.regime,
            checks=_datasets(task.checks),
            faults=_datasets(task.faults),
            force=task.force,
            progress=progress,
            device=device,
        )
    if base and not task.force:
        require_still_caught(_datasets(task.faults), before=base, after=model)
    return model


def _read(task: Task, base: Model | None) -> list[Dataset]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(n), Path(file.name).name) for n, file in enumerate(task.files)]
        try:
            for path, file in zip(paths, task.files, strict=True):
                path.parent.mkdir()
                path.write_bytes(file.content)
            updated = base.manifest if base and task.action == "learn" else None
            return read_tables(paths, task.table, updated)
        except (WheeltapError, OSError, ValueError) as error:
            raise WheeltapError(re.sub(rf"{re.escape(folder)}/\d+/", "", str(error))) from error


def _datasets(excerpts: Sequence[Excerpt]) -> list[Dataset]:
    return [excerpt.dataset() for excerpt in excerpts]


def _hold_back(dataset: Dataset, task: Task) -> tuple[Dataset, bytes | None]:
    """Set the last normal rows aside, to judge later updates by."""
    normal = np.flatnonzero(dataset.is_normal(task.options.normal))
    count = min(task.check_rows, int(len(normal) * _LARGEST_CHECK_SHARE))
    if count < _FEWEST_CHECK_ROWS:
        return dataset, None
    is_held = np.zeros(len(dataset.readings), bool)
    is_held[normal[-count:]] = True
    rest = replace(
        dataset,
        readings=dataset.readings.take(~is_held),
        labels=None if dataset.labels is None else dataset.labels[~is_held],
        notes=(*dataset.notes, f"{count} rows were held back to judge later updates."),
    )
    return rest, pack(dataset.readings.take(is_held))
