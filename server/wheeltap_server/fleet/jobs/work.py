"""What a worker does with a task: the same reading and training as the file commands."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from wheeltap_edge.families.registry import open_detector, schema_of
from wheeltap_edge.readings import Readings, pack
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.model import Model
from wheeltap_server.fleet.jobs.devices import choose_device
from wheeltap_server.fleet.jobs.naming import renamed, with_names_again
from wheeltap_server.fleet.jobs.reading import Fetch, read_files
from wheeltap_server.fleet.jobs.task import Excerpt, Failed, Outcome, Reading, Task, Trained
from wheeltap_server.learn import training
from wheeltap_server.learn.blocks.training import in_blocks
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.exclusions import is_excluded
from wheeltap_server.learn.progress import Advance, Progress

_LARGEST_CHECK_SHARE = 0.1
_FEWEST_CHECK_ROWS = 40  # fewer could judge nothing


def perform(task: Task, gpus: float, progress: Progress, fetch: Fetch) -> Outcome:
    device, why_cpu = choose_device(gpus)
    notes: tuple[str, ...] = ()
    try:
        progress(Advance("reading", 0.0, {}))
        base = Model.from_bytes(task.base) if task.base else None
        updated = base.manifest if base and task.action == "learn" else None
        live = [replace(rows, timezone=task.table.timezone) for rows in _datasets(task.rows)]
        read = read_files(Reading(task.files, task.table, updated), fetch)
        is_shared = updated and schema_of(updated).asset_column
        given = [*(each.of_machine(task.machine) if is_shared else each for each in read), *live]
        given = [*in_blocks(given, task.options)] if task.action == "train" else given
        split = [_hold_back(dataset, task) for dataset in given]
        notes = tuple(f"{each.name}: {note}" for each, _ in split for note in each.notes)
        model = _train(task, base, [dataset for dataset, _ in split], progress, device)
    except WheeltapError as error:
        return Failed(str(error), isinstance(error, UpdateRefusedError), notes)
    finally:
        torch.cuda.empty_cache()  # the worker lives on, and shares its GPU
    checks = tuple(
        Excerpt(_regime_of(model, each.name, held), pack(held)) for each, held in split if held
    )
    return Trained(model.to_bytes(), checks, str(device), gpus, notes, why_cpu)


def _regime_of(model: Model, name: str, rows: Readings) -> str:
    """Files that are alike become one regime, so the model is asked where their rows belong."""
    taught = model.manifest.lineage[-1].regimes
    if len(taught) > 1 and (
        scores := open_detector(model, AssetConfig(name=name)).feed(rows).scores
    ):
        for regime, _ in Counter(scores.regime.tolist()).most_common():
            if regime in taught:
                return str(regime)
    return name if name in taught else taught[0]


def _train(
    task: Task,
    base: Model | None,
    datasets: list[Dataset],
    progress: Progress,
    device: torch.device,
) -> Model:
    if base is None or task.action == "train":
        model = training.train(datasets, task.options, progress, device, kind=task.table.kind)
        model = with_names_again(task, base, model, progress, device)
    elif task.fault or task.case:
        model = renamed(task, base, progress, device)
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
    return model


def _datasets(excerpts: Sequence[Excerpt]) -> list[Dataset]:
    return [excerpt.dataset() for excerpt in excerpts]


def _hold_back(dataset: Dataset, task: Task) -> tuple[Dataset, Readings | None]:
    """Set the last normal rows aside, to judge later updates by. Of like machines, the last's."""
    *_, last = dataset.by_machine().values()
    normal = np.flatnonzero(last.is_normal(task.options.normal) & ~is_excluded(last, task.options))
    count = min(task.check_rows, int(len(normal) * _LARGEST_CHECK_SHARE))
    if count < _FEWEST_CHECK_ROWS:
        return dataset, None
    is_held = np.zeros(len(dataset.readings), bool)
    is_held[normal[-count:] - len(last.readings)] = True
    notes = *dataset.notes, f"{count} rows were held back to judge later updates."
    return replace(dataset.take(~is_held), notes=notes), last.readings.take(normal[-count:])
