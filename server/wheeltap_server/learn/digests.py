"""Telling which rows a model has learned, so that none are learned twice."""

import hashlib
from collections.abc import Sequence

import msgspec

from wheeltap_edge.readings import pack
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset

_ROWS = 1 << 14  # at a time, so that a long history is never copied whole


def by_digest(datasets: Sequence[Dataset], options: TrainOptions) -> dict[str, Dataset]:
    """Each has its own, so it is known again whatever it is given with. A repeat is dropped."""
    found: dict[str, Dataset] = {}
    for dataset in datasets:
        found.setdefault(_digest(dataset, options), dataset)
    return found


def unlearned(
    model: Model, datasets: Sequence[Dataset], options: TrainOptions
) -> dict[str, Dataset]:
    """By their digests."""
    given = by_digest(datasets, options).items()
    return {digest: dataset for digest, dataset in given if not _knows(model, digest)}


def _digest(dataset: Dataset, options: TrainOptions) -> str:
    lasting = msgspec.structs.replace(options, seed=0, budget=None, limit=(), unit={})
    digest = hashlib.sha256(msgspec.json.encode(lasting))
    digest.update(dataset.is_normal(options.normal).tobytes())
    for start in range(0, len(dataset.readings), _ROWS):
        digest.update(pack(dataset.readings.take(slice(start, start + _ROWS))))
    return digest.hexdigest()[:16]


def _knows(model: Model, digest: str) -> bool:
    """Whether it has learned those rows, and forgotten none of their lesson since."""
    forgotten: set[str] = set()
    for step in reversed(model.manifest.lineage):
        if step.action == "forget":
            forgotten.update(step.regimes)
        elif digest in step.digests:
            return forgotten.isdisjoint(step.regimes)
    return False
