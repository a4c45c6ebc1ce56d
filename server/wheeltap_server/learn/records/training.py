"""The trainer of records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import cast

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from torch import Tensor

from wheeltap_edge.clock.flows import EventClock
from wheeltap_edge.families.records.baseline import Baseline
from wheeltap_edge.families.records.encoding import Encoder
from wheeltap_edge.families.records.rows import Row, rows_of
from wheeltap_edge.families.records.spec import RecordDetection, RecordSpec
from wheeltap_edge.names import some_names, with_nearest
from wheeltap_edge.readings import Records
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.mixture import Lesson, MixtureTrainer
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records import rows
from wheeltap_server.learn.records.calibration import (
    calibrate_classifier,
    calibrate_expert,
    remember_odds,
    remember_scores,
)
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.conversations import describe, learn_baseline, watched
from wheeltap_server.learn.records.distillation import recall_classifier, settle_disputes
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.fields import (
    choose_fields,
    describe_fields,
    find_endpoints,
    with_new_categories,
)
from wheeltap_server.learn.records.memory import Memory, memories_of_attacks
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.records.tolerance import with_usual_scores
from wheeltap_server.learn.records.updating import Update, recalled
from wheeltap_server.learn.validation import Probe

MAX_CLASSES = 200
MIN_NORMAL_ROWS = 20  # to learn from, with some held out

_FEW_ROWS = 20


@dataclass
class RecordTrainer(MixtureTrainer[RecordMixture]):
    config: RecordConfig = field(default_factory=RecordConfig)
    detection: RecordDetection = field(default_factory=RecordDetection)
    mixture_type = RecordMixture

    def train(
        self,
        datasets: Sequence[Dataset],
        options: TrainOptions,
        *,
        progress: Progress,
        device: torch.device,
    ) -> Model:
        mixture = RecordMixture(RecordSpec(fields=(), detection=self.detection), self.config).eval()
        lesson = Lesson(datasets[0].name, datasets, options, progress, device)
        ends = find_endpoints(rows.joined(rows.thinned(datasets), None))
        silence = _silence(datasets, self.config)
        mixture.spec = replace(mixture.spec, endpoints=ends, silence=silence)
        is_timed = all(dataset.readings.times is not None for dataset in datasets)
        is_network = bool(is_timed and ends.source and ends.destination)
        findings, _ = _take_in(mixture, lesson, is_network=is_network)
        return mixture.to_model(findings)

    def usable(self, datasets: Sequence[Dataset], mixture: RecordMixture) -> Sequence[Dataset]:
        spec = mixture.spec
        needed = [each.name for each in spec.fields if not (each.optional or each.counted)]
        if spec.baselines:
            needed += filter(None, (spec.endpoints.source, spec.endpoints.destination))
        for dataset in datasets:
            offered = {*dataset.readings.names}
            if lacking := [name for name in needed if name not in offered]:
                raise WheeltapError(
                    f"{dataset.name} lacks the model's fields "
                    f"{with_nearest(lacking, offered - set(spec.names))}: "
                    "give records with the same fields, or train a new model on these"
                )
            if spec.baselines and dataset.readings.times is None:
                raise WheeltapError(f"{dataset.name} has no times: name their column with --time")
        return datasets if spec.baselines else rows.thinned(datasets)  # a baseline misses no row

    def teach(self, mixture: RecordMixture, lesson: Lesson) -> tuple[list[str], list[Probe]]:
        return _take_in(mixture.to(lesson.device), lesson, is_network=bool(mixture.spec.baselines))

    def recall(
        self,
        mixture: RecordMixture,
        at: int,
        kept: Sequence[Memory],
        progress: Progress,
        device: torch.device,
    ) -> Expert:
        expert = mixture.to(device).experts[at]
        if not any(memory.is_learned for memory in mixture.memories[at] if memory not in kept):
            return expert
        return recalled(mixture, at, kept, progress)

    def unlearn(
        self, mixture: RecordMixture, regime: str, progress: Progress, device: torch.device
    ) -> None:
        super().unlearn(mixture, regime, progress, device)
        recall_classifier(mixture, progress)


def _take_in(
    mixture: RecordMixture, lesson: Lesson, *, is_network: bool
) -> tuple[list[str], list[Probe]]:
    """Train networks where there are flows enough, and add to a network's baseline in any case."""
    normal, is_first = lesson.options.normal, not mixture.sizes
    logs = [cast(Records, each.readings).take(each.is_normal(normal)) for each in lesson.datasets]
    flows = [each for each in map(rows.flows_of, lesson.datasets) if each.readings]
    given, flows = sum(len(each.readings) for each in flows), rows.thinned(flows)
    usable = sum(int(each.is_normal(normal).sum()) for each in flows)
    kept, count = sum(len(each.readings) for each in flows), sum(map(len, logs))
    mixture.sizes[lesson.regime] = mixture.sizes.get(lesson.regime, 0) + count
    found, probes = list[str](), list[Probe]()
    if usable >= MIN_NORMAL_ROWS or not (is_network and count) or (is_first and usable < kept):
        of_flows = lesson._replace(datasets=flows or lesson.datasets)
        if mixture.experts:
            found, probes = _update_networks(mixture, of_flows)
        else:
            found = _train_networks(mixture, of_flows, is_network=is_network)
    elif is_first:
        found = [f"With under {MIN_NORMAL_ROWS} flows, their sizes and durations are not modelled."]
    if kept < given:
        found.append(
            f"The networks learned from {kept:,} of the {given:,} records, from throughout."
        )
    if is_network:
        found += _add_baseline(mixture, lesson._replace(datasets=flows), logs, is_first=is_first)
    return found, probes


