"""The variational autoencoder (Kingma and Welling, 2013) that learns what is normal."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

_LOG_VARIANCE_LIMIT = 12.0  # far-out rows would otherwise overflow to NaN


class Likelihood(Protocol):
    """p(x|z), given the decoder's output. One that is a Module is trained with the VAE."""

    @property
    def width(self) -> int:
        """How many numbers it needs from the decoder."""

    def nll(self, decoded: Tensor, rows: Tensor) -> Tensor:
        """The negative log-likelihood of each field: (rows, fields)."""

    def sample(self, decoded: Tensor) -> Tensor: ...


class Gaussian(nn.Module):
    """Independent noise on each feature, with a learned spread of at least `floor`."""

    def __init__(self, width: int, floor: float, start: float) -> None:
        super().__init__()
        self.width = width
        self.floor = floor
        self.log_excess = nn.Parameter(torch.full((width,), math.log(start)))

    @property
    def spread(self) -> Tensor:
        return self.floor + self.log_excess.exp()

    def nll(self, decoded: Tensor, rows: Tensor) -> Tensor:
        spread = self.spread
        return ((rows - decoded) / spread).square() / 2 + (spread * math.sqrt(math.tau)).log()

    def sample(self, decoded: Tensor) -> Tensor:
        return decoded + self.spread * torch.randn_like(decoded)


class Posterior(NamedTuple):
    """q(z|x): a Gaussian for each row, (rows, latent)."""

    mean: Tensor
    log_variance: Tensor

    @classmethod
    def of(cls, encoded: Tensor) -> "Posterior":
        """Read an encoder's output, which is twice as wide as the latent space."""
        latent = int(encoded.shape[-1]) // 2  # a plain int keeps it out of an exported graph
        limit = _LOG_VARIANCE_LIMIT
        return cls(encoded[..., :latent], encoded[..., latent:].clamp(-limit, limit))

    def sample(self, noise: Tensor | None = None) -> Tensor:
        noise = torch.randn_like(self.mean) if noise is None else noise
        return self.mean + (self.log_variance / 2).exp() * noise

    def divergence(self) -> Tensor:
        """KL(q(z|x) || N(0, I)) of each row."""
        return (self.mean.square() + self.log_variance.exp() - self.log_variance - 1).sum(-1) / 2


def perceptron(sizes: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class Vae(nn.Module):
    """A dense encoder and its mirror image."""

    def __init__(
        self,
        sizes: Sequence[int],  # of the input, each hidden layer and the latent space
        likelihood: Likelihood,
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        self.latent, self.likelihood = sizes[-1], likelihood
        self.encoder = perceptron([*sizes[:-1], 2 * self.latent], activation)
        self.decoder = perceptron([*reversed(sizes[1:]), likelihood.width], activation)

    def encode(self, rows: Tensor) -> Posterior:
        return Posterior.of(self.encoder(rows))

    @torch.no_grad()
    def generate(self, count: int) -> Tensor:
        """Rows like those it learned, with their noise: the decoder's means would be too tight."""
        latent = torch.randn(count, self.latent, device=next(self.parameters()).device)
        return self.likelihood.sample(self.decoder(latent))
