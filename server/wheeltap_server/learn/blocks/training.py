"""The trainer of a model of blocks: it fits a stage, and has the signals family learn its rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import torch

from wheeltap_edge.blocks.analysis import Analysis
from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.stages import stage_of, without_stage
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.readings import Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest, Verdict
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.blocks.cycle_stage import CycleStage
from wheeltap_server.learn.blocks.cycle_survey import hint
from wheeltap_server.learn.blocks.stage import Stage, refuse_others
from wheeltap_server.learn.blocks.waveform_stage import WaveformStage
from wheeltap_server.learn.blocks.waveforms import as_rows, fit_analysis
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.findings import with_findings
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.signals.training import SignalTrainer
from wheeltap_server.learn.validation import Comparison, verdict_of


@dataclass
class BlockTrainer:
    """Readings that hold no blocks pass straight through it."""

    inner: SignalTrainer

    def train(
        self,
        datasets: Sequence[Dataset],
        options: TrainOptions,
        *,
        progress: Progress,
        device: torch.device,
    ) -> Model:
        if (stage := _new_stage(datasets, options)) is None:
            model = self.inner.train(datasets, options, progress=progress, device=device)
            return with_findings(
                model, after=filter(None, [hint(cast(Samples, datasets[0].readings))])
            )
        stage, features, theirs, found = stage.taught(datasets, options, None)
        model = stage.tuned(self.inner).train(features, theirs, progress=progress, device=device)
        stage = stage.renamed({each.name: _regime_of(each, model) for each in features})
        return with_findings(stage.around(model), found)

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
    ) -> tuple[Model, Verdict]:
        learn = partial(self.inner.learn, regime=regime, progress=progress, device=device)
        if (stage := _stored_stage(model.manifest)) is None:
            refuse_others(options, "cycle", "rpm", "bearing")
            return learn(model, datasets, options, checks=checks, faults=faults)
        _require_one_machine([*datasets, *checks, *faults])
        stage, features, theirs, found = stage.taught(datasets, options, regime)
        inner, verdict = learn(without_stage(model), features, theirs, checks=(), faults=())
        updated = with_findings(stage.around(inner), found)
        # A new shape can hide a fault from the family, so real rows go through both whole models.
        given = (
            [rows for each in group if (rows := stage.readable(each, options.normal)).readings]
            for group in (datasets, checks, faults)
        )
        real = Comparison(model, updated, options.normal).checks(regime, *given)
        generated = [check for check in verdict.checks if check.evidence != "real"]
        return updated, verdict_of([*real, *generated])

    def forget(
        self, model: Model, regime: str, *, progress: Progress, device: torch.device
    ) -> Model:
        stage = _stored_stage(model.manifest)
        updated = self.inner.forget(without_stage(model), regime, progress=progress, device=device)
        return stage.renamed({regime: None}).around(updated) if stage else updated


def in_blocks(datasets: Sequence[Dataset], options: TrainOptions) -> Sequence[Dataset]:
    """Waveforms as a row for each block, for a caller that sets rows aside before training."""
    if options.cycle or not datasets or any(each.asset_column for each in datasets):
        return datasets
    analysis = fit_analysis(datasets, Analysis.of(options))
    return [as_rows(each, analysis, options.normal) for each in datasets]


def _stored_stage(manifest: Manifest) -> Stage | None:
    if (spec := stage_of(manifest)) is None:
        return None
    return CycleStage(spec) if isinstance(spec, CycleSpec) else WaveformStage(spec)


def _new_stage(datasets: Sequence[Dataset], options: TrainOptions) -> Stage | None:
    if options.cycle:
        _require_one_machine(datasets)
        return CycleStage.fitted(datasets, options)
    if (analysis := fit_analysis(datasets, Analysis.of(options))).channels:
        _require_one_machine(datasets)
        return WaveformStage.of(analysis)
    if options.rpm is not None:
        raise WheeltapError("--rpm is for waveforms, and there is none: leave it out")
    return None


def _require_one_machine(datasets: Sequence[Dataset]) -> None:
    if any(each.asset_column for each in datasets):
        raise WheeltapError(
            "--asset-column is not for cycles or waveforms: pick one machine with --where"
        )


def _regime_of(features: Dataset, model: Model) -> str:
    """Files that are alike become one regime."""
    if features.name in (regime.name for regime in model.manifest.regimes):
        return features.name
    scores = open_detector(model, AssetConfig(name="check")).feed(features.readings).scores
    votes = Counter(filter(None, scores.regime.tolist() if scores else ()))
    return max(votes, key=votes.__getitem__, default=model.manifest.regimes[0].name)


TRAINER = BlockTrainer(SignalTrainer())