def _add_baseline(
    mixture: RecordMixture, of_flows: Lesson, logs: Sequence[Records], *, is_first: bool
) -> list[str]:
    spec, config, regime = mixture.spec, mixture.config.baseline, of_flows.regime
    shortest = 0 if is_first else config.span_for_later_pulse
    baseline = learn_baseline([*filter(len, logs)], spec.endpoints, config, shortest)
    if mixture.experts:
        baseline = with_usual_scores(baseline, _scored(mixture, of_flows), spec, config)
    earlier = [spec.baselines[regime]] if regime in spec.baselines else []
    merged = Baseline.merged([*earlier, baseline])
    mixture.spec = replace(spec, baselines=spec.baselines | {regime: merged})
    return describe(baseline)


def _train_networks(mixture: RecordMixture, lesson: Lesson, *, is_network: bool) -> list[str]:
    regime, datasets, options, progress, device = lesson
    classes, labels = _number_labels(datasets, options.normal)
    choice = choose_fields(rows.joined(datasets, None))
    records = rows.joined(datasets, mixture.spec.endpoints if is_network else None)
    fields = describe_fields(records, labels == 0, choice)
    values = torch.from_numpy(Encoder(fields).encode(records)).to(device)
    held = torch.from_numpy(rows.hold_out(labels, timed=records.times is not None)).to(device)
    wanted = torch.from_numpy(labels).to(device)
    quiet, config = wanted == 0, mixture.config
    mixture.spec = replace(mixture.spec, fields=fields, classes=classes)
    expert = Expert.trained(values[quiet], held[quiet], fields, config, "learning normal", progress)
    memory = Memory.of(regime, values[quiet & ~held], fields, config)
    if classes:
        mixture.classifier = Classifier.trained(values, wanted, held, fields, config, progress)
        mixture.attacks.extend(memories_of_attacks(values, wanted, classes, fields, config))
        remember_odds(memory, mixture.classifier, values[quiet & held])
        calibrate_classifier(mixture.classifier, [memory])
    naming = _about(classes, labels) if classes or not is_network else []
    remember_scores(memory, expert, mixture.passed(values[quiet & held]))
    calibrate_expert(expert, [memory], mixture.classifier)
    mixture.put(None, expert, [memory])
    return [*choice.findings, *naming, _report(mixture, values[quiet & held])]


