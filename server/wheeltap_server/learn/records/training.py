"""`train` for records."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wheeltap_edge.families.records.encoding import Encoder
from wheeltap_edge.families.records.spec import RecordField, RecordSpec
from wheeltap_edge.names import some_names
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest, Regime
from wheeltap_proto.model import Model
from wheeltap_proto.times import MINUTE
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.calibration import Normal, calibrate
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.fields import choose_fields, describe_fields
from wheeltap_server.learn.records.profile import Profile
from wheeltap_server.learn.records.rows import (
    MIN_NORMAL_ROWS,
    hold_out,
    joined,
    records_of,
    thinned,
)
from wheeltap_server.learn.records.watcher import Watcher

MAX_CLASSES = 200

_FEW_ROWS = 20
_ATTACK_ROWS = 10_000
_SHORTEST_SILENCE = 10 * MINUTE
_SILENCE_FACTOR = 3  # times the longest pause in training


def train(
    datasets: Sequence[Dataset], options: TrainOptions, *, progress: Progress, device: torch.device
) -> Model:
    given, silence = sum(len(dataset.readings) for dataset in datasets), _silence(datasets)
    datasets = thinned(datasets)
    classes, labels = _number_labels(datasets, options.normal)
    normal = labels == 0
    choice = choose_fields(joined(datasets, None))
    timed = all(records_of(dataset).times is not None for dataset in datasets)
    ends = choice.endpoints
    records = joined(datasets, ends if timed and ends.source and ends.destination else None)
    fields = describe_fields(records, normal, choice)
    values = torch.from_numpy(Encoder(fields).encode(records)).to(device)
    held = torch.from_numpy(hold_out(labels, timed=timed)).to(device)
    wanted = torch.from_numpy(labels).to(device)
    quiet = wanted == 0

    profile = Profile.trained(values[quiet], held[quiet], fields, "learning normal", progress)
    profile.cluster(values[quiet & ~held])
    classifier = attacks = None
    if classes:
        classifier = Classifier.trained(values, wanted, held, fields, progress)
        attacks = _attack_profile(values[~quiet], wanted[~quiet], fields, progress)
    watcher = Watcher([profile], classifier, attacks)
    history = Normal(records.take(normal), values[quiet], held[quiet], ends.source)
    findings = [*choice.findings, *_about(classes, labels), *calibrate(watcher, history)]
    if len(records) < given:
        findings.append(f"Learned from {len(records):,} of the {given:,} records, from throughout.")
    spec = RecordSpec(fields=fields, endpoints=ends, classes=classes, silence=silence)
    manifest = Manifest(
        kind="records",
        spec=spec.stored(),
        regimes=(Regime(datasets[0].name, int(normal.sum())),),
        findings=tuple(findings),
    )
    return watcher.to_model(manifest)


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


def _attack_profile(
    values: Tensor, labels: Tensor, fields: Sequence[RecordField], progress: Progress
) -> Profile:
    """A generator of attacks, in which rare classes are not drowned."""
    weights = labels.bincount()[labels].float().rsqrt()
    drawn = values[weights.multinomial(min(len(values), _ATTACK_ROWS) + 1, replacement=True)]
    held = torch.arange(len(drawn), device=values.device) % 10 == 1
    return Profile.trained(drawn, held, fields, "remembering the attacks", progress)


def _silence(datasets: Sequence[Dataset]) -> int:
    times = [times for dataset in datasets if (times := records_of(dataset).times) is not None]
    longest = max((int(np.diff(np.sort(each)).max(initial=0)) for each in times), default=0)
    return max(_SILENCE_FACTOR * longest, _SHORTEST_SILENCE)
