"""Where a lesson belongs: which of its rows are its own, and which experts, if any, it extends."""

import numpy as np
import torch

from wheeltap_edge.families.signals.features import Mask
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.signals.scaling import mean_square
from wheeltap_server.learn.signals.screening import runs
from wheeltap_server.learn.signals.series import SAMPLE_CELLS, Series

_MEDIAN_DEVIATION = 0.6745  # spreads, of normal noise


def foreign_rows(series: Series, mixture: SignalMixture) -> Mask:
    """Those of a known regime among a new one's, with the changeovers that lead from them.

    A range that was marked a little too wide would otherwise span both regimes, and all between.
    """
    values, is_foreign = torch.from_numpy(series.values), np.zeros(len(series.times), bool)
    sample = values[:: 1 + values.numel() // SAMPLE_CELLS]
    homes = experts_to_extend(series, mixture)
    others = [expert for at, expert in enumerate(mixture.experts) if at not in homes]
    if not others or not _lowest(others, sample[sample.isfinite().any(1)]).median() > 1:
        return is_foreign
    middle = sample.nanmedian(0).values
    spread = (sample - middle).abs().nanmedian(0).values / _MEDIAN_DEVIATION
    reach = torch.where(spread > 0, mixture.config.disagreement / 2 * spread, torch.inf)
    is_outside = ((values < middle - reach) | (values > middle + reach)).any(1).numpy()
    is_known = np.zeros_like(is_outside)
    is_known[is_outside] = (_lowest(others, values[is_outside]) <= 1).numpy()
    filled = np.flatnonzero(np.isfinite(series.values).any(1))
    grace = mixture.spec.grace / mixture.spec.grid.period
    for start, stop in runs(is_outside).tolist():
        is_at_an_end = start == filled[0] or stop > filled[-1]
        is_foreign[start:stop] = is_known[start:stop].any() or (
            is_at_an_end and stop - start <= grace
        )
    return is_foreign


def experts_to_extend(series: Series, mixture: SignalMixture) -> list[int]:
    """Those that the rows adjoin: of their own regime, or else one that finds most of them normal.

    The nearest is first. Rows that go back and forth between several show that those are one.
    """
    values = torch.from_numpy(series.thinned(SAMPLE_CELLS).values)
    values = values[values.isfinite().any(1)]
    scores = {
        at: expert.apart(values)
        for at, expert in enumerate(mixture.experts)
        if len(mixture.memories[at]) and _adjoins(expert, values)
    }
    near = sorted(scores, key=lambda at: float(scores[at].median()))
    named = [at for at in near if any(each.regime == series.name for each in mixture.memories[at])]
    if not named:
        return [at for at in near[:1] if scores[at].median() < mixture.spec.detection.takeover]
    nearest = torch.stack([scores[at] for at in named]).argmin(0).bincount(minlength=len(named))
    is_visited = nearest >= mixture.config.fewest_rows
    return [at for at, is_so in zip(named, is_visited, strict=True) if is_so or at == named[0]]


def _lowest(experts: list[Expert], values: torch.Tensor) -> torch.Tensor:
    return torch.stack([expert.apart(values) for expert in experts]).amin(0)


def _adjoins(expert: Expert, values: torch.Tensor) -> bool:
    """Whether a history with both would stay whole: it is split only where many signals step."""
    centre = values.nanmean(0)
    spread = (mean_square(values - centre).sqrt() + expert.scale) / 2
    is_apart = (centre - expert.centre).abs() > expert.config.step_spreads * spread
    varies = expert.inverse_scale.isfinite() & (is_apart | ~expert.constant)
    return bool(
        (is_apart & varies).sum() <= expert.config.stepping_share * (varies.sum() - 1).clamp_min(0)
    )
