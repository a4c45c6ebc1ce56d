"""Many VAEs of one shape, run side by side as batched matrix products."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from wheeltap_server.learn.networks.vae import Vae


class _Linears(nn.Module):
    """A layer of each VAE, for its own rows: (VAEs, rows, features)."""

    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight.mT)


class VaeStack(nn.Module):
    """Its weights are one tensor, (models, copies, weights), as each tensor has a fixed cost."""

    def __init__(self, models: Sequence[Vae], copies: int) -> None:
        super().__init__()
        flat = torch.stack([parameters_to_vector(each.parameters()) for each in models]).detach()
        self.weights = nn.Parameter(flat[:, None].repeat(1, copies, 1))
        self._shapes = {name: each.shape for name, each in models[0].named_parameters()}
        self._shell = [copy.deepcopy(models[0])]  # in a list, so that its own weights go untrained
        for network in (self._shell[0].encoder, self._shell[0].decoder):
            for at, layer in enumerate(network):
                if isinstance(layer, nn.Linear):
                    network[at] = _Linears()
        paths = (name.rpartition(".") for name in self._shapes)
        self._places = [(vars(self._shell[0].get_submodule(o)), name) for o, _, name in paths]

    def forward(self) -> Vae:
        """As one VAE that takes (models * copies, rows, features)."""
        shapes = self._shapes.values()
        parts = torch.split(self.weights.flatten(0, 1), [shape.numel() for shape in shapes], 1)
        for (owner, name), part, shape in zip(self._places, parts, shapes, strict=True):
            owner[name] = part.view(len(part), -1, shape[-1])
        return self._shell[0]

    def copy_into(self, vae: Vae, model: int, which: int) -> None:
        vector_to_parameters(self.weights[model, which].detach().cpu().clone(), vae.parameters())
