"""The part of a model file that learning goes on from: weights, and the config that made them."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model

# Brings a family's checkpoint from one format to the next. The first starts from format 1.
Migration = Callable[["Checkpoint", Manifest], None]

_HEADER = "header"  # all but the weights, as JSON in a tensor of bytes; format 1 has none


class Checkpoint(msgspec.Struct):
    format: int = 1
    config: Any = {}  # every value, so that no later change of a default reaches this model
    regimes: list[str] = []  # of each expert
    weights: dict[str, Any] = {}

    def to_bytes(self) -> bytes:
        header = bytearray(msgspec.json.encode(msgspec.structs.replace(self, weights={})))
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.weights.items()}
        tensors[_HEADER] = torch.frombuffer(header, dtype=torch.uint8)
        return safetensors.torch.save(tensors)

    @classmethod
    def of(cls, model: Model, migrations: Sequence[Migration]) -> Self:
        weights: dict[str, Tensor] = safetensors.torch.load(model.state)
        header = weights.pop(_HEADER).numpy().tobytes() if _HEADER in weights else b"{}"
        saved = msgspec.structs.replace(msgspec.json.decode(header, type=cls), weights=weights)
        if saved.format > (newest := 1 + len(migrations)):
            raise WheeltapError(
                f"the model's weights have format {saved.format}, and this release reads up to "
                f"{newest}: upgrade wheeltap"
            )
        for migrate in migrations[saved.format - 1 :]:
            migrate(saved, model.manifest)
        return saved

    def under(self, prefix: str) -> dict[str, Tensor]:
        """The weights of one part, by their paths within it."""
        paths = (path for path in self.weights if path.startswith(prefix))
        return {path.removeprefix(prefix): self.weights[path] for path in paths}

    def rename(self, **parts: str) -> None:
        """Give new names to parts of the weights' dotted paths."""
        self.weights = {
            ".".join(parts.get(part, part) for part in path.split(".")): tensor
            for path, tensor in self.weights.items()
        }