def _update_networks(mixture: RecordMixture, lesson: Lesson) -> tuple[list[str], list[Probe]]:
    regime, datasets, options, progress, device = lesson
    normal = np.concatenate([dataset.is_normal(options.normal) for dataset in datasets])
    if (count := int(normal.sum())) < MIN_NORMAL_ROWS:
        raise WheeltapError(
            f"{count} records are normal, and learning needs {MIN_NORMAL_ROWS}: give more"
        )
    records, spec = rows.joined(datasets, None).take(normal), mixture.spec
    mixture.spec = replace(spec, fields=with_new_categories(spec.fields, records))
    values = rows.encoded(datasets, mixture.spec, device)[torch.tensor(normal)]
    is_held = rows.hold_out(np.zeros(count, np.intp), timed=records.times is not None)
    held = torch.from_numpy(is_held).to(device)
    settle_disputes(mixture, progress)
    probes = [*mixture.probes()]
    at = Update(mixture, regime, values, held, progress).make()
    home = mixture.regimes[at]
    learned = f"Learned {count:,} records as {regime!r}."
    joined = f"They are like those of {home!r}, and are reported under that name."
    return [learned, *([joined] * (home != regime)), _report(mixture, values[held])], probes


def _scored(mixture: RecordMixture, lesson: Lesson) -> Iterator[Row]:
    """The normal flows, each with the score that an agent will give it."""
    for dataset in lesson.datasets:
        scores = mixture.scores(rows.encoded([dataset], mixture.spec, lesson.device)).tolist()
        records = cast(Records, dataset.readings)
        scored = rows_of(records, mixture.spec.endpoints, EventClock().advance(records), scores)
        yield from compress(scored, dataset.is_normal(lesson.options.normal))


def _number_labels(
    datasets: Sequence[Dataset], normal: str | None
) -> tuple[tuple[str, ...], NDArray[np.intp]]:
    """The attack classes, commonest first, and each row's class, counted from normal as 0."""
    labels = np.concatenate(
        [
            np.full(len(dataset.readings), None)
            if dataset.labels is None
            else np.where(dataset.is_normal(normal), np.array(None), dataset.labels)
            for dataset in datasets
        ]
    )
    sizes = Counter(labels)
    normal_rows = sizes.pop(None, 0)
    classes = tuple(name for name, _ in sizes.most_common())
    if normal_rows < MIN_NORMAL_ROWS:
        hint = f", or say with --normal which of {some_names(classes)} is normal" if classes else ""
        raise WheeltapError(
            f"{normal_rows} records are normal, and training needs {MIN_NORMAL_ROWS}: "
            f"give more{hint}"
        )
    if len(classes) > MAX_CLASSES:
        raise WheeltapError(
            f"the labels name {len(classes)} classes, over the limit of {MAX_CLASSES}: "
            "check that --label names the right column"
        )
    numbers = {name: number for number, name in enumerate([None, *classes])}
    return classes, np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))


def _about(classes: Sequence[str], labels: NDArray[np.intp]) -> list[str]:
    if not classes:
        return ["No record is labelled as an attack, so all that is flagged will be 'unknown'."]
    sizes = np.bincount(labels)[1:]
    rare = [name for name, size in zip(classes, sizes, strict=True) if size < _FEW_ROWS]
    return [
        f"Learned to name {some_names(classes)} from {sizes.sum():,} records.",
        *([f"With under {_FEW_ROWS} rows, may be misnamed: {some_names(rare)}."] if rare else []),
    ]


def _report(mixture: RecordMixture, unseen: Tensor) -> str:
    flagged = mixture.flagged(unseen)
    return f"Flagged {flagged:.1%} of {len(unseen):,} normal records that were held out."


def _silence(datasets: Sequence[Dataset], config: RecordConfig) -> int:
    logs = [cast(Records, d.readings) for d in datasets if d.readings.times is not None]
    longest = int(np.diff(watched(logs)[1]).max(initial=0)) if logs else 0
    return max(config.silence_factor * longest, config.shortest_silence)


TRAINER = RecordTrainer()
