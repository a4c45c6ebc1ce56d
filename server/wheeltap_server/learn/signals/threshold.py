"""The check of a model's limits on held-out time: its false incidents, and its time in alarm."""

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.times import DAY
from wheeltap_server.learn.signals.config import SignalConfig

_MOST_IN_ALARM = 0.05  # of the time, whatever the budget


def threshold_of(
    score: NDArray[np.float32], rows: int, spec: SignalSpec, config: SignalConfig
) -> float:
    """The factor, 1 or more, by which the limits must rise for both to be within the budget.

    `rows` of the scores are real; the rest stand for breaks.
    """
    lasting = np.lib.stride_tricks.sliding_window_view(score, spec.detection.delay).min(1)
    allowed = int(config.aim * rows * spec.grid.period / spec.budget)
    share = min(_MOST_IN_ALARM, config.most_in_alarm * 7 * DAY / spec.budget)
    peaks = _episode_peaks(lasting, config.episode)
    busy = np.sort(lasting)[-1 - int(share * rows)]
    return max(1.0, float(busy), *peaks[allowed : allowed + 1].tolist())


def _episode_peaks(score: NDArray[np.float32], rows: int) -> NDArray[np.float32]:
    """The peaks that lie apart, the highest first."""
    tops = np.pad(np.pad(score, (0, -len(score) % rows)).reshape(-1, rows).max(1), 1)
    return -np.sort(-tops[1:-1][(tops[1:-1] > tops[:-2]) & (tops[1:-1] >= tops[2:])])
