"""The trainer of signals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import torch
from msgspec.structs import replace

from wheeltap_edge.families.signals.spec import SignalDetection
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.mixture import Lesson, MixtureTrainer
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.signals import findings, survey
from wheeltap_server.learn.signals.calibration import fit_expert
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.grouping import by_regime
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.signals.modes import split_at_steps
from wheeltap_server.learn.signals.rhythm import whole_cycles
from wheeltap_server.learn.signals.screening import screen
from wheeltap_server.learn.signals.series import Series, joined, normal_samples, series_of
from wheeltap_server.learn.validation import Probe

# Those of SignalDetection are what a model means if it stores none.
_DETECTION = SignalDetection(uneasy=0.025)


@dataclass
class SignalTrainer(MixtureTrainer[SignalMixture]):
    config: SignalConfig = field(default_factory=SignalConfig)
    detection: SignalDetection = _DETECTION
    mixture_type = SignalMixture

    def train(
        self,
        datasets: Sequence[Dataset],
        options: TrainOptions,
        *,
        progress: Progress,
        device: torch.device,
    ) -> Model:
        names = [dataset.name for dataset in datasets]
        samples = dict(zip(names, normal_samples(datasets, options.normal), strict=True))
        spec = survey.first_spec(samples, options, self.config, datasets[0].timezone)
        spec = replace(spec, detection=self.detection)
        files = [series_of(d.name, samples[d.name], spec, len(d.readings)) for d in datasets]
        longest = max(files, key=lambda series: len(series.times))
        config = replace(self.config, windows=whole_cycles(self.config.windows, longest.values))
        mixture, found = SignalMixture(spec, config), [*findings.of_signals(spec)]
        for group in by_regime(files, self.config):
            if len(group) > 1:
                found.append(f"Alike, and so one regime: {some_names([s.name for s in group])}.")
            found += _add_experts(mixture, joined(group), options, progress, device)
        mixture.fit_router(progress, device)
        return mixture.to_model(found)

    def usable(self, datasets: Sequence[Dataset], mixture: SignalMixture) -> Sequence[Dataset]:
        for dataset in datasets:
            survey.spelled_as(mixture.spec.names, dataset.name, cast(Samples, dataset.readings))
        return datasets

    def teach(self, mixture: SignalMixture, lesson: Lesson) -> tuple[list[str], list[Probe]]:
        regime, datasets, options, progress, device = lesson
        with seeded(options.seed):  # apart, so that how an update is judged never changes it
            probes = [*mixture.probes()]
        spec = survey.with_options(mixture.spec, options)
        parts = [part for file in normal_samples(datasets, options.normal) for part in file]
        series = series_of(regime, parts, spec, sum(len(dataset.readings) for dataset in datasets))
        mixture.spec = survey.with_new_habits(spec, parts, mixture.config)
        found = _add_experts(mixture, series, options, progress, device)
        mixture.fit_router(progress, device)
        return found, probes


def _add_experts(
    mixture: SignalMixture,
    series: Series,
    options: TrainOptions,
    progress: Progress,
    device: torch.device,
) -> list[str]:
    """Add one for each mode of the series, and return the findings."""
    spec, config = mixture.spec, mixture.config
    if (rows := int(np.isfinite(series.values).sum(0).max())) < config.fewest_rows:
        running = " while the asset runs" if spec.off else ""
        raise WheeltapError(
            f"{series.name} has {rows} normal rows{running}, and learning needs "
            f"{config.fewest_rows}: give a longer history"
        )
    modes = [joined(group) for group in by_regime(split_at_steps(series, config), config)]
    suspects = [
        text
        for mode in (() if options.keep_suspect else modes)
        for text in findings.of_suspects(mode, screen(mode, spec.origin, config), spec)
    ]
    experts = [fit_expert(mode, spec, config, progress, device) for mode in modes]
    mixture.add(series.name, series.rows, experts)
    return [*findings.of_regime(series, experts, spec), *dict.fromkeys(suspects)]


TRAINER = SignalTrainer()
