"""`train`, `learn` and `forget`, for any family of models."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from typing import Protocol

import msgspec
import torch

from wheeltap_edge.families.registry import usual_kind
from wheeltap_edge.names import some_names
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.manifest import Step, Verdict
from wheeltap_proto.model import Model
from wheeltap_proto.registry import Registry
from wheeltap_proto.training import TrainOptions, Tuning
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.digests import by_digest, unlearned
from wheeltap_server.learn.exclusions import without_excluded
from wheeltap_server.learn.findings import LeftOut, with_findings
from wheeltap_server.learn.fit import default_device, seeded
from wheeltap_server.learn.naming.training import keep_names
from wheeltap_server.learn.progress import Progress, unreported
from wheeltap_server.learn.signals.tuning import (
    of_limits,
    require_tunable,
    tune,
    tuned,
    with_limits,
)


class Trainer(Protocol):
    """Makes models of one family. It runs seeded, and leaves the lineage alone."""

    def train(
        self,
        datasets: Sequence[Dataset],
        options: TrainOptions,
        *,
        progress: Progress,
        device: torch.device,
    ) -> Model: ...

    def learn(
        self,
        model: Model,
        datasets: Sequence[Dataset],
        options: TrainOptions,
        *,
        regime: str,
        checks: Sequence[Dataset],
        faults: Sequence[Dataset],
        progress: Progress,
        device: torch.device,
    ) -> tuple[Model, Verdict]: ...

    def forget(
        self, model: Model, regime: str, *, progress: Progress, device: torch.device
    ) -> Model: ...


TRAINERS = Registry[Trainer](
    "trainers",
    {
        "signals": "wheeltap_server.learn.blocks.training:TRAINER",
        "records": "wheeltap_server.learn.records.training:TRAINER",
    },
)


def train(
    datasets: Sequence[Dataset],
    options: TrainOptions,
    progress: Progress = unreported,
    device: torch.device | None = None,
    *,
    kind: str | None = None,
    trainer: Trainer | None = None,
) -> Model:
    """`kind` names the family, if not the usual one. `trainer` may bring a config of its own."""
    kind = _checked_kind(datasets, kind)
    if options.cycle and kind != "signals":
        raise WheeltapError(f"only signals have cycles, and not {kind}: leave out --cycle")
    trainer = trainer or TRAINERS[kind]
    tuning = _tuning(options, kind)
    kept, excluded = without_excluded(datasets, options)
    named: list[Dataset] = []
    for dataset in kept:
        name = _unused(dataset.name, {d.name for d in named})
        named.append(replace(dataset.without_unlabelled_records(), name=name))
    with seeded(options.seed):
        model = trainer.train(named, options, progress=progress, device=device or default_device())
    digests = tuple(by_digest(datasets, options))
    step = Step(action="train", regimes=tuple(_regimes(model)), digests=digests)
    units = {name: unit for dataset in datasets for name, unit in dataset.units.items()}
    model = tuned(model.with_manifest(units=units | model.manifest.units), tuning)
    return _concluded(model, (), step, excluded)


def learn(
    model: Model,
    datasets: Sequence[Dataset],
    options: TrainOptions,
    *,
    regime: str | None = None,
    checks: Sequence[Dataset] = (),
    faults: Sequence[Dataset] = (),
    force: bool = False,
    progress: Progress = unreported,
    device: torch.device | None = None,
) -> Model:
    """Add `datasets` to a regime, or as a new one. The verdict ends the new model's lineage.

    `checks` are real rows, normal unless labelled otherwise. `faults` must still be caught.
    Datasets that the model has learned are passed over. If all are, it is returned as it is.
    """
    trainer = _trainer_of(model)
    _checked_kind([*datasets, *checks, *faults], model.manifest.kind)
    tuning = _tuning(options, model.manifest.kind)
    if not (new := unlearned(model, datasets, options)):
        return tune(model, tuning)
    repeats = [each.name for each in datasets if not any(each is kept for kept in new.values())]
    datasets, excluded = without_excluded([*new.values()], options)
    if repeats:
        excluded = [LeftOut(f"Left out, as learned already: {some_names(repeats)}."), *excluded]
    base = tuned(model, tuning)
    regime = (regime or "").strip() or _unused(datasets[0].name, _regimes(model))
    with seeded(options.seed):
        updated, verdict = trainer.learn(
            with_limits(base, of=None),  # rows that break one alarm still, and that is no objection
            datasets,
            msgspec.structs.replace(options, limit=()),
            regime=regime,
            checks=checks,
            faults=faults,
            progress=progress,
            device=device or default_device(),
        )
    if verdict.objections and not force:
        raise UpdateRefusedError(
            f"the update is refused, and the old model stays: {'; '.join(verdict.objections)}. "
            "Leave the faulty rows out, or accept this with --force"
        )
    step = Step(
        action="learn", regimes=(regime,), parent=model.version, verdict=verdict, digests=(*new,)
    )
    updated = with_limits(updated, of=base).with_manifest(units=base.manifest.units)
    updated = keep_names(model, updated, progress, device)
    return _concluded(updated, model.manifest.lineage, step, excluded)


def forget(
    model: Model, regime: str, progress: Progress = unreported, device: torch.device | None = None
) -> Model:
    trainer, known = _trainer_of(model), _regimes(model)
    if regime not in known:
        raise WheeltapError(f"the model has no regime {regime!r}: name one of {some_names(known)}")
    if len(known) == 1:
        raise WheeltapError(
            f"{regime!r} is the model's only regime: learn another first, or train a new model"
        )
    with seeded(0):
        updated = trainer.forget(
            model, regime, progress=progress, device=device or default_device()
        )
    step = Step(action="forget", regimes=(regime,), parent=model.version)
    return keep_names(model, updated, progress, device).with_manifest(
        lineage=(*model.manifest.lineage, step), units=model.manifest.units
    )


def _tuning(options: TrainOptions, kind: str) -> Tuning:
    """Other families pass over a budget, as they do over the other options of signals."""
    tuning = options.tuning if kind == "signals" else Tuning(limit=options.limit, unit=options.unit)
    require_tunable(kind, tuning)
    return tuning


def _concluded(model: Model, earlier: Sequence[Step], step: Step, excluded: Sequence[str]) -> Model:
    """Findings are only of the last step, so the lineage keeps those on what was left out."""
    model = with_findings(model, excluded, of_limits(model.manifest))
    step = msgspec.structs.replace(step, left_out=model.manifest.left_out)
    return model.with_manifest(lineage=(*earlier, step), left_out=())


def _checked_kind(datasets: Sequence[Dataset], kind: str | None) -> str:
    if not datasets:
        raise WheeltapError("there is nothing to learn from: give at least one file")
    kind = kind or usual_kind(datasets[0].readings)
    for dataset in datasets:
        dataset.require_kind(kind)
    return kind


def _trainer_of(model: Model) -> Trainer:
    if not model.state:
        raise WheeltapError(
            "this is an agent's copy of the model, which cannot learn: use the server's file"
        )
    return TRAINERS[model.manifest.kind]


def _regimes(model: Model) -> list[str]:
    return [regime.name for regime in model.manifest.regimes]


def _unused(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}-{number}" for number in count(2))
    return name if name not in taken else next(n for n in numbered if n not in taken)
