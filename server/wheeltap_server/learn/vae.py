"""The variational autoencoder (Kingma and Welling, 2013) that learns what is normal."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

_LOG_VARIANCE_LIMIT = 12.0  # far-out rows would otherwise overflow to NaN


class Likelihood(Protocol):
    """p(x|z), given the decoder's output. One that is a Module is trained with the VAE."""

    @property
    def width(self) -> int:
        """How many numbers it needs from the decoder."""

    def surprise(self, decoded: Tensor, rows: Tensor) -> Tensor:
        """-ln p(x|z) of each field: (rows, fields)."""

    def mean(self, decoded: Tensor) -> Tensor: ...

    def sample(self, decoded: Tensor) -> Tensor: ...


class Gaussian(nn.Module):
    """Independent noise on each feature, with a learned spread of at least `floor`."""

    def __init__(self, width: int, floor: float = 0.05, start: float = 0.5) -> None:
        super().__init__()
        self.width = width
        self.floor = floor
        self.log_excess = nn.Parameter(torch.full((width,), math.log(start)))

    @property
    def spread(self) -> Tensor:
        return self.floor + self.log_excess.exp()

    def surprise(self, decoded: Tensor, rows: Tensor) -> Tensor:
        spread = self.spread
        return ((rows - decoded) / spread).square() / 2 + (spread * math.sqrt(math.tau)).log()

    def mean(self, decoded: Tensor) -> Tensor:
        return decoded

    def sample(self, decoded: Tensor) -> Tensor:
        return decoded + self.spread * torch.randn_like(decoded)


class Bernoulli(NamedTuple):
    """Features between 0 and 1."""

    width: int

    def surprise(self, decoded: Tensor, rows: Tensor) -> Tensor:
        return functional.softplus(decoded) - decoded * rows

    def mean(self, decoded: Tensor) -> Tensor:
        return decoded.sigmoid()

    def sample(self, decoded: Tensor) -> Tensor:
        return (torch.rand_like(decoded) < decoded.sigmoid()).to(decoded.dtype)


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

    def sample(self) -> Tensor:
        return self.mean + (self.log_variance / 2).exp() * torch.randn_like(self.mean)

    def divergence(self) -> Tensor:
        """KL(q(z|x) || N(0, I)) of each row."""
        return (self.mean.square() + self.log_variance.exp() - self.log_variance - 1).sum(-1) / 2


class Elbo(NamedTuple):
    """The terms of the negative evidence lower bound, for each row."""

    reconstruction: Tensor  # (rows, fields)
    divergence: Tensor  # (rows,)
    decoded: Tensor  # (rows, the likelihood's width)

    def surprise(self) -> Tensor:
        return self.reconstruction.sum(-1) + self.divergence

    def losses(self) -> dict[str, Tensor]:
        return {"reconstruction": self.reconstruction.sum(-1).mean(), "KL": self.divergence.mean()}


def perceptron(sizes: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class Vae(nn.Module):
    """A dense encoder and its mirror image. Both also see a condition, if it has any width."""

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        latent: int,
        likelihood: Likelihood,
        *,
        conditions: int = 0,
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        self.latent = latent
        self.likelihood = likelihood
        self.encoder = perceptron([features + conditions, *hidden, 2 * latent], activation)
        self.decoder = perceptron(
            [latent + conditions, *reversed(hidden), likelihood.width], activation
        )

    def encode(self, rows: Tensor, condition: Tensor | None = None) -> Posterior:
        return Posterior.of(self.encoder(_beside(rows, condition)))

    def decode(self, latent: Tensor, condition: Tensor | None = None) -> Tensor:
        decoded: Tensor = self.decoder(_beside(latent, condition))
        return decoded

    def forward(self, rows: Tensor, condition: Tensor | None = None) -> Elbo:
        """Training draws one latent sample. Scoring takes the mean, so it is deterministic."""
        posterior = self.encode(rows, condition)
        decoded = self.decode(posterior.sample() if self.training else posterior.mean, condition)
        return Elbo(self.likelihood.surprise(decoded, rows), posterior.divergence(), decoded)


def _beside(values: Tensor, condition: Tensor | None) -> Tensor:
    return values if condition is None else torch.cat([values, condition], -1)
