"""The namer's network: a VLSTM over a window of residuals, and prototypes that must agree."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.kmeans import k_means
from wheeltap_server.learn.naming.config import CONFIG
from wheeltap_server.learn.naming.outliers import outliers_from
from wheeltap_server.learn.networks.vlstm import WindowVlstm
from wheeltap_server.learn.progress import Progress

_SPREAD = 1.5  # times the mean deviation, which a short block understates
_FAR = 1e4  # limits; keeps the arithmetic finite


def features_of(windows: Tensor) -> Tensor:
    """From (..., rows, residuals, signals) to (..., steps, 2, residuals, signals).

    Each step is a block of rows, with its mean and its spread.
    """
    steps = []
    for block in windows.clamp(-_FAR, _FAR).split_with_sizes(CONFIG.blocks, -3):
        mean = block.mean(-3, keepdim=True)
        steps.append(torch.cat([mean, _SPREAD * (block - mean).abs().mean(-3, keepdim=True)], -3))
    sizes = torch.stack(steps, -4) / CONFIG.knee
    return sizes.sign() * (sizes.abs() + (sizes.square() + 1).sqrt()).log()  # agents lack Asinh


class NamerNetwork(nn.Module):
    """From windows of the graph's `normalised` output to the probability of each example."""

    def __init__(self, columns: Tensor, examples: int) -> None:
        """`columns`, (residuals, signals), are those that it reads."""
        super().__init__()
        self.examples = examples
        features = 2 * columns.numel()
        self.vlstm = WindowVlstm(features, examples + 1, CONFIG.shape)  # the last class is unknown
        self.columns = nn.Buffer(columns)
        self.prototypes = nn.Buffer(torch.zeros(examples * CONFIG.prototypes, features))

    def forward(self, windows: Tensor) -> tuple[Tensor]:
        return (self.chances(features_of(windows[:, :, self.columns])),)

    def chances(self, features: Tensor) -> Tensor:
        """A network is sure of itself far from all that it saw, so similarity bounds it."""
        logits: Tensor = self.vlstm(features.flatten(2))
        is_alike = ((self.similarity(features) - CONFIG.alike) / CONFIG.softness).sigmoid()
        return logits.softmax(1)[:, :-1] * is_alike

    def similarity(self, features: Tensor) -> Tensor:
        """(windows, examples): the cosine to the nearest prototype of each."""
        cosines = functional.normalize(_notable(features)) @ self.prototypes.T
        return cosines.reshape(-1, self.examples, CONFIG.prototypes).amax(2)

    def with_outliers(self, replayed: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """From each example's features, by incident, to all of them and the class of each."""
        known = torch.cat([*replayed])
        made_up = outliers_from(known, int(CONFIG.outliers * len(known)))
        nearest = self.similarity(made_up.flatten(0, 1)).amax(1).reshape(made_up.shape[:2])
        groups = *replayed, made_up[nearest.mean(1) < CONFIG.same]
        classes = [torch.full((len(group),), at) for at, group in enumerate(groups)]
        return torch.cat(groups), torch.cat(classes)

    def learn(self, replayed: Sequence[Tensor], progress: Progress, device: torch.device) -> None:
        """`replayed` has the features of each example, in incidents of one window."""
        self.prototypes.copy_(torch.cat([self._prototypes_of(each[:, 0]) for each in replayed]))
        features, classes = self.with_outliers(replayed)

        def loss(steps: Tensor, wanted: Tensor) -> dict[str, Tensor]:
            targets = steps.flatten(1).sigmoid()
            result = self.vlstm.run(steps, targets)
            reconstruction = result.reconstruction.mean() / targets.shape[1]
            return {
                "classification": functional.cross_entropy(result.logits, wanted),
                "reconstruction": CONFIG.reconstruction * reconstruction,
                "divergence": CONFIG.divergence * result.divergence.mean(),
            }

        first, each = CONFIG.steps
        schedule = Schedule(first + each * self.examples, CONFIG.batch, CONFIG.rate, CONFIG.decay)
        data = [features[:, 0].flatten(2).to(device), classes.to(device)]
        fit(self.vlstm.to(device), loss, data, schedule, stage="naming", progress=progress)
        self.cpu().requires_grad_(False).eval()

    def _prototypes_of(self, features: Tensor) -> Tensor:
        """A window in which the fault has faded would give the direction of normal noise."""
        notable = _notable(features)
        sizes = notable.norm(dim=1)
        directions = functional.normalize(notable[sizes >= CONFIG.faded * sizes.median()])
        centres = k_means(directions, CONFIG.prototypes)
        return functional.normalize(centres[torch.arange(CONFIG.prototypes) % len(centres)])


def _notable(features: Tensor) -> Tensor:
    """Summed over the steps, but for the largest spread: the edge of a step makes one too."""
    means, spreads = (features - features.clamp(-CONFIG.notable, CONFIG.notable)).unbind(2)
    return torch.stack([means.sum(1), spreads.sum(1) - spreads.amax(1)], 1).flatten(1)
