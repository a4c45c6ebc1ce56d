"""The variational LSTM (Zhou et al., 2021), which names an attack in a record, or a fault.

For records, the LSTMs run over the parts of one record, never over neighbouring records. For
faults in signals, they run over time.
"""

import math
from typing import NamedTuple

import torch
from msgspec import Struct
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_server.learn.networks.vae import Posterior, perceptron


class Shape(Struct, frozen=True):
    steps: int
    embedding: int  # learned mixtures of the features that each step reads
    hidden: int
    latent: int
    dropout: float = 0.0


class Pass(NamedTuple):
    """What the paper's three losses are made of, for each row."""

    logits: Tensor
    reconstruction: Tensor
    divergence: Tensor


class Vlstm(nn.Module):
    def __init__(self, features: int, targets: int, classes: int, shape: Shape) -> None:
        super().__init__()
        self.targets, self.steps, self.width = targets, shape.steps, shape.embedding
        mixing = nn.Linear(features, shape.steps * shape.embedding)
        self.embedding = nn.Sequential(mixing, nn.ReLU(), nn.Dropout(shape.dropout))
        self.encoder = nn.LSTM(self.width, shape.hidden)
        self.reparameterisation = nn.Linear(shape.steps * shape.hidden, 2 * shape.latent)
        self.decoder = nn.LSTM(1, shape.latent)
        self.decoder_inputs = nn.Parameter(torch.randn(shape.steps, 1, 1))  # the paper's tau
        self.decoder_output = nn.Linear(shape.latent, math.ceil(targets / shape.steps))
        self.estimation = perceptron([shape.latent, shape.hidden, classes])

    def encode(self, rows: Tensor) -> Posterior:
        """Equations 1 and 2: (rows, features) to q(Z|X)."""
        parts = self.embedding(rows).reshape(-1, self.steps, self.width)
        outputs, _ = self.encoder(parts.transpose(0, 1))
        return Posterior.of(self.reparameterisation(outputs.transpose(0, 1).flatten(1)))

    def decode(self, latent: Tensor) -> Tensor:
        """Equation 3: Z is the decoder's first state. Gives the logits of X', (rows, targets)."""
        state = latent.unsqueeze(0).contiguous()
        outputs, _ = self.decoder(self.decoder_inputs.repeat(1, len(latent), 1), (state, state))
        logits: Tensor = self.decoder_output(outputs.transpose(0, 1)).flatten(1)
        return logits[:, : self.targets]

    def forward(self, rows: Tensor) -> Tensor:
        """The logits of the classes, from the mean of Z, so they are deterministic."""
        logits: Tensor = self.estimation(self.encode(rows).mean)
        return logits

    def run(self, rows: Tensor, targets: Tensor) -> Pass:
        """A training pass, with Z sampled. `targets` are what X' should be, between 0 and 1."""
        posterior = self.encode(rows)
        latent = posterior.sample()
        logits, decoded = self.estimation(latent), self.decode(latent)
        cross_entropy = functional.softplus(decoded) - decoded * targets
        return Pass(logits, cross_entropy.sum(-1), posterior.divergence())


class WindowVlstm(Vlstm):
    """Reads (windows, steps, features): each step is a time, and all share one embedding."""

    def __init__(self, features: int, classes: int, shape: Shape) -> None:
        super().__init__(features, shape.steps * features, classes, shape)
        self.embedding[0] = nn.Linear(features, shape.embedding)
