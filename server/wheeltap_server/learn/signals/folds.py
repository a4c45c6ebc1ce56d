"""Training a VAE on all the rows, beside copies that each miss one block of time.

The copies show how the real one will do on rows that it has not seen. On networks this small,
training them side by side costs little more than training one.
"""

import copy

import torch
from torch import Tensor, nn

from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.vae import Gaussian, Vae

FOLDS = 4

_STEPS, _FEWEST_STEPS = 2500, 500
_STEPS_A_ROW = 25  # over the number of signals, and at most one: more would overfit
_BATCH = 96
_RATE = 1e-2
_DECAY, _MOST_DECAY = 10.0, 0.5  # of the weights, by signals over rows: few rows invite overfitting
_HIDDEN_ROWS = 0.3  # the share of rows in which signals are hidden, to learn to do without
_HIDDEN_SIGNALS = 1.2  # in such a row, on average


class _Linears(nn.Module):
    """Copies of a layer, each for its own rows: (copies, rows, features)."""

    def __init__(self, layer: nn.Linear, copies: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight.detach().repeat(copies, 1, 1))
        self.bias = nn.Parameter(layer.bias.detach().repeat(copies, 1, 1))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight.mT)


def fold_of(rows: int) -> Tensor:
    return torch.arange(rows) * FOLDS // rows


def fit_folds(
    blank: Expert, values: Tensor, stage: str, progress: Progress, device: torch.device
) -> list[Expert]:
    """One expert for each fold that it never saw, and last the one that saw them all."""
    scaled, missing = blank.standardise(values)
    counts = (fold_of(len(values))[:, None] != torch.arange(FOLDS + 1)).float()
    has_value = missing.amin(1) == 0
    data = [scaled.clamp(blank.low, blank.high), missing, counts]
    vaes = _side_by_side(blank.vae, FOLDS + 1).to(device)
    hiding = min(0.3, _HIDDEN_SIGNALS / blank.signals)

    def loss(rows: Tensor, missing: Tensor, counts: Tensor) -> dict[str, Tensor]:
        chance = hiding * (torch.rand_like(rows[:, :1]) < _HIDDEN_ROWS)
        hidden = torch.maximum(missing, torch.rand_like(rows) < chance)
        shown = torch.cat([rows * (1 - hidden), hidden], 1).expand(FOLDS + 1, -1, -1)
        posterior = vaes.encode(shown)
        surprise = vaes.likelihood.surprise(vaes.decode(posterior.sample()), rows)
        # A hidden value is only a guess, and must not set the noise of those that are shown.
        weight = (1 - missing) * (1 - hidden * 0.9)
        return {
            "reconstruction": ((surprise * weight).sum(-1) * counts.T).mean(),
            "KL": (posterior.divergence() * counts.T).mean(),
        }

    affordable = min(_STEPS, len(values), _STEPS_A_ROW * len(values) // blank.signals)
    decay = min(_MOST_DECAY, _DECAY * blank.signals / len(values))
    schedule = Schedule(max(_FEWEST_STEPS, affordable), _BATCH, _RATE, decay)
    batches = [part[has_value].to(device) for part in data]
    fit(vaes, loss, batches, schedule, stage=stage, progress=progress)
    experts = [copy.deepcopy(blank).requires_grad_(False).eval() for _ in range(FOLDS + 1)]
    for name, trained in vaes.state_dict().items():
        for expert, weights in zip(experts, trained, strict=True):
            own = expert.vae.get_parameter(name)
            own.copy_(weights.reshape(own.shape))
    return experts


def _side_by_side(vae: Vae, copies: int) -> Vae:
    vaes = copy.deepcopy(vae)
    for network in (vaes.encoder, vaes.decoder):
        for at, layer in enumerate(network):
            if isinstance(layer, nn.Linear):
                network[at] = _Linears(layer, copies)
    noise = vaes.likelihood
    assert isinstance(noise, Gaussian)
    noise.log_excess = nn.Parameter(noise.log_excess.detach().repeat(copies, 1, 1))
    return vaes
