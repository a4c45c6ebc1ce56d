"""Small models of signals that several tests share, and ways to run them."""

import numpy as np

from tests.support import plants
from tests.support.shared import shared_model
from wheeltap_edge.families.registry import open_detector
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import learn, train

NAMES = FLOW, HEAD, AMPS, HEAT, SETPOINT, VALVE, TOTAL = tuple(
    "flow head amps heat setpoint valve total".split()  # noqa: SIM905
)
SLOW, FAST = 0.6, 1.2


def pump(rows, seed=1, speed=SLOW, first_row=0):
    """A pump, with a constant set point, a valve that stays shut and a flow totaliser."""
    rng = np.random.default_rng(seed)
    speed = speed + 0.03 * np.tanh(plants.wander(rng, rows, 8)[:, 0])
    measured = np.c_[50 * speed, 8 * speed**2, 3 + 20 * speed**3, 30 + 25 * speed]
    measured += rng.normal(size=measured.shape) * [0.1, 0.02, 0.06, 0.1]
    fixed = np.tile([50.0, 0.0], (rows, 1))
    values = np.c_[measured, fixed, 1e9 + np.cumsum(measured[:, 0] + rng.normal(size=rows))]
    return plants.samples(values, names=NAMES, first_row=first_row)


def shifted(samples, name, rows, by):
    samples.values[rows, samples.names.index(name)] += by
    return samples


def trained(*histories, **options):
    datasets = [Dataset(f"file{number}", samples) for number, samples in enumerate(histories)]
    return train(datasets, TrainOptions(**options))


@shared_model
def one_regime():
    return train([Dataset("slow", pump(1500, seed=0))], TrainOptions(off="amps < 1", grace="40s"))


@shared_model
def two_regimes():
    return learn(one_regime(), [Dataset("fast", pump(500, seed=0, speed=FAST))], TrainOptions())


def detector(model):
    return open_detector(model, AssetConfig(name="pump"))


def run(model, samples):
    return backtest(model, Dataset("pump", samples), explain=True)


def incidents(model, samples, kind="process"):
    return [incident for incident in run(model, samples).incidents if incident.kind == kind]


def blamed(incident):
    return [evidence.name for evidence in incident.signals]
