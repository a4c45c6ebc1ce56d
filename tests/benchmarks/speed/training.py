"""The whole `train` command beside pandas and PyOD's VAE, by the clock on the wall."""

import time

from tests.benchmarks import files
from tests.benchmarks.signals.sets import smd
from tests.benchmarks.speed.rig import readings, samples
from tests.support.processes import WHEELTAP
from wheeltap_server.demo.pump import write_csv


def _seconds(action, *arguments):
    started = time.monotonic()
    action(*arguments)
    return time.monotonic() - started


def training(rig):
    histories = {"400 rows of 8 signals": readings(8, 400, seed=0)}
    if rig.data:
        machine = smd(rig.data)[0]
        histories[f"SMD's {machine.name}"] = machine.history[0].values
    for title, values in histories.items():
        history = write_csv(rig.folder / "history.csv", samples(values))
        ours = _seconds(files.cost, *WHEELTAP, "train", history, "--out", rig.folder / "ours")
        theirs = _seconds(files.step, files.peer_train, history, rig.folder / "theirs")
        print(
            f"train on {title}: {ours:.1f} s, PyOD {theirs:.1f}: {theirs / ours:.1f} times as fast"
        )
