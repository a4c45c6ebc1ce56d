"""`name`, forgetting a name, and keeping names through an update or a new training."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, cast

import torch
from msgspec.structs import replace

from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import counted, some_names
from wheeltap_edge.readings import Samples, pack
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Step
from wheeltap_proto.model import Model
from wheeltap_proto.naming import EarlierCase, Example, checked_name
from wheeltap_proto.times import to_datetime
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.fit import default_device
from wheeltap_server.learn.naming.config import CONFIG
from wheeltap_server.learn.naming.memory import Memory, unpack
from wheeltap_server.learn.naming.namer import Remembered, with_namer
from wheeltap_server.learn.naming.residuals import impacts_of, limits_of, sighting_of
from wheeltap_server.learn.progress import Progress, unreported
from wheeltap_server.learn.signals.survey import spelled_as

_TELLING = 0.5  # of an example's largest residual


def remember(
    model: Model,
    dataset: Dataset,
    fault: str,
    *,
    normal: str | None = None,
    case: EarlierCase | None = None,
) -> Remembered:
    """Without a `case`, incidents will refer to the dataset and the time of the fault in it."""
    fault = checked_name(fault)
    if model.manifest.kind != "signals":
        raise WheeltapError(
            f"only faults in signals can be named, and this model reads {model.manifest.kind}: "
            "teach it classes with `wheeltap train --label`"
        )
    dataset.require_kind(model.manifest.kind)
    schema = schema_of(model.manifest)
    needed = [name for name in schema.names if name not in schema.optional]
    spelled_as(needed, dataset.name, cast(Samples, dataset.readings))
    sighting = sighting_of(model, dataset, normal)
    if sighting is None or len(sighting.times) < CONFIG.fewest_rows:
        rows = "rows" if dataset.labels is None else "faulty rows"
        raise WheeltapError(
            f"the model finds {'no incident' if sighting is None else 'too short an incident'} in "
            f"the {rows} of {dataset.name}, so there is nothing to know the fault by: give at "
            f"least {CONFIG.fewest_rows} rows that it alarms on"
        )
    times, normalised, expert = sighting
    start, end = to_datetime(int(times.min())), to_datetime(int(times.max()))
    rows_and_labels = pack(dataset.readings) + dataset.is_normal(normal).tobytes()
    example = Example(
        fault=fault,
        case=case or EarlierCase(source=dataset.name, start=start, end=end),
        rows=len(times),
        lesson=hashlib.sha256(rows_and_labels).hexdigest()[:16],
        impacts=impacts_of(model, dataset, times),
    )
    limits = torch.from_numpy(limits_of(model)[expert])
    return Remembered(example, Memory.of(torch.from_numpy(normalised), limits))


def name(
    model: Model,
    lessons: Sequence[Remembered],
    progress: Progress = unreported,
    device: torch.device | None = None,
    *,
    replacing: EarlierCase | None = None,
) -> Model:
    """Add these examples. Rows that the model knows already only take their new name.

    If that changes nothing, the model is returned as it is.
    """
    known = {each.example.lesson: each for each in _remembered_by(model)}
    before, findings = _names(known), []
    known = {key: each for key, each in known.items() if not each.example.case.is_of(replacing)}
    for example, memory in lessons:
        others = (fault for lesson, fault in _names(known).items() if lesson != example.lesson)
        spelling = {fault.casefold(): fault for fault in others}
        example = replace(example, fault=spelling.get(example.fault.casefold(), example.fault))
        if (was := known.get(example.lesson)) and was.example.fault != example.fault:
            findings.append(f"{example.case.source} is no longer {was.example.fault!r}.")
        known[example.lesson] = Remembered(example, memory)
        findings.append(f"{example.case.source} has {counted(example.rows, 'row')} of the fault.")
    if (after := _names(known)) == before:
        return model
    if len(known) > CONFIG.most_examples:
        raise WheeltapError(
            f"a model can hold {CONFIG.most_examples} examples of faults, and this one would have "
            f"{len(known)}: give fewer, or forget a name first"
        )
    faults = [after[each.example.lesson] for each in lessons]
    examples = Counter(after.values())
    findings += [f"{f!r} has {counted(examples[f], 'example')}." for f in dict.fromkeys(faults)]
    stepped = _stepped(model, "name", faults, findings)
    return with_namer(stepped, [*known.values()], progress, device or default_device())


def forget_name(
    model: Model, fault: str, progress: Progress = unreported, device: torch.device | None = None
) -> Model:
    wanted = " ".join(fault.split()).casefold()
    updated = forget_examples(model, lambda e: e.fault.casefold() == wanted, progress, device)
    if updated is model:
        advice = f"give one of {some_names(model.faults)}" if model.faults else "it knows no names"
        raise WheeltapError(f"the model has no fault named {fault!r}: {advice}")
    return updated


def forget_examples(
    model: Model,
    is_meant: Callable[[Example], bool],
    progress: Progress = unreported,
    device: torch.device | None = None,
) -> Model:
    """If none is meant, the model is returned as it is."""
    known = _remembered_by(model)
    if not (faults := [each.example.fault for each in known if is_meant(each.example)]):
        return model
    kept = [each for each in known if not is_meant(each.example)]
    return with_namer(_stepped(model, "forget", faults), kept, progress, device or default_device())


def keep_names(
    old: Model, new: Model, progress: Progress = unreported, device: torch.device | None = None
) -> Model:
    """`new` reads the same signals, but its residuals may have other limits."""
    if not old.manifest.naming:
        return new
    return with_namer(new, _remembered_by(old), progress, device or default_device())


def inherited(old: Model, new: Model) -> tuple[list[Remembered], list[Example]]:
    """The examples that a model trained anew can take over, and those that it cannot see.

    It must read every signal that tells of one. Replay allows for its other limits.
    """
    kept, lost = [], []
    were = {name: at for at, name in enumerate(_signals_of(old))}
    places = [were.get(name, -1) for name in _signals_of(new)]
    for example, memory in _remembered_by(old) if old.memories else ():
        sizes = memory.sizes.amax(0)
        if {*(sizes >= _TELLING * sizes.max()).nonzero()[:, 0].tolist()} <= {*places}:
            kept.append(Remembered(example, memory.rearranged(places)))
        else:
            lost.append(example)
    return kept, lost


def _signals_of(model: Model) -> Sequence[str]:
    return SignalSpec.of(model.manifest).names if model.manifest.kind == "signals" else ()


def _remembered_by(model: Model) -> list[Remembered]:
    if not model.state:
        raise WheeltapError("an agent's copy of a model takes no names: use the server's file")
    examples = model.manifest.naming.examples if model.manifest.naming else ()
    return list(map(Remembered, examples, unpack(model.memories, len(examples))))


def _names(known: dict[str, Remembered]) -> dict[str, str]:
    return {lesson: each.example.fault for lesson, each in known.items()}


def _stepped(
    model: Model,
    action: Literal["name", "forget"],
    faults: Sequence[str],
    findings: Sequence[str] = (),
) -> Model:
    step = Step(action=action, regimes=(), faults=(*dict.fromkeys(faults),), parent=model.version)
    return model.with_manifest(lineage=(*model.manifest.lineage, step), findings=(*findings,))
