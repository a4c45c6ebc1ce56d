"""The trainer of records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from torch import Tensor

from wheeltap_edge.families.records.encoding import Encoder
from wheeltap_edge.families.records.spec import RecordDetection, RecordSpec
from wheeltap_edge.names import some_names, with_nearest
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.mixture import Lesson, MixtureTrainer
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records import rows
from wheeltap_server.learn.records.calibration import Normal, calibrate
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.fields import choose_fields, describe_fields, with_new_categories
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.validation import Probe

MAX_CLASSES = 200
MIN_NORMAL_ROWS = 20  # to learn from, with some held out

_FEW_ROWS = 20
_ATTACK_ROWS = 10_000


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
        config, given = self.config, sum(len(dataset.readings) for dataset in datasets)
        silence, datasets = _silence(datasets, config), rows.thinned(datasets)
        classes, labels = _number_labels(datasets, options.normal)
        choice = choose_fields(rows.joined(datasets, None))
        timed = all(dataset.readings.times is not None for dataset in datasets)
        ends, normal = choice.endpoints, labels == 0
        can_count = timed and ends.source and ends.destination
        records = rows.joined(datasets, ends if can_count else None)
        fields = describe_fields(records, normal, choice)
        values = torch.from_numpy(Encoder(fields).encode(records)).to(device)
        held = torch.from_numpy(rows.hold_out(labels, timed=timed)).to(device)
        wanted = torch.from_numpy(labels).to(device)
        quiet = wanted == 0

        spec = RecordSpec(fields=fields, endpoints=ends, classes=classes, silence=silence)
        mixture = RecordMixture(replace(spec, detection=self.detection), config).eval()
        history = Normal(records.take(normal), values[quiet], held[quiet])
        _add_expert(mixture, datasets[0].name, history, "learning normal", progress)
        if classes:
            mixture.classifier = Classifier.trained(values, wanted, held, fields, config, progress)
            mixture.attacks = _attack_generator(mixture, values[~quiet], wanted[~quiet], progress)
        found = [*choice.findings, *_about(classes, labels), *calibrate(mixture, history)]
        if len(records) < given:
            found.append(
                f"Learned from {len(records):,} of the {given:,} records, from throughout."
            )
        return mixture.to_model(found)

    def usable(self, datasets: Sequence[Dataset], mixture: RecordMixture) -> Sequence[Dataset]:
        needed = [each.name for each in mixture.spec.fields if not (each.optional or each.counted)]
        for dataset in datasets:
            offered = {*dataset.readings.names}
            if lacking := [name for name in needed if name not in offered]:
                raise WheeltapError(
                    f"{dataset.name} lacks the model's fields "
                    f"{with_nearest(lacking, offered - set(mixture.spec.names))}: "
                    "give records with the same fields, or train a new model on these"
                )
        return rows.thinned(datasets)

    def teach(self, mixture: RecordMixture, lesson: Lesson) -> tuple[list[str], list[Probe]]:
        regime, datasets, options, progress, device = lesson
        normal = np.concatenate([dataset.is_normal(options.normal) for dataset in datasets])
        if (count := int(normal.sum())) < MIN_NORMAL_ROWS:
            raise WheeltapError(
                f"{count} records are normal, and learning needs {MIN_NORMAL_ROWS}: give more"
            )
        records, spec = rows.joined(datasets, None).take(normal), mixture.spec
        mixture.spec = replace(spec, fields=with_new_categories(spec.fields, records))
        values = rows.encoded(datasets, mixture.spec, device)[torch.tensor(normal)]
        held = rows.hold_out(np.zeros(count, np.intp), timed=records.times is not None)
        history = Normal(records, values, torch.from_numpy(held).to(device))
        probes = [*mixture.to(device).probes()]
        _add_expert(mixture, regime, history, f"learning {regime}", progress)
        mixture.fit_router(progress, device)
        return [f"Learned {count:,} records as {regime!r}.", *calibrate(mixture, history)], probes


def _add_expert(
    mixture: RecordMixture, regime: str, normal: Normal, stage: str, progress: Progress
) -> None:
    _, values, held = normal
    expert = Expert.trained(values, held, mixture.spec.fields, mixture.config, stage, progress)
    expert.cluster(values[~held])
    mixture.add(regime, len(values), [expert])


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


def _attack_generator(
    mixture: RecordMixture, values: Tensor, labels: Tensor, progress: Progress
) -> Expert:
    """A generator of attacks, in which rare classes are not drowned."""
    weights = labels.bincount()[labels].float().rsqrt()
    drawn = values[weights.multinomial(min(len(values), _ATTACK_ROWS) + 1, replacement=True)]
    held = torch.arange(len(drawn), device=values.device) % 10 == 1
    stage = "remembering the attacks"
    return Expert.trained(drawn, held, mixture.spec.fields, mixture.config, stage, progress)


def _silence(datasets: Sequence[Dataset], config: RecordConfig) -> int:
    times = [times for dataset in datasets if (times := dataset.readings.times) is not None]
    longest = max((int(np.diff(np.sort(each)).max(initial=0)) for each in times), default=0)
    return max(config.silence_factor * longest, config.shortest_silence)


TRAINER = RecordTrainer()
