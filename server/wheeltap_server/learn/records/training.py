"""`train` for records."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wheeltap_edge.detect.record_encoding import Encoder
from wheeltap_edge.names import some_names
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest, Regime
from wheeltap_proto.model import Model
from wheeltap_proto.record_spec import RecordField, RecordSpec
from wheeltap_proto.times import MINUTE
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import allowance
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.fields import choose_fields, describe_fields
from wheeltap_server.learn.records.profile import Profile
from wheeltap_server.learn.records.rows import (
    MIN_NORMAL_ROWS,
    counted,
    hold_out,
    records_of,
)
from wheeltap_server.learn.records.watcher import Watcher

MAX_CLASSES = 200

# Of the false-alarm budget, the classifier gets what it would flag at even odds, within these
# bounds. The VAE gets the rest.
_CLASSIFIER_SHARES = (0.75, 0.95)
_ATTACK_ROWS = 10_000
_SHORTEST_SILENCE = 10 * MINUTE
_SILENCE_FACTOR = 3  # times the longest pause in training


def train(
    datasets: Sequence[Dataset], options: TrainOptions, *, progress: Progress, device: torch.device
) -> Model:
    classes, labels = _number_labels(datasets, options.normal)
    normal = labels == 0
    choice = choose_fields(counted(datasets, None))
    timed = all(records_of(dataset).times is not None for dataset in datasets)
    ends = choice.endpoints
    records = counted(datasets, ends if timed and ends.source and ends.destination else None)
    fields = describe_fields(records, normal, choice)
    values = torch.from_numpy(Encoder(fields).encode(records)).to(device)
    held = torch.from_numpy(hold_out(labels, timed=timed)).to(device)
    wanted = torch.from_numpy(labels).to(device)
    quiet = wanted == 0

    profile = Profile.trained(values[quiet], held[quiet], fields, "learning normal", progress)
    classifier = attacks = None
    if classes:
        classifier = Classifier.trained(values, wanted, held, fields, progress)
        attacks = _attack_profile(values[~quiet], wanted[~quiet], fields, progress)
    _calibrate(profile, classifier, values[held & quiet])
    watcher = Watcher([profile], classifier, attacks)
    spec = RecordSpec(fields=fields, endpoints=ends, classes=classes, silence=_silence(datasets))
    manifest = Manifest(
        spec=spec,
        regimes=(Regime(datasets[0].name, int(normal.sum())),),
        lineage=(),
        findings=tuple(choice.findings),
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
        raise WheeltapError(
            f"{normal_rows} records are normal, and training needs {MIN_NORMAL_ROWS}: give more"
            + (
                f", or say with --normal which of {some_names(classes)} is normal"
                if classes
                else ""
            )
        )
    if len(classes) > MAX_CLASSES:
        raise WheeltapError(
            f"the labels name {len(classes)} classes, over the limit of {MAX_CLASSES}: "
            "check that --label names the right column"
        )
    numbers = {name: number for number, name in enumerate([None, *classes])}
    return classes, np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))


def _attack_profile(
    values: Tensor, labels: Tensor, fields: Sequence[RecordField], progress: Progress
) -> Profile:
    """A generator of attacks, in which rare classes are not drowned."""
    weights = labels.bincount()[labels].float().rsqrt()
    drawn = values[weights.multinomial(min(len(values), _ATTACK_ROWS) + 1, replacement=True)]
    held = torch.arange(len(drawn), device=values.device) % 10 == 1
    return Profile.trained(drawn, held, fields, "remembering the attacks", progress)


def _calibrate(profile: Profile, classifier: Classifier | None, quiet: Tensor) -> None:
    allowed = allowance(len(quiet))
    if classifier is not None:
        odds = classifier.odds(quiet)
        least, most = (int(share * allowed) for share in _CLASSIFIER_SHARES)
        classifier.alarm.calibrate(odds, min(max(int((odds > 0).sum()), least), most))
        passed = classifier.alarm(odds) < 1
        allowed, quiet = allowed - int((~passed).sum()), quiet[passed]
    profile.alarm.calibrate(profile.surprise(quiet), allowed)


def _silence(datasets: Sequence[Dataset]) -> int:
    times = [times for dataset in datasets if (times := records_of(dataset).times) is not None]
    longest = max((int(np.diff(np.sort(each)).max(initial=0)) for each in times), default=0)
    return max(_SILENCE_FACTOR * longest, _SHORTEST_SILENCE)
