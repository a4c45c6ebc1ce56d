"""Training a VAE on all the rows, beside copies that each miss one block of time.

The copies show how the real one will do on rows that it has not seen. On networks this small,
training them side by side costs little more than training one.
"""

import copy

import torch
from torch import Tensor, nn

from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.networks.vae import Gaussian, Vae
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.signals.expert import Expert

NO_FOLD = -1  # of a row that every copy sees


class _Linears(nn.Module):
    """Copies of a layer, each for its own rows: (copies, rows, features)."""

    def __init__(self, layer: nn.Linear, copies: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight.detach().repeat(copies, 1, 1))
        self.bias = nn.Parameter(layer.bias.detach().repeat(copies, 1, 1))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight.mT)


def fold_of(rows: int, folds: int) -> Tensor:
    return torch.arange(rows) * folds // rows


@torch.enable_grad()
def fit_folds(
    blank: Expert,
    values: Tensor,
    folds: Tensor,
    stage: str,
    progress: Progress,
    device: torch.device,
) -> list[Expert]:
    """One expert for each fold that it never saw, and last the one that saw them all.

    `folds` has each row's fold, or NO_FOLD.
    """
    config, copies = blank.config, int(folds.max()) + 2
    scaled, missing = blank.standardise(values)
    counts = (folds[:, None] != torch.arange(copies)).float()
    has_value = missing.amin(1) == 0
    data = [scaled.clamp(blank.low, blank.high), missing, counts]
    vaes = _side_by_side(blank.vae, copies).to(device)
    hiding = min(0.3, config.masked_signals / blank.signals)

    def loss(rows: Tensor, missing: Tensor, counts: Tensor) -> dict[str, Tensor]:
        chance = hiding * (torch.rand_like(rows[:, :1]) < config.masked_rows)
        hidden = torch.maximum(missing, torch.rand_like(rows) < chance)
        shown = torch.cat([rows * (1 - hidden), hidden], 1).expand(copies, -1, -1)
        posterior = vaes.encode(shown)
        nll = vaes.likelihood.nll(vaes.decoder(posterior.sample()), rows)
        # A hidden value is only a guess, and must not set the noise of those that are shown.
        weight = (1 - missing) * (1 - hidden * 0.9)
        return {
            "reconstruction": ((nll * weight).sum(-1) * counts.T).mean(),
            "KL": (posterior.divergence() * counts.T).mean(),
        }

    fewest, most = config.steps
    affordable = min(most, len(values), config.steps_a_row * len(values) // blank.signals)
    affordable *= blank.signals > 1  # one alone has no relation to learn
    decay = min(config.most_decay, config.decay * blank.signals / len(values))
    schedule = Schedule(max(fewest, affordable), config.batch, config.rate, decay)
    batches = [part[has_value].to(device) for part in data]
    fit(vaes, loss, batches, schedule, stage=stage, progress=progress)
    experts = [copy.deepcopy(blank).requires_grad_(False).eval() for _ in range(copies)]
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
