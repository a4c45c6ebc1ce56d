"""`learn` and `forget` for records.

Each update trains a profile of its own, and leaves the older ones and the classifier as they were
calibrated on real rows. Generative replay then teaches the router to tell them all apart.
"""

from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace

from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.names import with_nearest
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Regime, Verdict
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records import judging
from wheeltap_server.learn.records.calibration import Normal, calibrate
from wheeltap_server.learn.records.fields import with_new_categories
from wheeltap_server.learn.records.profile import Profile
from wheeltap_server.learn.records.router import Router
from wheeltap_server.learn.records.rows import (
    MIN_NORMAL_ROWS,
    encoded,
    hold_out,
    joined,
    records_of,
    thinned,
)
from wheeltap_server.learn.records.watcher import Watcher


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
    """Rows that are labelled as attacks are not learned. They judge the update."""
    old, spec = Watcher.of(model).to(device), RecordSpec.of(model.manifest)
    datasets, checks, faults = thinned(datasets), thinned(checks), thinned(faults)
    for dataset in (*datasets, *checks, *faults):
        _require_fields(dataset, spec)
    normal = np.concatenate([dataset.is_normal(options.normal) for dataset in datasets])
    if normal.sum() < MIN_NORMAL_ROWS:
        raise WheeltapError(
            f"{normal.sum()} records are normal, and learning needs {MIN_NORMAL_ROWS}: give more"
        )
    records = joined(datasets, None).take(normal)
    spec = replace(spec, fields=with_new_categories(spec.fields, records))
    parts = [encoded([dataset], spec, device) for dataset in datasets]
    values = torch.cat(parts)[torch.tensor(normal)]
    timed = records.times is not None
    held = torch.from_numpy(hold_out(np.zeros(len(values), np.intp), timed=timed)).to(device)

    sizes = {known.name: known.rows for known in model.manifest.regimes}
    probes = [*judging.generated_probes(old, spec, list(sizes))]
    probes += judging.real_probes(checks, faults, spec, options.normal, device)
    for dataset, part in zip(datasets, parts, strict=True):
        probes += judging.labelled_probes(dataset, part, options.normal)
    sizes[regime] = sizes.get(regime, 0) + len(values)

    profile = Profile.trained(values, held, spec.fields, f"learning {regime}", progress)
    profile.cluster(values[~held])
    profile.regime.fill_(list(sizes).index(regime))
    new = _with_profiles(old, [*old.profiles, profile], spec, progress)
    findings = calibrate(new, Normal(records, values, held, spec.endpoints.source))
    manifest = replace(
        model.manifest,
        spec=spec.stored(),
        regimes=tuple(Regime(*entry) for entry in sizes.items()),
        findings=(f"Learned {len(values):,} records as {regime!r}.", *findings),
    )
    return new.to_model(manifest), judging.judge(old, new, regime, values[held], probes)


def forget(model: Model, regime: str, *, progress: Progress, device: torch.device) -> Model:
    old, regimes = Watcher.of(model).to(device), model.manifest.regimes
    gone = [known.name for known in regimes].index(regime)
    kept = [profile for profile in old.profiles if profile.regime != gone]
    for profile in kept:
        profile.regime -= int(profile.regime > gone)
    manifest = replace(model.manifest, regimes=regimes[:gone] + regimes[gone + 1 :], findings=())
    return _with_profiles(old, kept, RecordSpec.of(model.manifest), progress).to_model(manifest)


def _require_fields(dataset: Dataset, spec: RecordSpec) -> None:
    records = records_of(dataset)
    offered = {*records.numbers, *records.texts}
    lacking = [f.name for f in spec.fields if not (f.name in offered or f.optional or f.counted)]
    if lacking:
        raise WheeltapError(
            f"{dataset.name} lacks the model's fields "
            f"{with_nearest(lacking, offered - set(spec.names))}: "
            "give records with the same fields, or train a new model on these"
        )


def _with_profiles(
    old: Watcher, profiles: Sequence[Profile], spec: RecordSpec, progress: Progress
) -> Watcher:
    router = None
    if len(profiles) > 1 or (old.attacks and profiles[0].lead.isfinite()):
        replayed = [*profiles, old.attacks] if old.attacks else profiles
        router = Router.trained(replayed, spec.fields, progress)
    return Watcher(profiles, old.classifier, old.attacks, router)
