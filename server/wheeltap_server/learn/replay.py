"""Generative replay (Wiewel and Yang, 2019): frozen generators stand in for rows that are gone.

A router picks the one expert that scores a row, so scoring costs little more with many experts.
It is all that they share, and each update trains it anew on rows that they generate.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress


class LessonMemory(nn.Module, ABC):
    """What a model keeps of one lesson, in place of its rows. Agents never get it."""

    def __init__(self, regime: str) -> None:
        super().__init__()
        self.name = nn.Buffer(torch.tensor(list(regime.encode()), dtype=torch.uint8))

    @property
    def regime(self) -> str:
        return bytes(self.name.tolist()).decode()

    @abstractmethod
    def generate(self, count: int) -> Tensor: ...


class Router(nn.Module, ABC):
    """Maps rows to a logit for each choice."""

    def read(self, values: Tensor) -> tuple[Tensor, ...]:
        """The part that has no weights, and so is done once before training."""
        return (values,)

    @abstractmethod
    def choose(self, *read: Tensor) -> Tensor: ...

    def forward(self, values: Tensor) -> Tensor:
        return self.choose(*self.read(values))

    def learn(
        self, replayed: Sequence[Tensor], schedule: Schedule, progress: Progress, on: torch.device
    ) -> None:
        """`replayed` has rows of each choice. None is real, or that would give it away."""
        values = torch.cat([*replayed])
        choices = torch.cat([torch.full((len(rows),), n) for n, rows in enumerate(replayed)])
        data = [part.to(on) for part in (choices, *self.to(values.device).read(values))]

        def loss(wanted: Tensor, *read: Tensor) -> dict[str, Tensor]:
            return {"routing": functional.cross_entropy(self.choose(*read), wanted)}

        fit(self.to(on), loss, data, schedule, stage="replaying", progress=progress)
        self.to(values.device).requires_grad_(False)
