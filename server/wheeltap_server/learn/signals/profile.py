"""What each residual did in each block of a history: all that its limits are worked out from."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from wheeltap_edge.families.signals.outputs import LEVEL, RELATION, RESIDUALS, SPREAD
from wheeltap_server.learn.signals.arithmetic import window_sum, within
from wheeltap_server.learn.signals.averages import SLACK
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.series import CHUNK_CELLS

RELATIONS = slice(RELATION, RELATION + 1)  # the only residuals that a VAE has a part in
CALM = 6.0  # typical residuals, that usual rows stay under


class Profile(NamedTuple):
    """Each is (blocks, scales, residuals, signals), in the signals' own units, or their roots."""

    rows: Tensor
    mean: Tensor
    variance: Tensor
    high: Tensor  # that lasted two rows, since one opens no incident
    low: Tensor

    @classmethod
    def of(cls, residuals: Tensor, config: SignalConfig) -> Self:
        """`residuals` are (rows, residuals, signals), and NaN where missing."""
        parts = residuals.chunk(1 + residuals.numel() // CHUNK_CELLS, -1)
        profiles = [cls._of_some(part.contiguous(), config) for part in parts]
        return cls(*(torch.cat(each, -1) for each in zip(*profiles, strict=True)))

    @classmethod
    def _of_some(cls, residuals: Tensor, config: SignalConfig) -> Self:
        middle, is_missing = residuals.nanmean(0).nan_to_num(), residuals.isnan()
        centred = residuals - middle
        size, longest = centred.square().nanmean(0).sqrt().nan_to_num(), config.windows[-1]
        by_scale = [_blocks(centred, config.blocks)]
        *_, high, low = by_scale[0]
        reach = reach_of(size, torch.maximum(high, -low).amax(0))
        before = 0, 0, 0, 0, longest, 0
        total = functional.pad(within(centred.nan_to_num(), -reach, reach), before).cumsum(0)
        gaps = functional.pad(is_missing.float(), before, value=1).cumsum(0)
        for rows in config.windows:
            sums, slack = window_sum(total, rows, longest), window_sum(gaps, rows, longest)
            slack *= SLACK * size
            means = (sums - within(sums, -slack, slack)) / rows
            own = cls(*_blocks(means.masked_fill_(is_missing, torch.nan), config.blocks))
            # A history of short runs has not shown the noise that a whole window will have.
            hidden = torch.minimum(slack / rows, size / rows**0.5).masked_fill_(is_missing, 0)
            hidden[:rows] = 0  # every history begins somewhere
            unseen = hidden.square_().sum(0) / own.rows.sum(0).clamp_min(1)
            by_scale.append(own._replace(variance=own.variance + unseen))
        stacked = cls(*(torch.stack(part, 1) for part in zip(*by_scale, strict=True)))
        return stacked.converted(torch.ones(()), middle)

    @classmethod
    def joined(cls, profiles: Sequence[Self]) -> Self:
        """Their blocks stay apart, since a relation's drift shows only within a lesson."""
        return cls(*map(torch.cat, zip(*profiles, strict=True)))

    @property
    def length(self) -> float:
        """The rows of the signal that has most."""
        return float(self.rows[:, 0, LEVEL].sum(0).max())

    def pooled(self) -> Self:
        """The blocks as one, without their axis."""
        rows, is_empty = self.rows.sum(0), self.rows == 0
        weights = self.rows / rows.clamp_min(1)
        mean = (weights * self.mean).sum(0)
        variance = (weights * (self.variance + (self.mean - mean).square())).sum(0)
        high, low = (torch.where(is_empty, mean, part) for part in (self.high, self.low))
        return type(self)(rows, mean, variance, high.amax(0), low.amin(0))

    def converted(self, factor: Tensor, offset: Tensor) -> Self:
        mean, high, low = (part * factor + offset for part in (self.mean, self.high, self.low))
        return type(self)(self.rows, mean, self.variance * factor * factor, high, low)

    def with_held_out(self, relations: Self) -> Self:
        """A VAE understates the noise and drift of relations in its own rows. Its peaks stand, as
        those of a held-out block are mostly where a copy had to extrapolate.
        """
        mean, variance = self.mean.clone(), self.variance.clone()
        mean[:, :, RELATIONS] = relations.mean
        variance[:, :, RELATIONS] = torch.maximum(variance[:, :, RELATIONS], relations.variance)
        return self._replace(mean=mean, variance=variance)

    def from_units_of(self, expert: Expert) -> Self:
        return self.converted(*units(expert))

    def in_units_of(self, expert: Expert) -> Self:
        factor, offset = units(expert)
        return self.converted(1 / factor, -offset / factor)


def reach_of(size: Tensor, peak: Tensor) -> Tensor:
    """The most that one row counts for in an average, given the highest `peak` that lasted."""
    return torch.maximum(CALM * size, 2 * peak)


def units(expert: Expert) -> tuple[Tensor, Tensor]:
    """The factor and offset that take each residual from the expert's units to the signal's."""
    factor, offset = expert.scale.repeat(len(RESIDUALS), 1), torch.zeros(len(RESIDUALS), 1)
    factor[SPREAD], offset = expert.scale.sqrt(), offset.repeat(1, expert.signals)
    offset[LEVEL], offset[SPREAD] = expert.centre, expert.usual_step * factor[SPREAD]
    return factor, offset


def _blocks(values: Tensor, blocks: int) -> tuple[Tensor, ...]:
    def by_block(rows: Tensor) -> Tensor:
        spare = 0, 0, 0, 0, 0, -len(rows) % blocks
        return torch.unflatten(functional.pad(rows, spare, value=torch.nan), 0, (blocks, -1))

    before, now = by_block(values.roll(1, 0)), by_block(values)
    rows = (now == now).sum(1).float()
    mean = now.nansum(1) / rows.clamp_min(1)
    variance = (now - mean[:, None]).square_().nansum(1) / rows.clamp_min(1)
    high = torch.minimum(before, now).nan_to_num_(-torch.inf).amax(1)
    low = torch.maximum(before, now).nan_to_num_(torch.inf).amin(1)
    return rows, mean, variance, torch.maximum(high, mean), torch.minimum(low, mean)
