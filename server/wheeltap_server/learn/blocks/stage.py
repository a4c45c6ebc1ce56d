"""What the trainer of blocks asks of a stage: cycles or waveforms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import structs

from wheeltap_edge.names import match_names
from wheeltap_edge.readings import join
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.training import SignalTrainer


class Taught(NamedTuple):
    stage: "Stage"  # that knows these blocks too
    features: list[Dataset]  # for the family to learn
    options: TrainOptions  # in the family's terms
    findings: list[str]


class Stage(Protocol):
    """The part of a model that turns blocks into rows of features. None of this changes it."""

    def tuned(self, trainer: SignalTrainer) -> SignalTrainer:
        """With the values that suit its rows."""

    def taught(
        self, datasets: Sequence[Dataset], options: TrainOptions, regime: str | None
    ) -> Taught:
        """Without a `regime`, each dataset is one, unless some are too short for that.

        Options that the stage cannot follow are refused.
        """

    def renamed(self, regimes: Mapping[str, str | None]) -> "Stage":
        """What it has learned of these regimes goes to others, or is forgotten."""

    def readable(self, dataset: Dataset, normal: str | None) -> Dataset:
        """As the detector of the whole model takes it."""

    def around(self, model: Model) -> Model:
        """The whole model, from that of the features."""


def end_to_end(datasets: Sequence[Dataset], normal: str | None) -> Dataset:
    """A file that has no labels is normal throughout."""
    labels = [
        np.full(len(each.readings), normal or "normal", object)
        if each.labels is None
        else each.labels
        for each in datasets
    ]
    is_labelled = any(each.labels is not None for each in datasets)
    readings = join([each.readings for each in datasets])
    return replace(
        datasets[0], readings=readings, labels=np.concatenate(labels) if is_labelled else None
    )


def refuse_others(options: TrainOptions, *names: str, **kept: object) -> None:
    """These options shape the features, so they stay as the model was trained: unset, or `kept`."""
    for name, value in (dict.fromkeys(names) | kept).items():
        if getattr(options, name) not in (None, "", value):
            was = f"without --{name}" if value is None else f"with another --{name}"
            raise WheeltapError(
                f"the model was trained {was}, which only a new model can change: "
                "leave it out, or use `wheeltap train`"
            )


def with_roles_on(options: TrainOptions, features: Mapping[str, Sequence[str]]) -> TrainOptions:
    """What is said of a signal or a channel is said of all its features."""

    def spread(names: tuple[str, ...]) -> tuple[str, ...]:
        found = match_names(names, features)
        return tuple(each for name in names for each in features.get(found.get(name, ""), [name]))

    roles = {role: spread(getattr(options, role)) for role in ("input", "rising", "falling")}
    return structs.replace(options, **roles)
