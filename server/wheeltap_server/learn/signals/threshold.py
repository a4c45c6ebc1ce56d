"""The check of a model's limits on held-out time: its false incidents, and its time in alarm."""

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.times import DAY
from wheeltap_server.learn.signals.config import SignalConfig

_MOST_IN_ALARM = 0.05  # of the time, whatever the budget


def threshold_of(
    score: NDArray[np.float32],
    earlier: NDArray[np.float32],
    rows: float,
    spec: SignalSpec,
    config: SignalConfig,
) -> float:
    """The factor, 1 or more, by which the limits must rise for both to be within the budget.

    `earlier` has the peak score in each block of the lessons whose rows are gone. With those, the
    history has `rows`.
    """
    delay = spec.detection.delay
    lasting = np.lib.stride_tricks.sliding_window_view(np.pad(score, (delay, 0)), delay).min(1)
    allowed = int(config.aim * rows * spec.grid.period / spec.budget)
    share = min(_MOST_IN_ALARM, config.most_in_alarm * 7 * DAY / spec.budget)
    peaks = np.concatenate([_episode_peaks(lasting, config.episode), earlier])
    return max(1.0, _highest_after(lasting, int(share * rows)), _highest_after(peaks, allowed))


def _highest_after(scores: NDArray[np.float32], skipped: int) -> float:
    return float(np.sort(scores)[: max(0, len(scores) - skipped)].max(initial=0))


def _episode_peaks(score: NDArray[np.float32], rows: int) -> NDArray[np.float32]:
    """The peaks that lie apart."""
    tops = np.pad(np.pad(score, (0, -len(score) % rows)).reshape(-1, rows).max(1), 1)
    return tops[1:-1][(tops[1:-1] > tops[:-2]) & (tops[1:-1] >= tops[2:])]
