"""What a worker does with the names of confirmed faults."""

from dataclasses import replace

import numpy as np
import torch

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.naming import Example
from wheeltap_proto.times import to_micros
from wheeltap_server.fleet.jobs.task import NamedFault, Task
from wheeltap_server.learn.naming import training
from wheeltap_server.learn.naming.namer import Remembered
from wheeltap_server.learn.progress import Progress


def renamed(task: Task, base: Model, progress: Progress, device: torch.device) -> Model:
    """For a job that only teaches a name, or forgets one or an example of it."""
    if task.action == "name":
        lessons = [_remember(base, fault) for fault in task.named if fault.case.is_of(task.case)]
        if not lessons:
            raise WheeltapError("that fault or its name was withdrawn meanwhile")
        return training.name(base, lessons, progress, device, replacing=task.case)
    if case := task.case:
        return training.forget_examples(base, lambda e: e.case.is_of(case), progress, device)
    return training.forget_name(base, task.fault or "", progress, device)


def with_names_again(
    task: Task, base: Model | None, model: Model, progress: Progress, device: torch.device
) -> Model:
    """A model that was trained anew keeps the old one's names, wherever they came from.

    Those of confirmed faults are taught again from their rows, which is more exact.
    """

    if not (task.named or (base and base.faults)):
        return model

    def has_no_rows(example: Example) -> bool:
        return not any(fault.case.is_of(example.case) for fault in task.named)

    kept, lost = training.inherited(base, model) if base else ([], [])
    lessons = [each for each in kept if has_no_rows(each.example)]
    findings = [*model.manifest.findings]
    findings += [
        f"{example.fault!r} of {example.case.source} was not kept: this model lacks some of the "
        "signals that it showed in."
        for example in filter(has_no_rows, lost)
    ]
    for fault in task.named:
        try:
            lessons.append(_remember(model, fault))
        except WheeltapError as error:
            findings.append(f"{fault.name!r} was not taught again: {error}.")
    named = training.name(model, lessons, progress, device) if lessons else model
    if named is not model:
        findings += named.manifest.findings
    # To the server, this is still the one step that began a model.
    return named.with_manifest(lineage=model.manifest.lineage, findings=tuple(findings))


def _remember(model: Model, fault: NamedFault) -> Remembered:
    """The rows before the fault only warm the detector up, and may hold another incident."""
    dataset = fault.rows.dataset()
    is_fault = np.asarray(dataset.readings.times) >= to_micros(fault.case.start)
    labelled = replace(dataset, labels=np.where(is_fault, "fault", "normal").astype(object))
    return training.remember(model, labelled, fault.name, case=fault.case)
