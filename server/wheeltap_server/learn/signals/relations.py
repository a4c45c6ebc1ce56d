"""From a VAE's residuals to how far each sensor is off.

An offset in one sensor moves the VAE's guess at all of them. A matched filter for that pattern,
against the residuals' own covariance, gives the offset back in the sensor's units. With a linear
VAE it is the leave-one-out residual of a Mahalanobis distance.
"""

import torch
from torch import Tensor

from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.scaling import mean_square
from wheeltap_server.learn.signals.series import CHUNK_CELLS

_DRIFT = 60.0  # times the variance between blocks, before the steep factor of its share
_NUDGE = 0.1
_RIDGE = 0.01
_MOST_PROBES = 64


def own_drift(scaled: Tensor, missing: Tensor, config: SignalConfig) -> Tensor:
    """The variance by which each signal may yet drift, and no linear mix of the others with it."""
    covariance = (scaled.T @ scaled).double() / len(scaled)
    alone = scaled @ _leave_one_out(covariance + 1e-3 * torch.eye(len(covariance)))
    return torch.minimum(
        *(_drift(each.masked_fill(missing > 0, torch.nan), config) for each in (scaled, alone))
    )


def _drift(values: Tensor, config: SignalConfig) -> Tensor:
    """Next to nothing, unless a column differs between blocks of time more than within them."""
    values = values - values.nanmean(0)
    between = mean_square(
        torch.stack([part.nanmean(0) for part in values.tensor_split(config.blocks)])
    )
    share = (between / (mean_square(values) + 1e-12)).clamp_max(0.99)
    return _DRIFT * between * share**4 / (1 - share) ** 2


def set_relations(expert: Expert, scaled: Tensor, missing: Tensor, free: Tensor) -> None:
    """`free` is the variance by which each signal may move by itself, beyond what these rows do."""
    config, present = expert.config, 1 - missing
    residual = ((scaled - expert.rebuild(scaled, missing)) * present).double()
    mean = residual.mean(0)
    covariance = (residual - mean).T @ (residual - mean) / len(residual)
    patterns = _patterns(expert, *_probes(scaled, missing)).double()
    covariance += torch.diag(config.rounding**2 + config.shrinkage * covariance.diagonal())
    covariance += patterns.T @ (free[:, None] * patterns)
    filters = torch.linalg.solve(covariance, patterns.T)
    response = (patterns * filters.T).sum(1)
    filters *= response / (response.square() + 1e-24)
    expert.to_offsets.copy_(filters)
    expert.offset_bias.copy_(-mean @ filters)
    expert.inverse_noise.copy_(response.sqrt())
    _set_extrapolation(expert, scaled, free)


def _set_extrapolation(expert: Expert, scaled: Tensor, free: Tensor) -> None:
    """A VAE knows nothing beyond the range that it saw. Straight lines go on from there.

    It flattens as it nears that edge, so a relation that leans on signals beyond it is given up to
    three times the room. A signal that goes there alone gets none.
    """
    covariance = (scaled.T @ scaled).double() / len(scaled)
    expert.linear.copy_(_leave_one_out(covariance + torch.diag(_RIDGE + free)))
    leaning = expert.linear.abs().sum(0) - 1
    expert.edge_widening.copy_(2 / expert.config.edge / leaning.clamp_min(1))
    of_inputs = covariance[expert.inputs]
    # Inputs that go together would otherwise get large slopes that cancel.
    among = of_inputs[:, expert.inputs] + expert.config.shrinkage * torch.eye(len(of_inputs))
    slopes = torch.linalg.solve(among, of_inputs)
    expert.to_doubt.copy_(expert.config.extrapolation * slopes.abs())
    expert.explained.copy_((slopes * of_inputs).sum(0))


def _leave_one_out(covariance: Tensor) -> Tensor:
    """Column i gives signal i, less its regression on the others."""
    precision: Tensor = torch.linalg.inv(covariance)
    return (precision / precision.diagonal()).float()


def set_widening(expert: Expert, scaled: Tensor, missing: Tensor) -> None:
    """Measure how much less sure each relation is without each signal."""
    noise = (_offsets(expert, scaled, missing) + expert.offset_bias).square().mean(0)
    noise += expert.config.rounding**2 + expert.drift.square()
    scaled, missing = _probes(scaled, missing)
    with_all = _offsets(expert, scaled, missing)
    hidden = torch.maximum(missing, torch.eye(expert.signals)[:, None])
    shift = _offsets(expert, scaled * (1 - hidden), hidden) - with_all
    expert.widening.copy_((1 + shift.square().mean(1) / noise).sqrt() - 1)


def _offsets(expert: Expert, scaled: Tensor, missing: Tensor) -> Tensor:
    return ((scaled - expert.rebuild(scaled, missing)) * (1 - missing)) @ expert.to_offsets


def _probes(scaled: Tensor, missing: Tensor) -> tuple[Tensor, Tensor]:
    """A few rows, spread over time, to try once for each signal."""
    count = max(2, min(_MOST_PROBES, CHUNK_CELLS // scaled.shape[1] ** 2))
    rows = torch.linspace(0, len(scaled) - 1, count).long()
    return scaled[rows], missing[rows]


def _patterns(expert: Expert, scaled: Tensor, missing: Tensor) -> Tensor:
    """Row i is how the residuals answer an offset in signal i."""
    nudges = _NUDGE * torch.eye(expert.signals)[:, None]
    missing = missing.expand(expert.signals, -1, -1)
    followed = expert.rebuild(scaled + nudges, missing) - expert.rebuild(scaled - nudges, missing)
    return torch.eye(expert.signals) - followed.mean(1) / (2 * _NUDGE)
