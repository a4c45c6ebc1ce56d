"""From the scores of held-out time, and a false-alarm budget, to a threshold."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.alarm import DELAY

_AIM = 0.4  # of the budget, since few incidents in held-out time say little about their rate
_MOST_ALARMS = 0.003  # of the rows; on hourly data, one incident a week would be far more
_LOWEST = 0.6  # tolerances
_EXTRAPOLATION = 0.45  # Gaussian noise would need 0.5, were there no floors
_EPISODE = 64  # rows; peaks that lie closer would be one incident
_MOST_OUTLIERS = 5
_TOWERING = 3.0  # times the next highest episode


class Threshold(NamedTuple):
    value: float
    outliers: list[int]  # the rows of episodes that were taken for bad data


def threshold_of(score: NDArray[np.float32], rows: int, budget_rows: float) -> Threshold:
    """`rows` of the scores are real; the budget allows an incident in `budget_rows`."""
    lasting = np.lib.stride_tricks.sliding_window_view(score, DELAY).min(1)
    allowed = int(_AIM * rows / budget_rows)
    peaks = _episodes(lasting, allowed + _MOST_OUTLIERS + 1)
    heights = [*lasting[peaks].tolist(), *[0.0] * (allowed + _MOST_OUTLIERS + 1)]
    most = min(_MOST_OUTLIERS, len(peaks) // 2)
    towering = [n for n in range(1, most + 1) if heights[n - 1] > _TOWERING * max(heights[n], 1)]
    outliers = peaks[: max(towering, default=0)]
    is_kept = score > 0
    for peak in outliers:
        is_kept[max(0, peak - _EPISODE) : peak + _EPISODE] = False
    busy = np.quantile(score[is_kept], 1 - _MOST_ALARMS) if is_kept.any() else 0
    value = max(heights[max(allowed, len(outliers))], float(busy), _LOWEST)
    # The highest score grows with the logarithm of the time watched, and the budget may ask for
    # more time than there was.
    wanted, watched = (math.log1p(span / _EPISODE) for span in (budget_rows, rows))
    margin = max(1, wanted / watched) ** _EXTRAPOLATION
    return Threshold(value * margin, outliers)


def _episodes(score: NDArray[np.float32], most: int) -> list[int]:
    """The rows of the highest peaks that lie apart, the highest first."""
    blocks = np.pad(score, (0, -len(score) % _EPISODE)).reshape(-1, _EPISODE)
    tops = np.pad(blocks.max(1), 1)
    peaks = np.flatnonzero((tops[1:-1] > tops[:-2]) & (tops[1:-1] >= tops[2:]))
    peaks = peaks[np.argsort(-tops[peaks + 1], kind="stable")][:most]
    return [int(row) for row in peaks * _EPISODE + blocks[peaks].argmax(1)]
