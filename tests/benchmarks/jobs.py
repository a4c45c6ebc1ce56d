"""Many assets' first models, from `asset apply` to the end of the last job.

Each of `--waves` brings as many new assets, and all but the first find the workers warm.
`--against PYTHON` runs the same on another release, given by its environment's interpreter.
The two take turns, since a shared machine's speed changes from minute to minute.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from tests.benchmarks.speed.rig import readings, samples
from tests.support.processes import Server
from tests.support.waiting import eventually
from wheeltap_server.api import operations as ops
from wheeltap_server.demo.pump import write_csv

POLL_SECONDS = 0.5


def write_assets(folder, numbers, rows, signals):
    tables = []
    for number in numbers:
        write_csv(folder / f"{number}.csv", samples(readings(signals, rows, seed=number)))
        tables.append(
            f'[[assets]]\nname = "a{number}"\nagent = "gateway"\n'
            f'topics = ["plant/a{number}"]\nhistory = ["{number}.csv"]\n'
        )
    (path := folder / f"from-{numbers[0]}.toml").write_text("\n".join(tables))
    return path


class Meter:
    """The CPU time of a process and its descendants, including those that come and go."""

    def __init__(self, pid):
        self._root = psutil.Process(pid)
        self.seconds, self.trainers = Counter(), set()

    def read(self):
        for process in (self._root, *self._root.children(recursive=True)):
            with suppress(psutil.Error):
                self.seconds[process.pid] = sum(process.cpu_times()[:2])
                if "libtorch" in Path(f"/proc/{process.pid}/maps").read_text():
                    self.trainers.add(process.pid)
        return self.seconds.copy()


def measure(title, python, folder, asset_files):
    """The seconds of all waves, by the clock and of CPU time."""
    with Server(folder, python=python) as server:
        eventually(lambda: server.perform(ops.GetServer()).ray_is_up, timeout=120)
        meter = Meter(server.popen.pid)
        return np.sum([wave(title, server, meter, path) for path in asset_files], 0)


def wave(title, server, meter, asset_file):
    before, started = meter.read(), time.time()
    jobs = [job["id"] for job in server.ask("asset", "apply", asset_file)]
    applied, ended, devices = time.time(), [], set()
    for job in jobs:
        while not (view := server.perform(ops.GetJob(job))).is_over:
            time.sleep(POLL_SECONDS)
            meter.read()
        assert view.state == "done", view.error
        ended.append(view.finished.timestamp())
        devices.add(view.device)
    spent = meter.read() - before
    seconds, training = max(ended) - started, sum(spent[pid] for pid in meter.trainers)
    serving = spent[server.popen.pid]
    print(
        f"{title}, on {' and '.join(devices)}: {seconds:.1f} s ({applied - started:.1f} s to "
        f"apply), or {60 * len(jobs) / seconds:.0f} models a minute; CPU time: "
        f"{training:.1f} s in {len(meter.trainers)} workers, {serving:.1f} s in the "
        f"server, {spent.total() - training - serving:.1f} s in the rest of Ray"
    )
    return seconds, spent.total()


def compare(other, turns, folder, asset_files):
    ratios = []
    for turn in range(turns):
        ours = measure("this code", sys.executable, folder / f"ours-{turn}", asset_files)
        ratios.append(measure("the other", other, folder / f"theirs-{turn}", asset_files) / ours)
    for name, each in zip(("the clock", "CPU time"), np.transpose(ratios), strict=True):
        print(f"{np.median(each):.2f} times as fast by {name} ({min(each):.2f} to {max(each):.2f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=40)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--signals", type=int, default=8)
    parser.add_argument("--waves", type=int, default=1)
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--turns", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        waves = np.arange(given.waves * given.assets).reshape(given.waves, -1).tolist()
        files = [write_assets(folder, each, given.rows, given.signals) for each in waves]
        if given.against:
            compare(given.against, given.turns, folder, files)
        else:
            measure("this code", sys.executable, folder / "ours", files)


if __name__ == "__main__":
    main()
