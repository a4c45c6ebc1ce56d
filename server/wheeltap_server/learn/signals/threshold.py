"""From the scores of held-out time, and a false-alarm budget, to a threshold."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_server.learn.signals.config import SignalConfig


class Threshold(NamedTuple):
    value: float
    outliers: list[int]  # the rows of episodes that were taken for bad data


def threshold_of(
    score: NDArray[np.float32], rows: int, spec: SignalSpec, config: SignalConfig
) -> Threshold:
    """`rows` of the scores are real; the rest stand for breaks."""
    budget_rows = spec.budget / spec.grid.period  # allow one incident
    lasting = np.lib.stride_tricks.sliding_window_view(score, spec.detection.delay).min(1)
    allowed = int(config.aim * rows / budget_rows)
    peaks = _episodes(lasting, allowed + config.most_outliers + 1, config.episode)
    heights = [*lasting[peaks].tolist(), *[0.0] * (allowed + config.most_outliers + 1)]
    most = min(config.most_outliers, len(peaks) // 2)
    towering = [n + 1 for n in range(most) if heights[n] > config.towering * max(heights[n + 1], 1)]
    outliers = peaks[: max(towering, default=0)]
    is_kept = score > 0
    for peak in outliers:
        is_kept[max(0, peak - config.episode) : peak + config.episode] = False
    busy = np.quantile(score[is_kept], 1 - config.most_alarms) if is_kept.any() else 0
    value = max(heights[max(allowed, len(outliers))], float(busy), config.lowest_threshold)
    # The highest score grows with the logarithm of the time watched, and the budget may ask for
    # more time than there was.
    wanted, watched = (math.log1p(span / config.episode) for span in (budget_rows, rows))
    margin = max(1, wanted / watched) ** config.extrapolation
    return Threshold(value * margin, outliers)


def _episodes(score: NDArray[np.float32], most: int, rows: int) -> list[int]:
    """The rows of the highest peaks that lie apart, the highest first."""
    blocks = np.pad(score, (0, -len(score) % rows)).reshape(-1, rows)
    tops = np.pad(blocks.max(1), 1)
    peaks = np.flatnonzero((tops[1:-1] > tops[:-2]) & (tops[1:-1] >= tops[2:]))
    peaks = peaks[np.argsort(-tops[peaks + 1], kind="stable")][:most]
    return [int(row) for row in peaks * rows + blocks[peaks].argmax(1)]
