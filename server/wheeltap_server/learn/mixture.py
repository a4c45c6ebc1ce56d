"""Continual learning by a mixture of experts, for any family that chooses it.

A lesson gets experts of its own, or its family retrains one that it adjoins. Generative replay then
teaches a new router to tell all the experts apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import msgspec
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from wheeltap_edge.families.family import Spec
from wheeltap_edge.families.registry import FAMILIES
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Check, Manifest, Regime, Verdict
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.checkpoint import Checkpoint, Migration
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.findings import with_findings
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.replay import LessonMemory
from wheeltap_server.learn.validation import Comparison, Probe, verdict_of

E = TypeVar("E", bound=nn.Module)
L = TypeVar("L", bound=LessonMemory)
S = TypeVar("S", bound=Spec)
C = TypeVar("C", bound=msgspec.Struct)


class Mixture(nn.Module, ABC, Generic[E, L, S, C]):
    """A family's experts and their router, with its spec and its training config."""

    kind: ClassVar[str]
    pipeline: ClassVar[int] = 1  # that an agent needs, to run its models
    migrations: ClassVar[Sequence[Migration]]
    config_type: type[C]

    def __init__(self, spec: S, config: C) -> None:
        super().__init__()
        self.spec, self.config = spec, config
        self.experts = cast(list[E], nn.ModuleList())
        # Of each expert's lessons. One from a model of format 1 has none, and is never retrained.
        self.memories = cast(list[list[L]], nn.ModuleList())
        self.regimes: list[str] = []  # of each expert
        self.sizes: dict[str, int] = {}  # the rows that each regime was learned from

    @abstractmethod
    def shape_like(self, saved: Checkpoint) -> None:
        """Make untrained networks that these weights fit."""

    @abstractmethod
    def blank_memory(self, regime: str, expert: E, weights: dict[str, Tensor]) -> L:
        """One that these weights fit, of a lesson that this expert has learned."""

    @abstractmethod
    def fit_router(self, progress: Progress, device: torch.device) -> None: ...

    @abstractmethod
    def scores(self, values: Tensor) -> Tensor:
        """Of generated rows, each alone."""

    @abstractmethod
    def probes(self) -> Iterator[Probe]:
        """Generated rows of what it knows and catches now, to judge an update by."""

    @abstractmethod
    def export(self) -> tuple[S, bytes]:
        """The spec and the graph that agents get."""

    def put(self, at: int | None, expert: E, memories: Sequence[L]) -> None:
        """In the place of another, or as a new one. It goes by the name of its first lesson."""
        expert, regime = expert.requires_grad_(False).eval(), memories[0].regime
        lessons = cast(list[L], nn.ModuleList(memories))
        if at is None:
            self.experts.append(expert)
            self.memories.append(lessons)
            self.regimes.append(regime)
        else:
            self.experts[at], self.memories[at], self.regimes[at] = expert, lessons, regime

    def remove(self, regime: str) -> None:
        del self.sizes[regime]
        while regime in self.regimes:
            self.drop(self.regimes.index(regime))

    def drop(self, at: int) -> None:
        del self.experts[at], self.memories[at], self.regimes[at]

    def place_of(self, lesson: L) -> int:
        """Of the expert that has learned it."""
        return next(at for at, memories in enumerate(self.memories) if lesson in [*memories])

    def flagged(self, values: Tensor) -> float:
        """The share of the rows that alarm: that score over 1, as on an agent."""
        return float((self.scores(values) > 1).float().mean())

    def to_model(self, findings: Sequence[str] = ()) -> Model:
        spec, graph = self.export()
        known = tuple(Regime(*entry) for entry in self.sizes.items())
        manifest = Manifest(
            kind=self.kind, pipeline=self.pipeline, spec=spec.stored(), regimes=known
        )
        saved = Checkpoint(1 + len(self.migrations), self.config, self.regimes, self.state_dict())
        return with_findings(Model.build(manifest, graph, saved.to_bytes()), findings)

    @classmethod
    def of(cls, model: Model) -> Self:
        spec = cast(S, FAMILIES[cls.kind].spec.of(model.manifest))
        try:
            saved = Checkpoint.of(model, cls.migrations)
            mixture = cls(spec, msgspec.convert(saved.config, cls.config_type))
            mixture.shape_like(saved)
            mixture._shape_memories(saved)
            mixture.load_state_dict(saved.weights)
        except (SafetensorError, msgspec.DecodeError, LookupError, RuntimeError) as error:
            raise WheeltapError(
                "the model's weights are damaged: copy it again, or train a new one"
            ) from error
        mixture.regimes = saved.regimes
        mixture.sizes = {regime.name: regime.rows for regime in model.manifest.regimes}
        return mixture.requires_grad_(False).eval()

    def _shape_memories(self, saved: Checkpoint) -> None:
        for at, expert in enumerate(self.experts):
            memories = nn.ModuleList()
            while weights := saved.under(f"memories.{at}.{len(memories)}."):
                regime = bytes(weights["name"].tolist()).decode()
                memories.append(self.blank_memory(regime, expert, weights))
            self.memories.append(cast(list[L], memories))


M = TypeVar("M", bound=Mixture[Any, Any, Any, Any])


class Lesson(NamedTuple):
    regime: str
    datasets: Sequence[Dataset]
    options: TrainOptions
    progress: Progress
    device: torch.device


class MixtureTrainer(ABC, Generic[M]):
    """`learn` and `forget` of a Trainer. Both use the config that the model was made with."""

    mixture_type: type[M]

    @abstractmethod
    def usable(self, datasets: Sequence[Dataset], mixture: M) -> Sequence[Dataset]:
        """Refuse rows that lack what the model reads, and thin those that are too many."""

    @abstractmethod
    def teach(self, mixture: M, lesson: Lesson) -> tuple[list[str], Sequence[Probe | Check]]:
        """Add the normal rows. Gives the findings, and tests of what the mixture knew before."""

    @abstractmethod
    def recall(
        self, mixture: M, at: int, kept: Sequence[Any], progress: Progress, device: torch.device
    ) -> nn.Module:
        """The expert at that place, as it is with just these of its memories."""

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
        """Rows that are labelled as faulty are not learned. They judge the update."""
        mixture = self.mixture_type.of(model)
        datasets, checks, faults = (self.usable(d, mixture) for d in (datasets, checks, faults))
        findings, probes = self.teach(mixture, Lesson(regime, datasets, options, progress, device))
        updated = mixture.to_model(findings)
        real = Comparison(model, updated, options.normal).checks(regime, datasets, checks, faults)
        generated = [
            p.check(mixture.flagged(p.values)) if isinstance(p, Probe) else p for p in probes
        ]
        return updated, verdict_of([*real, *generated])

    def forget(
        self, model: Model, regime: str, *, progress: Progress, device: torch.device
    ) -> Model:
        mixture = self.mixture_type.of(model)
        self.unlearn(mixture, regime, progress, device)
        return mixture.to_model()

    def unlearn(self, mixture: M, regime: str, progress: Progress, device: torch.device) -> None:
        for at, memories in enumerate(list(mixture.memories)):
            kept = [memory for memory in memories if memory.regime != regime]
            if 0 < len(kept) < len(memories):
                mixture.put(at, self.recall(mixture, at, kept, progress, device), kept)
        mixture.remove(regime)
        mixture.fit_router(progress, device)
