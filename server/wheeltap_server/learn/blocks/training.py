"""The trainer of a model of blocks: it fits a stage, and has the signals family learn its rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from typing import cast

import msgspec
import numpy as np
import torch
from msgspec.structs import replace

from wheeltap_edge.blocks.analysis import Analysis
from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.stages import PIPELINE, Stage, stage_of, without_stage
from wheeltap_edge.blocks.vibration import frame_of
from wheeltap_edge.blocks.waveform_explanation import units_of
from wheeltap_edge.blocks.waveform_spec import WaveformSpec
from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Samples, join
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Verdict
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.blocks import cycles, waveforms
from wheeltap_server.learn.blocks.cycle_survey import hint
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.signals.survey import spelled_as
from wheeltap_server.learn.signals.training import SignalTrainer

_BASELINE_CYCLES = 10  # that a change is measured from, so that a repair is soon no change
_NOISE = 1.3  # times a week's highest noise, since one cycle alarms with no second to confirm it
_UNEASY_CYCLES = 20  # just under the threshold close an incident
_MOST_GROWTH = (
    3.5  # of the drift that was seen. Levels have little noise, so all their spread grows
)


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
        if options.cycle:
            return self._train_cycles(datasets, options, progress, device)
        if (analysis := waveforms.fit_analysis(datasets, Analysis.of(options))).channels:
            return self._train_waveforms(datasets, analysis, options, progress, device)
        if options.rpm is not None:
            raise WheeltapError("--rpm is for waveforms, and there is none: leave it out")
        model = self.inner.train(datasets, options, progress=progress, device=device)
        if finding := hint(cast(Samples, datasets[0].readings)):
            return model.with_manifest(findings=(*model.manifest.findings, finding))
        return model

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
        stage = stage_of(model.manifest)
        if isinstance(stage, CycleSpec):
            stage = replace(stage, off=options.off or stage.off)
            cuts = [_cuts(each, stage, options) for each in (datasets, checks, faults)]
            stage, options = cycles.with_regime(stage, regime, cuts[0]), replace(options, off=None)
            datasets, checks, faults = ([cut.features(stage) for cut in each] for each in cuts)
        elif isinstance(stage, WaveformSpec):
            analysis = stage.analysis
            rows, checked, confirmed = (
                [
                    r
                    for d in each
                    if len((r := waveforms.as_rows(d, analysis, options.normal)).readings)
                ]
                for each in (datasets, checks, faults)
            )
            if not rows:
                raise WheeltapError("the waveforms are too short to fill a block: give longer ones")
            stage = replace(
                stage,
                ranges=(*stage.ranges, waveforms.range_of(regime, rows, stage, options.normal)),
            )
            datasets, checks, faults = (
                [waveforms.judged(each, analysis) for each in group]
                for group in (rows, checked, confirmed)
            )
        elif options.cycle:
            raise WheeltapError("the model was trained without --cycle: train a new one with it")
        updated, verdict = self.inner.learn(
            without_stage(model),
            datasets,
            options,
            regime=regime,
            checks=checks,
            faults=faults,
            progress=progress,
            device=device,
        )
        return _with_stage(updated, stage), verdict

    def forget(
        self, model: Model, regime: str, *, progress: Progress, device: torch.device
    ) -> Model:
        if isinstance(stage := stage_of(model.manifest), WaveformSpec):
            stage = replace(stage, ranges=tuple(r for r in stage.ranges if r.regime != regime))
        elif stage:
            kept = tuple(each for each in stage.templates if each.regime != regime)
            stage = replace(stage, templates=kept)
        updated = self.inner.forget(without_stage(model), regime, progress=progress, device=device)
        return _with_stage(updated, stage)

    def _train_waveforms(
        self,
        datasets: Sequence[Dataset],
        analysis: Analysis,
        options: TrainOptions,
        progress: Progress,
        device: torch.device,
    ) -> Model:
        rows = [waveforms.as_rows(dataset, analysis, options.normal) for dataset in datasets]
        if min(len(each.readings) for each in rows) < self.inner.config.fewest_rows:
            rows = [_end_to_end(rows)]  # such as a file for each snapshot
        # Short blocks must not close an incident at each lull within a second.
        detection, rate, block = self.inner.detection, analysis.rate or 1, analysis.block or 1
        hold = max(detection.hold, frame_of(block, rate) // block)
        inner = with_fields(self.inner, detection=replace(detection, hold=hold))
        features = [waveforms.judged(each, analysis) for each in rows]
        model = inner.train(features, options, progress=progress, device=device)
        schema = schema_of(model.manifest)
        assert schema.grid
        spec = WaveformSpec(
            analysis=analysis,
            names=schema.names,
            grid=schema.grid,
            silence=schema.silence,
            unused=schema.unused or (),
        )
        ranges = (waveforms.range_of(each.name, [each], spec, options.normal) for each in rows)
        units = {name: unit for each in analysis.channels for name, unit in units_of(each).items()}
        found = (
            f"Waveforms at {rate:g} Hz, judged in blocks of {block:,} samples: "
            f"{some_names(analysis.channels)}. Velocities take their samples as g."
        )
        spec = replace(spec, ranges=tuple(ranges))
        return _with_stage(model.with_manifest(units=units), spec, [found])

    def _train_cycles(
        self,
        datasets: Sequence[Dataset],
        options: TrainOptions,
        progress: Progress,
        device: torch.device,
    ) -> Model:
        spec = cycles.fit_cycles(datasets, options)
        cuts = _cuts(datasets, spec, options)
        regimes = [[cut] for cut in cuts]
        if min((len(cut.normal) for cut in cuts), default=0) < cycles.FEWEST_CYCLES:
            regimes = [cuts]  # such as a file for each batch
        for group in regimes:
            spec = cycles.with_regime(spec, group[0].dataset.name if group else "", group)
        features = [_end_to_end([cut.features(spec) for cut in group]) for group in regimes]
        inner = _for_cycles(self.inner)
        model = inner.train(features, replace(options, off=None), progress=progress, device=device)
        return _with_stage(model, spec, cycles.findings(spec, cuts))


def _for_cycles(trainer: SignalTrainer) -> SignalTrainer:
    """A cycle sums up many readings, so fewer of them say as much."""
    config, detection = trainer.config, trainer.detection
    growth = tuple(min(each, _MOST_GROWTH) for each in config.most_growth)
    noise = (_NOISE,) * len(config.noise)
    return with_fields(
        trainer,
        config=replace(config, baseline=_BASELINE_CYCLES, most_growth=growth, noise=noise),
        detection=replace(detection, delay=1, uneasy=detection.hold / _UNEASY_CYCLES),
    )


def _cuts(datasets: Sequence[Dataset], spec: CycleSpec, options: TrainOptions) -> list[cycles.Cut]:
    """Of the datasets that hold a whole cycle."""
    optional = set(spec.schema.optional)
    for dataset in datasets:
        needed = [name for name in spec.names if name not in optional]
        spelled_as(needed, dataset.name, cast(Samples, dataset.readings))
    cuts = (cycles.Cut.of(dataset, spec, options.normal) for dataset in datasets)
    return [cut for cut in cuts if cut.cycles]


def _end_to_end(datasets: Sequence[Dataset]) -> Dataset:
    labels = [dataset.labels for dataset in datasets if dataset.labels is not None]
    return with_fields(
        datasets[0],
        readings=join([dataset.readings for dataset in datasets]),
        labels=np.concatenate(labels) if len(labels) == len(datasets) else None,
    )


def _with_stage(model: Model, stage: Stage | None, found: Iterable[str] = ()) -> Model:
    if stage is None:
        return model
    return model.with_manifest(
        blocks=msgspec.to_builtins(stage),
        pipeline=max(PIPELINE, model.manifest.pipeline),
        findings=(*found, *model.manifest.findings),
    )


TRAINER = BlockTrainer(SignalTrainer())
