"""The graph's short cuts, against averages that are worked out one row at a time."""

import numpy as np
import pytest
import torch

from wheeltap_server.learn.signals.averages import SLACK, Totals, change, lasting
from wheeltap_server.learn.signals.config import SignalConfig

CONFIG = SignalConfig()
SIGNALS, KINDS, ROWS = 3, 2, 30


def stream(rng):
    """Levels that wander, zero where unsound; which those are; and the totals of both."""
    shape = CONFIG.memory + ROWS, SIGNALS
    is_unsound = rng.random(shape) < [0, 0.05, 0.5]
    level = (rng.normal(size=shape) + 0.2 * rng.normal(size=shape).cumsum(0)) * ~is_unsound
    return level, is_unsound, Totals(tensor(level.cumsum(0)), tensor(is_unsound.cumsum(0)))


def tensor(values):
    return torch.tensor(values, dtype=torch.float32)


def latest(values, rows, ago):
    return values[len(values) - ago - rows : len(values) - ago]


@pytest.mark.parametrize("seed", range(5))
def test_the_largest_average_is_that_of_a_plain_loop(seed):
    rng, columns = np.random.default_rng(seed), KINDS * SIGNALS
    level, is_unsound, totals = stream(rng)
    residuals = rng.normal(size=(CONFIG.lead_in + ROWS, columns)) + rng.normal(size=columns)
    reach, size = rng.uniform(1, 3, columns), rng.uniform(0.1, 2, columns)
    gains = rng.uniform(0.5, 2, (2, len(CONFIG.windows), columns))
    gains *= rng.random(gains.shape) < 0.7  # some sides are not watched
    wanted = np.zeros((ROWS, columns))
    for ago, column in np.ndindex(wanted.shape):
        cap, signal = np.inf, column % SIGNALS
        for at, rows in enumerate(CONFIG.windows if column < SIGNALS else CONFIG.windows[:-1]):
            clipped = residuals[:, column].clip(-reach[column], reach[column])
            mean = latest(level[:, signal] if rows > CONFIG.lead_in else clipped, rows, ago).mean()
            height = min(abs(mean), cap)
            sure = height - SLACK * size[column] * latest(is_unsound[:, signal], rows, ago).mean()
            cap, gain = CONFIG.borne_out * height, gains[int(mean < 0), at, column]
            wanted[-1 - ago, column] = max(wanted[-1 - ago, column], sure * gain)
    limits = {"reach": reach, "inverse_size": 1 / size, "inverse_limit": gains}
    limits["widening"] = np.zeros((SIGNALS, SIGNALS))
    found = lasting(tensor(residuals), totals, CONFIG, **{k: tensor(v) for k, v in limits.items()})
    assert wanted.any()
    np.testing.assert_allclose(found.relu(), wanted, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_change_is_that_of_a_plain_loop(seed):
    level, is_unsound, totals = stream(np.random.default_rng(seed))
    rows, wanted = CONFIG.baseline, np.zeros((CONFIG.lead_in + ROWS, SIGNALS))
    for ago, signal in np.ndindex(wanted.shape):
        own = np.where(is_unsound, np.nan, level)[:, signal]
        recent, earlier = latest(own, rows, ago + 1), latest(own, rows, ago + 2 * rows)
        if np.isfinite(recent).sum() >= rows / 2:
            low, high = sorted([np.nanmean(recent), np.nanmean([*earlier, np.nanmean(recent)])])
            now = level[-1 - ago, signal]
            wanted[-1 - ago, signal] = now - np.clip(now, low, high)
    found = change(tensor(level[-len(wanted) :]), totals, CONFIG)
    np.testing.assert_allclose(found, wanted, atol=1e-4)
