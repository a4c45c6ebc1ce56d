"""`train`, `learn` and `forget` for signals.

Each set of rows gets an expert of its own, which is calibrated on them and never changed again.
Generative replay then teaches a new router to tell all the experts apart.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from msgspec.structs import replace

from wheeltap_edge.families.signals.spec import ExpertSpec, SignalSpec
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest, Regime, Verdict
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.signals import findings, judging, survey
from wheeltap_server.learn.signals.calibration import fit_expert
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.grouping import by_regime
from wheeltap_server.learn.signals.modes import split_at_steps
from wheeltap_server.learn.signals.panel import Panel
from wheeltap_server.learn.signals.router import fit_router
from wheeltap_server.learn.signals.series import Series, joined, normal_samples, series_of

FEWEST_ROWS = 40

Member = tuple[str, Expert]  # an expert, after the name of its regime


def train(
    datasets: Sequence[Dataset], options: TrainOptions, *, progress: Progress, device: torch.device
) -> Model:
    samples = normal_samples(datasets, options.normal)
    spec = survey.first_spec(dict(zip((d.name for d in datasets), samples, strict=True)), options)
    files = [
        series_of(dataset.name, parts, spec, len(dataset.readings))
        for dataset, parts in zip(datasets, samples, strict=True)
    ]
    members: list[Member] = []
    regimes, found = [], [*findings.of_signals(spec)]
    for group in by_regime(files, FEWEST_ROWS):
        series = joined(group)
        if len(group) > 1:
            found.append(f"Alike, and so one regime: {some_names([s.name for s in group])}.")
        members += _learned(series, spec, found, progress, device)
        regimes.append(Regime(series.name, series.rows))
    manifest = Manifest(
        kind="signals", spec=spec.stored(), regimes=tuple(regimes), findings=tuple(found)
    )
    return _model(manifest, members, progress, device)


def learn(
    model: Model,
    datasets: Sequence[Dataset],
    options: TrainOptions,
    *,
    regime: str,
    checks: Sequence[Dataset],
    faults: Sequence[Dataset],
    progress: Progress,
    device: torch.device,
) -> tuple[Model, Verdict]:
    """Rows that are labelled as faulty are not learned. They judge the update."""
    spec = survey.with_options(SignalSpec.of(model.manifest), options)
    for dataset in (*datasets, *checks, *faults):
        survey.spelled_as(spec.names, dataset.name, cast(Samples, dataset.readings))
    parts = [part for file in normal_samples(datasets, options.normal) for part in file]
    series = series_of(regime, parts, spec, sum(len(dataset.readings) for dataset in datasets))
    found: list[str] = []
    members = [*_members(model), *_learned(series, spec, found, progress, device)]
    sizes = {known.name: known.rows for known in model.manifest.regimes}
    sizes[regime] = sizes.get(regime, 0) + series.rows
    manifest = replace(
        model.manifest,
        spec=survey.with_new_habits(spec, parts).stored(),
        regimes=tuple(Regime(*entry) for entry in sizes.items()),
        findings=tuple(found),
    )
    updated = _model(manifest, members, progress, device)
    evidence = judging.RealRows(regime, datasets, checks, faults, options.normal)
    return updated, judging.judge(model, updated, evidence)


def forget(model: Model, regime: str, *, progress: Progress, device: torch.device) -> Model:
    regimes = tuple(known for known in model.manifest.regimes if known.name != regime)
    members = [member for member in _members(model) if member[0] != regime]
    return _model(replace(model.manifest, regimes=regimes, findings=()), members, progress, device)


def _learned(
    series: Series, spec: SignalSpec, found: list[str], progress: Progress, device: torch.device
) -> list[Member]:
    """An expert for each mode of the series. What was found is added to `found`."""
    if (rows := int(np.isfinite(series.values).sum(0).max())) < FEWEST_ROWS:
        running = " while the asset runs" if spec.off else ""
        raise WheeltapError(
            f"{series.name} has {rows} normal rows{running}, and learning needs "
            f"{FEWEST_ROWS}: give a longer history"
        )
    modes = [joined(group) for group in by_regime(split_at_steps(series), FEWEST_ROWS)]
    fits = [fit_expert(mode, spec, progress, device) for mode in modes]
    found += findings.of_regime(series, fits, spec)
    return [(series.name, fitted.expert) for fitted in fits]


def _members(model: Model) -> list[Member]:
    regimes = [known.regime for known in SignalSpec.of(model.manifest).experts]
    return list(zip(regimes, Panel.of(model).experts, strict=True))


def _model(
    manifest: Manifest, members: Sequence[Member], progress: Progress, device: torch.device
) -> Model:
    experts = [expert for _, expert in members]
    router = fit_router(experts, progress, device) if len(experts) > 1 else None
    units = tuple(
        ExpertSpec(
            regime=name,
            centre=tuple(e.centre.tolist()),
            scale=tuple(e.scale.tolist()),
            typical=float(e.typical) or None,
            constant=tuple(np.flatnonzero(e.constant).tolist()),
        )
        for name, e in members
    )
    spec = replace(SignalSpec.of(manifest), experts=units)
    return Panel(experts, router).to_model(replace(manifest, spec=spec.stored()))
