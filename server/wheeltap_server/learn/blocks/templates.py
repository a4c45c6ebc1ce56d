"""The normal shapes of a regime's cycles: one for each product or recipe that it clearly has."""

from collections.abc import Iterator

import numpy as np

from wheeltap_edge.blocks.cycle_spec import Curves, Template
from wheeltap_edge.blocks.shapes import BAND, Shapes, flat_points, median_at, smoothed
from wheeltap_edge.readings import Floats
from wheeltap_edge.rounding import significant

_FEWEST_CYCLES = 15  # of a recipe; fewer may be an old fault, and tell little of their spread
_MOST_SPLITS = 3  # in depth, so up to eight recipes
_CLEAR_GAP = 4.0  # spreads of either group, between the two
_WITHIN = 0.99 * BAND  # so that rounding leaves no learned cycle outside
_CHECKED_CYCLES = 500
_OLD_FAULTS = 2  # cycles that may stray anywhere, without widening their signal's whole band
# The least that a spread can be. A cycle alarms at about six of them.
_OF_A_STEP = 0.3
_OF_A_SLOPE = 0.12
_OF_THE_MEDIAN = 0.5  # of the signal's spreads
_OF_THE_REACH = 0.35  # so that a cycle which stays inside the normal band does not alarm
_OF_THE_RANGE = 0.002
_DRAWN = 0.01, 0.99  # the quantiles that a chart shows
_TINY = 1e-30


def fit_templates(regime: str, curves: Floats) -> Iterator[Template]:
    """`curves` is (cycles, signals, points)."""
    for group in _recipes(curves, _MOST_SPLITS):
        # Spikes that come in any phase show only in cycles that a template has not seen.
        halves = [group[first::2][:_CHECKED_CYCLES] for first in (0, 1)]
        worst = [
            np.nan_to_num(np.abs(shapes.match(cycle).deviations).max(1))
            for seen, unseen in (halves, halves[::-1])
            for shapes in [Shapes([_template(regime, seen)])]
            for cycle in unseen
        ]
        yield _template(regime, group, (np.sort(worst, 0)[-1 - _OLD_FAULTS] / BAND).clip(1))


def _template(regime: str, curves: Floats, widening: Floats | float = 1.0) -> Template:
    mean, known = quantile(curves, 0.5), np.isfinite(curves[:, :, :1]).sum(0).clip(1)
    mean += np.nansum(curves - mean, 0) / known
    errors = np.nan_to_num(curves - mean)
    shifts = median_at(errors, flat_points(np.array(stored(mean)))[None])
    # It leans to one, where the level hardly varied and so says little.
    prior = np.square(errors).mean((0, 2))[:, None] + _TINY
    follows = ((errors * shifts).sum(0) + prior) / (np.square(shifts).sum(0) + prior)
    sizes = np.abs(smoothed(errors - shifts * follows))
    # A phase that once strayed far is widened by itself, and so dulls no other.
    spread = np.maximum(np.sqrt(np.square(sizes).sum(0) / known), sizes.max(0) / _WITHIN)
    reach = np.quantile(np.abs(shifts), 0.95, 0)
    spread = (_with_floors(spread, mean, reach).T * widening).T
    [reaches] = stored(np.maximum(reach, spread.min(1, keepdims=True)).T)
    low, high = (stored(quantile(curves, share)) for share in _DRAWN)
    return Template(regime, stored(mean), stored(follows), reaches, stored(spread), low, high)


def quantile(curves: Floats, share: float) -> Floats:
    """Over the cycles that have the signal; zero if none has."""
    known = [each[~np.isnan(each[:, 0])] for each in curves.swapaxes(0, 1)]
    zero = np.zeros(curves.shape[2])
    return np.array([np.quantile(each, share, axis=0) if len(each) else zero for each in known])


def stored(curves: Floats) -> Curves:
    return tuple(tuple(significant(value, 9) for value in curve) for curve in curves.tolist())


def _with_floors(spread: Floats, mean: Floats, reach: Floats) -> Floats:
    """A short history is steadier in some phases than the machine will stay."""
    padded = np.pad(spread, ((0, 0), (1, 1)), "edge")
    # A step may always come a sample sooner or later, and a ramp half of one.
    slopes = np.diff(np.pad(mean, ((0, 0), (1, 1)), "edge"))
    steps = _OF_A_STEP * np.abs(np.diff(slopes)) + _OF_A_SLOPE * np.abs(slopes[:, 1:])
    spread = np.max([padded[:, :-2], spread, padded[:, 2:], smoothed(steps)], 0)
    least = np.maximum(_OF_THE_MEDIAN * np.median(spread, 1, keepdims=True), _OF_THE_REACH * reach)
    size = np.where(np.ptp(mean, axis=1) > 0, np.ptp(mean, axis=1), np.abs(mean).max(1).clip(1))
    floored: Floats = np.maximum(spread, np.maximum(least, _OF_THE_RANGE * size[:, None]))
    return floored


def _recipes(curves: Floats, splits: int) -> Iterator[Floats]:
    """Split where the cycles' first principal component has a wide gap."""
    count = len(curves)
    if not splits or count < 2 * _FEWEST_CYCLES:
        yield curves
        return
    errors = np.nan_to_num(smoothed(curves - quantile(curves, 0.5)))
    errors -= errors.mean(2, keepdims=True)
    rows = (errors / errors.std((0, 2), keepdims=True).clip(_TINY)).reshape(count, -1)
    rows -= rows.mean(0)
    component = rows @ np.linalg.svd(rows[:: 1 + count // 200], full_matrices=False)[2][0]
    order = component.argsort()
    ordered = component[order]
    gaps = np.diff(ordered)[_FEWEST_CYCLES - 1 : count - _FEWEST_CYCLES]
    cut = _FEWEST_CYCLES + int(gaps.argmax())
    if gaps.max() <= _CLEAR_GAP * min(ordered[:cut].std(), ordered[cut:].std()):
        yield curves
        return
    for group in (order[:cut], order[cut:]):
        yield from _recipes(curves[group], splits - 1)
