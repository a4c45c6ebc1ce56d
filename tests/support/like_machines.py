"""Like pumps, whose sensors each read a little high or low."""

from dataclasses import replace

import numpy as np
import polars as pl

from tests.support import plants
from tests.support.shared import shared_model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.training import train
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_frame

NAMES = "flow", "head", "amps", "heat", "shake", "rated"
NOISE = np.array([0.1, 0.02, 0.06, 0.1, 0.01, 0])
SPREAD = np.array([1.0, 0.2, 0.5, 3.0, 0.1, 0])
KNOWN = range(1, 9)


def offsets(number):
    return SPREAD * np.random.default_rng(number).normal(size=len(NAMES))


def pump(number, rows, seed=0, speed=0.9, swing=0.2, memory=20):
    """Its signals are curved functions of a speed that wanders. `rated` is a set point."""
    rng = np.random.default_rng([number, seed])
    speed = speed + swing * np.tanh(plants.wander(rng, rows, memory)[:, 0])
    rated = np.full(rows, 49.7 + 0.1 * (number % 5))
    values = np.c_[50 * speed, 8 * speed**2, 3 + 20 * speed**3, 30 + 25 * speed, speed**2, rated]
    values += offsets(number) + NOISE * rng.normal(size=values.shape)
    return plants.samples(values, names=NAMES, first_row=seed * 100_000)


def table(pumps):
    """As a historian lists them: by time, with a row for each machine."""
    frames = (
        pl.DataFrame(samples.values, NAMES, orient="row").with_columns(
            time=samples.times.view("datetime64[us]"), unit=pl.lit(str(name))
        )
        for name, samples in pumps.items()
    )
    return pl.concat(frames).sort("time", maintain_order=True)


def dataset(pumps, name="pumps"):
    return replace(read_frame(table(pumps), name, TableOptions(asset_column="unit")), notes=())


@shared_model
def model():
    return train([dataset({number: pump(number, 1000) for number in KNOWN})], TrainOptions())
