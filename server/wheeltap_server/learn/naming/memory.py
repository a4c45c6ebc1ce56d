"""What a model keeps of an example in place of its rows, and the windows that it replays from it.

An example is cut into phases. In each, every residual is a first-order autoregressive process.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional

from wheeltap_edge.families.signals.outputs import LEVEL
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.naming.config import CONFIG

_PHASE_GROWTH = 1.5  # the power by which the phases' ends grow
_MOST_PERSISTENCE = 0.95  # or a window would never leave its first value


class Memory(NamedTuple):
    # Each (phases, residuals, signals), of the normalised residuals:
    mean: Tensor
    spread: Tensor
    persistence: Tensor  # the correlation of one row with the next
    ends: Tensor  # (phases,): the row after each
    limits: Tensor  # (residuals, signals): what they were normalised by, in the user's units

    @classmethod
    def of(cls, normalised: Tensor, limits: Tensor) -> Self:
        rows, unit = len(normalised), CONFIG.fewest_rows
        shares = (np.arange(CONFIG.phases) / CONFIG.phases) ** _PHASE_GROWTH
        starts = np.unique((shares * (rows // unit)).astype(int)) * unit
        parts = []
        for phase in normalised.tensor_split(starts[1:].tolist()):
            swings = phase - phase.mean(0)
            persistence = (swings[1:] * swings[:-1]).sum(0) / swings.square().sum(0)
            parts.append((phase.mean(0), phase.std(0), persistence.nan_to_num()))
        mean, spread, persistence = map(torch.stack, zip(*parts, strict=True))
        persistence = persistence.clamp(-_MOST_PERSISTENCE, _MOST_PERSISTENCE)
        return cls(mean, spread, persistence, torch.tensor([*starts[1:], rows]), limits)

    @property
    def sizes(self) -> Tensor:
        """(residuals, signals): how far each was off at its worst."""
        return torch.hypot(self.mean, self.spread).amax(0)

    def only(self, residuals: Tensor, signals: Tensor) -> Self:
        mean, spread, persistence, limits = (
            part[..., residuals[:, None], signals]
            for part in (self.mean, self.spread, self.persistence, self.limits)
        )
        return type(self)(mean, spread, persistence, self.ends, limits)

    def rearranged(self, places: Sequence[int]) -> Self:
        """For a model whose signals had these places in this one's. At -1, a new one is calm."""

        def taken(part: Tensor, fill: float) -> Tensor:
            return functional.pad(part, (0, 1), value=fill)[..., places]

        noise = float(self.spread.clamp(max=CONFIG.calm).median())
        parts = taken(self.mean, 0), taken(self.spread, noise), taken(self.persistence, 0)
        return type(self)(*parts, self.ends, taken(self.limits, torch.nan))

    def replay(self, incidents: int, windows: int, limits: Tensor) -> Tensor:
        """(incidents, windows, rows, residuals, signals), as the fault might look another time.

        `limits` are each expert's today, so that a name outlasts what the model has learned since.
        """
        shape = incidents, 1, *self.limits.shape  # of what holds throughout an incident

        def factor(most: float) -> Tensor:
            return torch.tensor(most) ** (2 * torch.rand(incidents, 1, 1, 1) - 1)

        gain = factor(CONFIG.size) * (CONFIG.column_spread * torch.randn(shape)).exp()
        gain *= self._rescaling(incidents, limits)[:, None]
        one, other = self.mean[torch.randint(len(self.ends), (2, incidents, 1))]
        wander = (one - other) * CONFIG.wander * torch.randn(incidents, 1, 1, 1)
        bias = torch.full((len(self.limits), 1), CONFIG.bias)
        bias[LEVEL] = CONFIG.load
        # The example had a load of its own, which is no part of the fault.
        wander -= self.mean.mean(0).clamp(-bias, bias) * 2 * torch.rand(incidents, 1, 1, 1)
        bias = bias * torch.rand(incidents, 1, 1, 1) * torch.randn(shape)
        calm = self.spread.clamp(max=CONFIG.calm).quantile(0.25, 0)
        excess = (self.spread.square() - calm.square()).relu().sqrt()
        calm = calm * factor(CONFIG.noise)
        begun = 1 + (torch.rand(incidents, 1) - 1) / CONFIG.gradual

        rows, noise = [], torch.randn(incidents, windows, *self.limits.shape)
        for place in self._places(incidents, windows):
            phase = torch.bucketize(place, self.ends, right=True).clamp(max=len(self.ends) - 1)
            size = gain * torch.where(place < 0, begun.relu(), 1)[..., None, None]
            kept = self.persistence[phase]
            noise = kept * noise + (1 - kept.square()).sqrt() * torch.randn_like(noise)
            swing = torch.hypot(excess[phase] * size, calm) * noise
            rows.append((self.mean[phase] + wander) * size + swing + bias)
        return torch.stack(rows, 2) * limits.isfinite().any(0)

    def _places(self, incidents: int, windows: int) -> Tensor:
        """(rows, incidents, windows): where in the example each row is; before it if negative."""
        length, share = float(self.ends[-1]), torch.rand(incidents, windows)
        is_early = torch.rand(incidents, windows) < CONFIG.early
        last = torch.where(is_early, length**share, length * share).clamp(min=1)
        pace = CONFIG.pace ** (2 * torch.rand(incidents, 1) - 1)
        places: Tensor = (last - torch.arange(CONFIG.window).flip(0)[:, None, None]) * pace
        return places

    def _rescaling(self, incidents: int, limits: Tensor) -> Tensor:
        """Half of the incidents are left to the expert that is most like the example's own."""
        most = CONFIG.most_rescaling
        ratios = (self.limits / limits).nan_to_num(1.0).clamp(1 / most, most)
        nearest = ratios.log().abs().flatten(1).sum(1).argmin()
        experts = torch.randint(len(limits), (incidents,))
        return (ratios * limits.isfinite())[experts.where(torch.rand(incidents) < 0.5, nearest)]


def pack(memories: Sequence[Memory]) -> bytes:
    return safetensors.torch.save(
        {
            f"{at}.{name}": part.contiguous().clone()
            for at, memory in enumerate(memories)
            for name, part in memory._asdict().items()
        }
    )


def unpack(content: bytes, count: int) -> list[Memory]:
    try:
        parts = safetensors.torch.load(content) if count else {}
        return [Memory(*(parts[f"{at}.{name}"] for name in Memory._fields)) for at in range(count)]
    except (SafetensorError, KeyError) as error:
        raise WheeltapError(
            "the model's memory of its named faults is damaged: copy it again, or train a new one"
        ) from error
