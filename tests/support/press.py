"""A simulated press: it closes, builds up force, holds it, and opens."""

import numpy as np

from tests.support.shared import shared_model
from wheeltap_edge.readings import Samples
from wheeltap_proto.times import SECOND
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import train

START = 1_767_225_600 * SECOND
PERIOD = SECOND // 10
NAMES = ("cycle", "step", "position", "force", "oil")
_STEPS = np.array([3.0, 2.0, 3.0, 2.0])  # seconds
_HOLD = np.array([0, 0, 1, 0])


def press(cycles, seed=0, *, dents=(), at=0.6, depth=40, stretch="whole", start=START):
    """Cycles differ by 20% in length: as a "whole", by their "hold" alone, or by "nothing".

    In the cycles that `dents` counts, the force drops for 5% of the cycle, from `at` on.
    """
    random, rows = np.random.default_rng(seed), []
    for cycle in range(cycles):
        change = random.uniform(-0.2, 0.2) * (stretch != "nothing")
        steps = _STEPS * (1 + change) if stretch == "whole" else _STEPS + 10 * change * _HOLD
        ends = np.cumsum([0, *steps])
        seconds = np.arange(round(ends[-1] * 10)) / 10
        phase = np.interp(seconds, ends, np.cumsum([0, *_STEPS]) / _STEPS.sum())
        position = np.interp(phase, [0, 0.3, 0.5, 0.8, 1], [300, 40, 10, 10, 300])
        force = np.interp(phase, [0, 0.3, 0.5, 0.8, 0.85, 1], [5, 5, 400, 400, 5, 5])
        force = force * random.normal(1, 0.005) + random.normal(0, 3, len(phase))
        force -= depth * ((at <= phase) & (phase < at + 0.05)) * (cycle in dents)
        position += random.normal(0, 0.5, len(phase))
        oil = 45 + random.normal(0, 0.1) + random.normal(0, 0.05, len(phase))
        step = np.searchsorted(ends, seconds, "right")
        rows.append(np.column_stack([np.full(len(phase), cycle + 1), step, position, force, oil]))
    values = np.concatenate(rows)
    return Samples(NAMES, start + PERIOD * np.arange(len(values)), values)


def only(samples, *names):
    return Samples(names, samples.times, samples.values[:, [NAMES.index(n) for n in names]])


def sensed(cycles, seed=0, **faults):
    """As a press sends it that counts its cycles."""
    return only(press(cycles, seed, **faults), "cycle", "position", "force", "oil")


@shared_model
def press_model():
    return train([Dataset("normal", sensed(100))], TrainOptions(cycle="cycle"))
