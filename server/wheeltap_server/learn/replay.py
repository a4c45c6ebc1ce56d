"""Generative replay (Wiewel and Yang, 2019): a frozen decoder stands in for rows that are gone."""

import copy

import torch
from torch import Tensor

from wheeltap_server.learn.vae import Vae


class Replay:
    """Draws rows like those that a VAE knew when this was made, however it is trained later."""

    def __init__(self, vae: Vae, *, noise: bool = True) -> None:
        """Without `noise` it gives the decoder's means, as in the paper.

        Means are tighter than real rows, so a model that learns from them raises false alarms.
        """
        self._vae = copy.deepcopy(vae).requires_grad_(False).eval()
        self._noise = noise

    def draw(self, count: int, condition: Tensor | None = None) -> Tensor:
        """Works on the VAE's device and reads nothing back, so a loss may call it."""
        device = next(self._vae.parameters()).device
        decoded = self._vae.decode(torch.randn(count, self._vae.latent, device=device), condition)
        likelihood = self._vae.likelihood
        return likelihood.sample(decoded) if self._noise else likelihood.mean(decoded)
