"""What a model keeps of a lesson, in place of its rows: a frozen decoder, its noise, and a profile.

An expert is retrained on rows that these decoders generate (Wiewel and Yang, 2019). As none is
ever trained twice, the fiftieth update replays the first lesson as well as the second did.
"""

import copy
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from wheeltap_edge.families.signals.outputs import RESIDUALS
from wheeltap_server.learn.replay import LessonMemory
from wheeltap_server.learn.signals.arithmetic import within
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.profile import Profile

_FACTORS = 64  # of the noise, so that a memory does not grow with the square of the signals


class Memory(LessonMemory):
    def __init__(self, regime: str, expert: Expert) -> None:
        """`expert` has learned this lesson alone."""
        super().__init__(regime)
        config, self.latent = expert.config, expert.vae.latent
        self.decoder = copy.deepcopy(expert.vae.decoder)
        self.shared_noise = nn.Buffer(torch.zeros(min(_FACTORS, expert.signals), expert.signals))
        self.own_noise = nn.Buffer(torch.zeros(expert.signals))
        self.bias = nn.Buffer(torch.zeros(expert.signals))
        self.centre, self.scale = nn.Buffer(expert.centre.clone()), nn.Buffer(expert.scale.clone())
        self.is_known = nn.Buffer(expert.inverse_scale.isfinite())
        self.low, self.high = nn.Buffer(expert.low.clone()), nn.Buffer(expert.high.clone())
        shape = len(Profile._fields), config.blocks, len(config.scales), len(RESIDUALS)
        self.blocks = nn.Buffer(torch.zeros(*shape, expert.signals))

    @classmethod
    def of(cls, regime: str, expert: Expert, values: Tensor) -> Self:
        """The VAE's own noise is independent, and would replay close relations as loose ones."""
        memory, vae = cls(regime, expert), expert.vae
        scaled, missing = expert.standardise(values[values.isfinite().any(1)])
        known, present = within(scaled, expert.low, expert.high), 1 - missing
        decoded = vae.decoder(vae.encode(torch.cat([known, missing], 1)).sample())
        counts = present.sum(0).clamp_min(1)
        memory.bias.copy_(((known - decoded) * present).sum(0) / counts)
        noise = ((known - decoded - memory.bias) * present / counts.sqrt()).double()
        variances, axes = torch.linalg.eigh(noise.T @ noise)
        factors = (axes * variances.relu().sqrt()).T
        memory.shared_noise.copy_(factors[-_FACTORS:])
        memory.own_noise.copy_(factors[:-_FACTORS].square().sum(0).sqrt())
        return memory

    @property
    def profile(self) -> Profile:
        return Profile(*self.blocks)

    @property
    def rows(self) -> float:
        return self.profile.length

    def generate(self, count: int) -> Tensor:
        scaled = self.decoder(torch.randn(count, self.latent)) + self.bias
        scaled += torch.randn(count, len(self.shared_noise)) @ self.shared_noise
        scaled += torch.randn_like(scaled) * self.own_noise
        values = within(scaled, self.low, self.high) * self.scale + self.centre
        return torch.where(self.is_known, values, torch.nan)


def set_pooled_scale(expert: Expert, memories: Sequence[Memory], rows: Sequence[float]) -> None:
    """As if it had seen all their rows at once."""
    centres, scales, lows, highs, is_known = (
        torch.stack([getattr(memory, name) for memory in memories])
        for name in ("centre", "scale", "low", "high", "is_known")
    )
    is_watched = is_known.any(0)
    counts = is_known | ~is_watched
    weights = torch.tensor(rows).double()[:, None] * counts
    weights /= weights.sum(0)
    centre = (weights * centres).sum(0)
    scale = (weights * (scales.double().square() + (centres - centre).square())).sum(0).sqrt()
    expert.centre.copy_(centre)
    expert.scale.copy_(scale)
    expert.inverse_scale.copy_(torch.where(is_watched, 1 / scale, torch.nan))
    ends = (torch.cat([lows * scales + centres, highs * scales + centres]) - centre) / scale
    ends, most = ends * counts.repeat(2, 1), expert.config.most_spreads
    expert.low.copy_(ends.amin(0).clamp_min(-most))
    expert.high.copy_(ends.amax(0).clamp_max(most))
