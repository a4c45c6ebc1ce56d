"""A small simulated pump as a file, and a model of it."""

import numpy as np

from tests.support.shared import shared_model
from wheeltap_edge.readings import Samples
from wheeltap_proto.times import SECOND, to_iso
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset

NAMES = ("flow", "amps", "pressure")
START = 1767340800 * SECOND


def pump(rows=400, seed=0, fault=slice(0, 0)):
    """Values are multiples of 1/256, which every format, float32 included, carries exactly."""
    random = np.random.default_rng(seed)
    load = random.normal(size=(rows, 1))
    values = [30, 12, -4] + load * [2, 1, 0.5] + random.normal(0, 0.1, (rows, 3))
    values[fault, 1] += 5
    return Samples(NAMES, START + np.arange(rows) * SECOND, np.round(values * 256) / 256)


def plant(rows, signals, seed=0):
    """Any number of signals that follow two loads, with four decimals."""
    random = np.random.default_rng(seed)
    mix = np.random.default_rng(signals).normal(size=(2, signals))
    values = 50 + random.normal(size=(rows, 2)) @ mix + random.normal(0, 0.1, (rows, signals))
    names = tuple(f"signal_{number}" for number in range(signals))
    return Samples(names, START + np.arange(rows) * SECOND, values.round(4))


def write_csv(path, samples, **extra_columns):
    lines = [",".join(["time", *samples.names, *extra_columns])]
    for time, row, *extras in zip(
        samples.times, samples.values, *extra_columns.values(), strict=True
    ):
        lines.append(",".join(map(str, [to_iso(time), *row, *extras])))
    path.write_text("\n".join(lines) + "\n")
    return path


@shared_model
def pump_model():
    from wheeltap_server.learn.training import train

    return train([Dataset("duty", pump())], TrainOptions())


def with_fault(signal, by, seed=1, rows=slice(300, 360)):
    samples = pump(seed=seed)
    samples.values[rows, NAMES.index(signal)] += by
    return samples


@shared_model
def named_model():
    """Two faults that differ only in their direction, taught one after the other."""
    from wheeltap_server.learn.naming.training import name, remember

    model = pump_model()
    for fault, by in (("rubbing", 2), ("dry running", -2)):
        example = Dataset(f"{fault} in May", with_fault("amps", by, seed=5))
        model = name(model, [remember(model, example, fault)])
    return model
