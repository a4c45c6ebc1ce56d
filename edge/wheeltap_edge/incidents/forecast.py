"""When a rising quantity will first pass a limit, as a range.

Nobody knows the law that a fault follows, so many are fitted: it sets in at some time, and then
steps, levels off, slows, goes on straight or speeds up, under noise that is more or less
persistent. Each is weighted by its likelihood (Bayesian model averaging), and futures are drawn
from them all.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from wheeltap_edge.readings import Floats

# A law's rise is expm1(bend * age ** power), by its age over its length so far. Each row has the
# bend, the power, and how likely the law is beforehand.
_STRAIGHT = 1e-6
_LAWS = np.array(
    [
        (-40, 1, 2),  # a step
        *[(-6, 1, 0.4), (-3, 1, 0.5), (-1.5, 1, 0.8)],  # levelling off
        *[(_STRAIGHT, 0.3, 0.3), (_STRAIGHT, 0.5, 1), (_STRAIGHT, 0.75, 1)],  # slowing, without end
        (_STRAIGHT, 1, 4),
        *[(1, 1, 2), (2, 1, 2), (3.5, 1, 1), (5.5, 1, 1)],  # speeding up
    ]
)
_PERSISTENCE = np.array([0.0, 0.5, 0.8, 0.95])  # of the noise, from one bin to the next
_ONSETS, _LATEST_ONSET = 48, 3  # that are tried, and the fewest bins since one
_SURE = 4.0  # standard errors of the rise; among so many laws, chance reaches about 3
_PACE_DOUBT = 0.25  # no law is exact, so a future runs faster or slower by about this share
_FUTURES = 200
_NEAR, _FAR = 48, 48  # steps ahead: of one bin, and then ever longer ones
_HORIZON = 20  # times the time that was seen
_RANGE = 0.04, 0.92  # of the futures; too late a warning costs more than too early a one


class _Fits(NamedTuple):
    """Each has a row for each persistence and a column for each shape, or spreads to that."""

    log_likelihood: Floats
    rise: Floats  # from the onset until now
    rise_error: Floats
    mean: Floats  # of the values,
    shape_mean: Floats  # and of the shape
    mean_error: Floats
    noise: Floats


def bins_until(
    values: Floats, limit: float, *, is_rising: bool = False
) -> tuple[float, float] | None:
    """The earliest and the latest, from the end of the values. The latest may be infinite.

    None unless they are clearly rising, or known to be, and more likely than not to get there.
    """
    if not 0 < (spread := np.ptp(values)) < np.inf:
        return None
    values = (values - limit) / spread
    onsets = np.unique(np.geomspace(_LATEST_ONSET, len(values), _ONSETS).round())
    forms, lengths = np.tile(_LAWS, (len(onsets), 1)), onsets.repeat(len(_LAWS))
    fits = _fit(values, _shapes(forms, lengths, np.arange(1.0 - len(values), 1)))
    likelihood = np.exp(fits.log_likelihood - fits.log_likelihood.max())
    # Any onset is as likely as another, and one that is tried stands for those around it.
    weights = np.cumsum(likelihood * np.outer(np.gradient(onsets), _LAWS[:, 2]).ravel())
    drawn = np.searchsorted(weights, (np.arange(_FUTURES) + 0.5) / _FUTURES * weights[-1])
    kind, shape = np.unravel_index(drawn, likelihood.shape)
    laws = _Fits(*(np.broadcast_to(each, likelihood.shape)[kind, shape, None] for each in fits))
    if not is_rising and np.median(laws.rise / laws.rise_error) < _SURE:
        return None

    (of_rise, of_mean, of_pace), noises = _draws()
    ahead = np.r_[1:_NEAR, np.geomspace(_NEAR, _HORIZON * len(values), _FAR)]
    rise = laws.rise + laws.rise_error * of_rise
    base = laws.mean + laws.mean_error * of_mean - rise * laws.shape_mean
    course = _shapes(forms[shape], lengths[shape], ahead * np.exp(_PACE_DOUBT * of_pace))
    lingering = (values[-1] - base - rise) * _PERSISTENCE[kind, None] ** ahead
    is_past = base + rise * course + lingering + laws.noise * noises[kind, range(_FUTURES)] > 0
    first = np.sort(np.where(is_past.any(1), is_past.argmax(1), len(ahead)))
    if first[_FUTURES // 2] == len(ahead):
        return None
    early, late = (first[int(share * _FUTURES)] for share in _RANGE)
    edges = np.r_[0, ahead, np.inf]
    return float(edges[early]), float(edges[late + 1])


def _shapes(laws: Floats, lengths: Floats, bins: Floats) -> Floats:
    """(shapes, bins from now): 0 until the onset, `lengths` ago, and 1 now."""
    bends, powers = laws[:, :1], laws[:, 1:2]
    exponents = bends * np.maximum(1 + bins / lengths[:, None], 0) ** powers
    shapes: Floats = np.expm1(np.minimum(exponents, 40)) / np.expm1(bends)
    return shapes


def _fit(values: Floats, shapes: Floats) -> _Fits:
    """Generalised least squares under AR(1) noise, by the Prais-Winsten transform."""
    persistence = _PERSISTENCE[:, None, None]
    columns = np.vstack([np.ones_like(values), values, shapes])
    first = columns[:, :1] * np.sqrt(1 - persistence**2)
    whitened = np.concatenate([first, columns[:, 1:] - persistence * columns[:, :-1]], 2)
    ones = whitened[:, :1]
    weight = (ones * ones).sum(2)
    means = (whitened[:, 1:] * ones).sum(2) / weight
    centred = whitened[:, 1:] - means[..., None] * ones
    observed, expected = centred[:, :1], centred[:, 1:]
    size, shared = (expected * expected).sum(2) + 1e-12, (expected * observed).sum(2)
    total, bins = (observed * observed).sum(2), len(values)
    left = total - shared**2 / size + 1e-6 * total  # a perfect fit must not be infinitely likely
    noise = np.sqrt(left / (bins - 2))
    by_persistence = np.log((1 - persistence[:, 0] ** 2) / weight) / 2
    return _Fits(
        log_likelihood=by_persistence - (bins - 1) / 2 * np.log(left),
        rise=shared / size,
        rise_error=noise / np.sqrt(size),
        mean=means[:, :1],
        shape_mean=means[:, 1:],
        mean_error=noise / np.sqrt(weight),
        noise=noise,
    )


@cache
def _draws() -> tuple[Floats, Floats]:
    """Always the same, so that a backtest says what the agent said."""
    random = np.random.default_rng(0)
    noises = np.tile(random.normal(size=(_FUTURES, _NEAR - 1 + _FAR)), (len(_PERSISTENCE), 1, 1))
    for step in range(1, noises.shape[2]):
        noises[:, :, step] += _PERSISTENCE[:, None] * noises[:, :, step - 1]
    return random.normal(size=(3, _FUTURES, 1)), noises
