"""Whole commands on large files: `score` beside pandas and PyOD's VAE, and growth with size."""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

WHEELTAP = (sys.executable, "-m", "wheeltap_server")
SIGNALS = 8
MILLION = 1_000_000
TRAINING_ROWS = 5000


def write_plant(path, millions, signals=SIGNALS):
    import polars as pl

    from tests.support.history import plant

    with Path(path).open("wb") as file:
        for part in range(max(1, int(millions))):
            samples = plant(MILLION if int(millions) else TRAINING_ROWS, int(signals), seed=part)
            times = (samples.times + part * MILLION**2).view("datetime64[us]")
            frame = pl.DataFrame(samples.values, samples.names, orient="row")
            if int(millions) > 1:  # a meter, which 32 bits cannot hold
                meter = 12_345_678.9 + (part * MILLION + pl.int_range(len(frame))) / 8
                frame = frame.with_columns(meter.alias(samples.names[-1]))
            frame.insert_column(0, pl.Series("time", times))
            frame.write_csv(file, include_header=not part, datetime_format="%Y-%m-%d %H:%M:%S")


def peer_train(path, model):
    import pandas as pd
    from pyod.models.vae import VAE

    detector = VAE(verbose=0)
    detector.fit(pd.read_csv(path, index_col="time").to_numpy())
    Path(model).write_bytes(pickle.dumps(detector))


def peer_score(model, path, out):
    import pandas as pd

    detector, table = pickle.loads(Path(model).read_bytes()), pd.read_csv(path, index_col="time")
    score = detector.decision_function(table.to_numpy())
    pd.DataFrame({"score": score, "anomaly": score > detector.threshold_}, table.index).to_csv(out)


def cost(*command):
    """CPU seconds and peak megabytes of a whole process.

    A child's peak is at least its parent's size, so this process imports nothing large.
    """
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def step(function, *arguments):
    program = f"import sys; from {__spec__.name} import *; {function.__name__}(*sys.argv[1:])"
    return cost(sys.executable, "-c", program, *arguments)


def show(title, seconds, megabytes):
    print(f"{title:<42}{seconds:8.1f} s of CPU{megabytes:8.0f} MB", flush=True)
    return seconds


def measure(folder):
    history, data, model, peer, out = (folder / name for name in ("a.csv", "b.csv", "m", "p", "s"))
    step(write_plant, history, 0)
    step(write_plant, data, 1)
    cost(*WHEELTAP, "train", history, "--out", model)
    step(peer_train, history, peer)
    ours = show("score, 1 million rows", *cost(*WHEELTAP, "score", model, data, "--out", out))
    theirs = show("pandas and PyOD's VAE, 1 million rows", *step(peer_score, peer, data, out))
    print(f"wheeltap is {theirs / ours:.1f} times as fast")
    show("train, 1 million rows", *cost(*WHEELTAP, "train", data, "--out", model))
    measure_largest(folder)


def measure_largest(folder):
    data, model, out = (folder / name for name in ("b.csv", "m", "s"))
    step(write_plant, data, 10, 20)
    size = "10 million rows of 20 signals"
    show(f"train, {size}", *cost(*WHEELTAP, "train", data, "--out", model))
    show(f"score, {size}", *cost(*WHEELTAP, "score", model, data, "--out", out))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_known_args()  # `make bench` may pass --data
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
