"""Finding the few places where a history steps from one way of running to another.

A mode that comes and goes often is learned like anything else. One that comes once would be held
out whole, and the step would pass for drift, so it needs an expert of its own.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.readings import Floats
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.series import FITTED_CELLS, Series

_BLOCKS, _BLOCK_ROWS = 200, 12  # at most, and at least
_MOST_STEPS = 8
_REACH = 2  # blocks on each side of a step, which are left out as its changeover
_FEWEST_BLOCKS = 8  # of a mode


def split_at_steps(series: Series, config: SignalConfig) -> list[Series]:
    rows = max(_BLOCK_ROWS, len(series.inputs) // _BLOCKS)
    count = len(series.inputs) // rows
    if count < 2 * (_FEWEST_BLOCKS + _REACH):
        return [series]
    blocks = series.values[: count * rows].reshape(count, rows, -1)
    means, variances = _moments(blocks[:, :: 1 + series.values.size // FITTED_CELLS])
    steps = _steps(means, variances, config) if means.size else []
    if not steps:
        return [series]
    edges = [0, *((step + side) * rows for step in steps for side in (-_REACH, _REACH + 1)), None]
    return [series.take(slice(*span)) for span in zip(edges[::2], edges[1::2], strict=True)]


def _moments(blocks: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """Of each block, for the signals that vary. An empty block takes those of the one before."""
    counts = np.isfinite(blocks).sum(1)
    means = np.nansum(blocks, 1, dtype=float) / np.maximum(counts, 1)
    variances = np.nansum((blocks - means[:, None]) ** 2, 1) / np.maximum(counts, 1)
    latest = np.maximum.accumulate((counts > 0) * np.arange(len(counts))[:, None])
    means, variances = (np.take_along_axis(part, latest, 0) for part in (means, variances))
    varies = np.ptp(means, axis=0) > 0
    return means[:, varies], variances[:, varies]


def _steps(means: Floats, variances: Floats, config: SignalConfig) -> list[int]:
    """Start from the largest jumps, and drop the weakest until each dwarfs the spread beside it."""
    jumps = np.zeros_like(means)
    jumps[_REACH:-_REACH] = np.abs(means[2 * _REACH :] - means[: -2 * _REACH])
    near = np.abs(np.gradient(means, axis=0))
    size = ((jumps + near) / means.std(0)).mean(1)
    apart = _FEWEST_BLOCKS + 2 * _REACH + 1
    steps = [-_REACH - 1, len(means) + _REACH]
    for block in np.argsort(-size).tolist():
        if len(steps) < _MOST_STEPS + 2 and all(abs(block - step) >= apart for step in steps):
            steps = sorted([*steps, block])
    while len(steps) > 2:
        spans = [slice(start + _REACH + 1, stop - _REACH) for start, stop in pairwise(steps)]
        spreads = np.sqrt([means[span].var(0) + variances[span].mean(0) for span in spans])
        ratios = jumps[steps[1:-1]] / (np.maximum(spreads[:-1], spreads[1:]) + 1e-30)
        clarity = np.quantile(ratios, 1 - config.stepping_share, axis=1, method="higher")
        if clarity.min() > config.step_spreads:
            break
        del steps[1 + int(clarity.argmin())]
    return steps[1:-1]
