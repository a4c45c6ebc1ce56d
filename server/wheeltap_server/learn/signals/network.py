"""The networks that score signals."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wheeltap_server.learn.vae import Gaussian, Vae


class Expert(nn.Module):
    """One regime's VAE, with its scaling and threshold."""

    def __init__(self, signals: int) -> None:
        super().__init__()
        self.vae = Vae(signals, [32], 1 + signals // 4, Gaussian(signals))
        self.centre = nn.Buffer(torch.zeros(signals))
        self.scale = nn.Buffer(torch.ones(signals))
        self.threshold = nn.Buffer(torch.ones(()))

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scaled = ((rows - self.centre) / self.scale).clamp(-1e4, 1e4)
        elbo = self.vae(scaled.clamp(-3, 3))
        surprise = self.vae.likelihood.surprise
        blame = surprise(elbo.decoded, scaled) - surprise(scaled, scaled)
        score = (blame.sum(-1) + elbo.divergence).sqrt() / self.threshold
        return score, elbo.decoded * self.scale + self.centre, blame


class Scorer(nn.Module):
    def __init__(self, experts: Sequence[Expert]) -> None:
        super().__init__()
        self.experts = nn.ModuleList(experts)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        outputs = zip(*(expert(rows) for expert in self.experts), strict=True)
        scores, expected, blame = (torch.stack(output) for output in outputs)
        score, regime = scores.min(0)
        chosen = (torch.arange(len(self.experts))[:, None] == regime).float()[..., None]
        return score, regime, (expected * chosen).sum(0), (blame * chosen).sum(0)
