"""The trainer of signals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import torch
from msgspec.structs import replace

from wheeltap_edge.families.signals.spec import SignalDetection, SignalSpec
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Check
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.mixture import Lesson, MixtureTrainer
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.signals import findings, machines, placing, sensitivity, survey
from wheeltap_server.learn.signals.calibration import ExpertFitter
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.cycle import cycle_of, whole_cycles
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.grouping import by_regime
from wheeltap_server.learn.signals.memory import Memory
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.signals.modes import split_at_steps
from wheeltap_server.learn.signals.screening import screen
from wheeltap_server.learn.signals.series import (
    Series,
    joined,
    normal_samples,
    series_of,
    without_long_breaks,
)
from wheeltap_server.learn.validation import Probe

# Those of SignalDetection are what a model means if it stores none.
_DETECTION = SignalDetection(uneasy=0.025, echo=SignalConfig().lead_in)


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
        spec, of_machines = machines.first_machines(spec, datasets, samples.values())

        def read(spec: SignalSpec) -> tuple[list[Series], float]:
            files = [series_of(d.name, samples[d.name], spec, len(d.readings)) for d in datasets]
            longest = max(files, key=lambda series: len(series.times))
            return files, cycle_of(longest.values, spec.grid.period, self.config)

        files, cycle = read(spec)
        if cycle:  # lost rows now keep their places, which gives its true length
            files, cycle = read(replace(spec, cycle=round(cycle)))
            spec = replace(spec, cycle=round(cycle))
        config = replace(self.config, cycle=cycle, windows=whole_cycles(self.config.windows, cycle))
        if spec.timezone:
            config = replace(config, clock_change=0)
        mixture, found = SignalMixture(spec, config), [*findings.of_signals(spec), *of_machines]
        for group in by_regime(files, self.config):
            if len(group) > 1:
                found.append(f"Alike, and so one regime: {some_names([s.name for s in group])}.")
            series, fitter = joined(group), ExpertFitter(spec, config, progress, device)
            modes, suspects = _screened_modes(series, mixture, options)
            experts = [_add(mode, [], mixture, fitter) for mode in modes]
            found += [*findings.of_regime(series, experts, series.rows, spec), *suspects]
        mixture.fit_router(progress, device)
        return mixture.to_model(found)

    def usable(self, datasets: Sequence[Dataset], mixture: SignalMixture) -> Sequence[Dataset]:
        for dataset in datasets:
            survey.spelled_as(mixture.spec.names, dataset.name, cast(Samples, dataset.readings))
        return datasets

    def teach(
        self, mixture: SignalMixture, lesson: Lesson
    ) -> tuple[list[str], Sequence[Probe | Check]]:
        regime, datasets, options, progress, device = lesson
        with seeded(options.seed):  # apart, so that how an update is judged never changes it
            old, probes = sensitivity.standing(mixture), [*mixture.probes()]
        spec = survey.with_options(mixture.spec, options)
        parts = [part for file in normal_samples(datasets, options.normal) for part in file]
        spec, parts, of_machines = machines.further_machines(spec, parts)
        series = series_of(regime, parts, spec, sum(len(dataset.readings) for dataset in datasets))
        mixture.spec = survey.with_new_habits(spec, parts, mixture.config)
        _require_rows(series, mixture)
        is_foreign = placing.foreign_rows(series, mixture)
        found = [*of_machines, *findings.of_foreign(series, is_foreign)]
        series.values[is_foreign] = np.nan
        series = without_long_breaks(series)
        modes, suspects = _screened_modes(series, mixture, options)
        fitter = ExpertFitter(mixture.spec, mixture.config, progress, device)
        homes = [placing.experts_to_extend(mode, mixture) for mode in modes]
        extended = [mixture.regimes[at] for home in homes for at in home]
        # An expert's place changes as others are joined, so each is known by its first lesson.
        firsts = [[mixture.memories[at][0] for at in home] for home in homes]
        experts = [_add(*pair, mixture, fitter) for pair in zip(modes, firsts, strict=True)]
        mixture.fit_router(progress, device)
        rows = sum(mixture.sizes[name] for name in {regime, *extended})
        found = [*findings.of_regime(series, experts, rows, spec, extended), *found, *suspects]
        notices, checks = sensitivity.judge(old, mixture, modes)
        return [*notices, *found], [*probes, *checks]

    def recall(
        self,
        mixture: SignalMixture,
        at: int,
        kept: Sequence[Memory],
        progress: Progress,
        device: torch.device,
    ) -> Expert:
        fitter = ExpertFitter(mixture.spec, mixture.config, progress, device)
        return fitter.recalled(mixture.experts[at], kept)


def _require_rows(series: Series, mixture: SignalMixture) -> None:
    if (rows := int(np.isfinite(series.values).sum(0).max())) < mixture.config.fewest_rows:
        running = " while the asset runs" if mixture.spec.off else ""
        raise WheeltapError(
            f"{series.name} has {rows} normal rows{running}, and learning needs "
            f"{mixture.config.fewest_rows}: give a longer history"
        )


def _screened_modes(
    series: Series, mixture: SignalMixture, options: TrainOptions
) -> tuple[list[Series], list[str]]:
    """With the findings of the screening."""
    spec, config = mixture.spec, mixture.config
    _require_rows(series, mixture)
    mixture.sizes[series.name] = mixture.sizes.get(series.name, 0) + series.rows
    modes = [joined(group) for group in by_regime(split_at_steps(series, config), config)]
    found = [
        text
        for mode in (() if options.keep_suspect else modes)
        for text in findings.of_suspects(mode, screen(mode, spec.origin, config), spec)
    ]
    return modes, [*dict.fromkeys(found)]


def _add(
    mode: Series, lessons: Sequence[Memory], mixture: SignalMixture, fitter: ExpertFitter
) -> Expert:
    """To the experts that have learned these lessons, which become one; or as a new one."""
    if not (places := [*dict.fromkeys(map(mixture.place_of, lessons))]):
        expert, memory = fitter.new(mode)
        mixture.put(None, expert, [memory])
        return expert
    first, *others = sorted(places)
    earlier = [memory for at in (first, *others) for memory in mixture.memories[at]]
    expert, memory = fitter.extended([mixture.experts[at] for at in places], earlier, mode)
    mixture.put(first, expert, [*earlier, memory])
    for at in reversed(others):
        mixture.drop(at)
    return expert


TRAINER = SignalTrainer()
