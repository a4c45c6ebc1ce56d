"""The product's VAE as Wiewel and Yang use it: on features from 0 to 1, scored by its ELBO."""

import copy
from typing import NamedTuple

import torch
from torch.nn import functional

from wheeltap_server.learn.networks.vae import Vae


class Bernoulli(NamedTuple):
    width: int

    def nll(self, decoded, rows):
        return functional.softplus(decoded) - decoded * rows

    def sample(self, decoded):
        return (torch.rand_like(decoded) < decoded.sigmoid()).to(decoded.dtype)


class Elbo(NamedTuple):
    """The terms of the negative evidence lower bound, for each row."""

    reconstruction: torch.Tensor
    divergence: torch.Tensor

    def total(self):
        return self.reconstruction + self.divergence

    def losses(self):
        return {"reconstruction": self.reconstruction.mean(), "KL": self.divergence.mean()}


class PaperVae(Vae):
    def forward(self, rows):
        """Training draws one latent sample. Scoring takes the mean, so it is deterministic."""
        posterior = self.encode(rows)
        decoded = self.decoder(posterior.sample() if self.training else posterior.mean)
        return Elbo(self.likelihood.nll(decoded, rows).sum(-1), posterior.divergence())


class Replay:
    """Draws rows from a frozen copy of a VAE. Without `noise`, its means, as in the paper."""

    def __init__(self, vae, *, noise=True):
        self._vae, self._noise = copy.deepcopy(vae).requires_grad_(False).eval(), noise

    def draw(self, count):
        if self._noise:
            return self._vae.generate(count)
        device = next(self._vae.parameters()).device
        return self._vae.decoder(torch.randn(count, self._vae.latent, device=device)).sigmoid()
