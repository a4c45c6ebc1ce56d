"""One model for like machines: NASA's C-MAPSS engines from their own file, and simulated pumps.

The folder needs cmapss/train_FD001.txt, plain or gzipped.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from tests.support import like_machines as like
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.screening import runs
from wheeltap_server.learn.training import train
from wheeltap_server.tables.files import opened
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table

FAILING, HEALTHY = 30, 125  # cycles before an engine's end: at most, and over
NEW_PUMPS, ROWS, FAULT_ROW = range(100, 140), 1500, 1000


def engines(data, seed):
    """The first 60 cycles of 50 engines, then 50 others until 10 cycles before they fail."""
    with opened(next((data / "cmapss").glob("train_FD001.txt*"))) as file:
        lines = np.array(file.readlines(), object)
    unit, cycle = np.array([line.split()[:2] for line in lines], int).T
    left = np.bincount(unit)[unit] - cycle
    is_young, is_later = (unit <= 50) & (cycle <= 60), (unit > 50) & (left >= 10)
    with tempfile.TemporaryDirectory() as folder:
        (young := Path(folder, "young.txt")).write_bytes(b"".join(lines[is_young]))
        (later := Path(folder, "later.txt")).write_bytes(b"".join(lines[is_later]))
        model = train([read_table(young, TableOptions(asset_column="1"))], TrainOptions(seed=seed))
        alarm = backtest(model, read_table(later, TableOptions(), model.manifest)).scores.anomaly
    unit, left = unit[is_later], left[is_later]
    false = sum((left[start:stop] > HEALTHY).all() for start, stop in runs(alarm))
    lead = np.median([left[alarm & (unit == each)].max() for each in set(unit[alarm])])
    print(
        f"Engines, seed {seed}: {len(set(unit[alarm & (left <= FAILING)]))} of 50 caught, {false} "
        f"false incidents, {alarm[left > HEALTHY].mean():.1%} of healthy time in alarm, "
        f"a median of {lead:.0f} cycles ahead"
    )


def faulty_pump(number):
    """From FAULT_ROW on, one sensor reads off by ten times its noise."""
    samples, column = like.pump(number, ROWS), number % (len(like.NAMES) - 1)
    samples.values[FAULT_ROW:, column] += 10 * like.NOISE[column]
    return samples


def pumps(seed):
    known = like.dataset({number: like.pump(number, 1000) for number in like.KNOWN})
    pooled = [
        Dataset(name, replace(own.readings, machine=None))
        for name, own in known.by_machine().items()
    ]
    for how, history in (("with offsets", [known]), ("without", pooled)):
        model = train(history, TrainOptions(seed=seed))
        results = [backtest(model, Dataset("new", faulty_pump(n))) for n in NEW_PUMPS]
        alarms = np.array([result.scores.anomaly for result in results])
        is_false, is_caught = alarms[:, :FAULT_ROW].any(1), alarms[:, -1]
        print(
            f"Pumps {how}, seed {seed}: of {len(alarms)} new ones, {is_false.sum()} alarm while "
            f"healthy, and {(is_caught & ~is_false).sum()} only at their fault"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for seed in range(options.seeds):
        engines(options.data, seed)
    pumps(0)
