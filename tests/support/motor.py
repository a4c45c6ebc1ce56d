"""A simulated motor's vibration, in g."""

import numpy as np

from tests.support.shared import shared_model
from wheeltap_edge.readings import Samples
from wheeltap_proto.times import SECOND
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import train

RATE, RPM = 12_800, 1480
OPTIONS = TrainOptions(rpm=RPM, bearing="inner=4.947,outer=3.053,ball=4.3")


def motor(seconds, seed=0, *, rate=RATE, rpm=RPM, once=0.004, twice=0.002, knocks=None):
    """`knocks` is how often a turn something strikes, and makes the housing ring."""
    random, time = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    turns = time * rpm / 60
    samples = once * np.sin(2 * np.pi * turns) + twice * np.sin(4 * np.pi * turns)
    if knocks:
        since = turns * knocks % 1 / (knocks * rpm / 60)
        samples += 0.3 * np.exp(-900 * since) * np.sin(2 * np.pi * 3200 * since)
    return samples + random.normal(0, 0.02, len(time))


def recording(samples, rate=RATE):
    times = np.arange(len(samples)) * SECOND // rate
    return Dataset("motor", Samples(("vibration",), times, samples[:, None]))


@shared_model
def motor_model():
    return train([recording(motor(70))], OPTIONS)
