"""The sensor data sets, each as tasks: some healthy history, then labelled runs to score.

SKAB: github.com/waico/SKAB, in DATA/skab.
Tennessee Eastman: github.com/camaramm/tennessee-eastman-profBraatz, in DATA/tennessee-eastman.
SMD: github.com/NetManAIOps/OmniAnomaly (ServerMachineDataset), in DATA/smd.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tests.support import plants
from wheeltap_edge.readings import Samples
from wheeltap_proto.times import MINUTE
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table

_SKAB_HISTORY = 400
_EASTMAN_FAULTS, _EASTMAN_ONSET = range(1, 22), 160
_SIMULATED_SEEDS = (1, 2, 3)


class Run(NamedTuple):
    samples: Samples
    faulty: np.ndarray
    culprits: tuple = ()  # for each fault, its rows and the names of the signals behind it


class Task(NamedTuple):
    name: str
    history: list[Samples]
    runs: list[Run]


@cache
def skab(data):
    tasks = []
    for path in sorted((data / "skab").glob("[ov]*/*.csv")):
        table = read_table(
            path, TableOptions(kind="signals", label="anomaly", ignore=("changepoint",))
        )
        early, late = slice(_SKAB_HISTORY), slice(_SKAB_HISTORY, None)
        run = Run(table.readings.take(late), ~table.is_normal()[late])
        tasks.append(Task(f"{path.parent.name}/{path.stem}", [table.readings.take(early)], [run]))
    return tasks


@cache
def tennessee_eastman(data):
    def read(name, turn=False):
        values = numbers(data / "tennessee-eastman" / f"{name}.dat")
        return plants.samples(values.T if turn else values, 3 * MINUTE)

    runs = [read(f"d{fault:02}_te") for fault in _EASTMAN_FAULTS]
    labelled = [Run(run, np.arange(len(run)) >= _EASTMAN_ONSET) for run in runs]
    return [Task("plant", [read("d00", turn=True), read("d00_te")], labelled)]


@cache
def smd(data):
    tasks = []
    for path in sorted((data / "smd" / "interpretation_label").glob("*.txt")):
        history, run, labels = (
            numbers(data / "smd" / part / path.name, ",")
            for part in ("train", "test", "test_label")
        )
        culprits = []
        for line in path.read_text().split():
            span, columns = line.split(":")
            names = {f"s{int(column) - 1}" for column in columns.split(",")}
            culprits.append((slice(*map(int, span.split("-"))), names))
        later = plants.samples(run, MINUTE, first_row=len(history))
        runs = [Run(later, labels > 0, tuple(culprits))]
        tasks.append(Task(path.stem, [plants.samples(history, MINUTE)], runs))
    return tasks


@cache
def simulated(name):
    cases = [plants.PLANTS[name](seed) for seed in _SIMULATED_SEEDS]
    return [Task(name, [case.history], [run_of(case.run, case.culprit)]) for case in cases]


def run_of(samples, culprit):
    edges = np.flatnonzero(np.diff(culprit >= 0, prepend=False, append=False)).reshape(-1, 2)
    culprits = tuple((slice(*span), {samples.names[culprit[span[0]]]}) for span in edges)
    return Run(samples, culprit >= 0, culprits)


def every_set(data):
    """The simulated sets need no folder."""
    public = {"SKAB": skab, "Tennessee Eastman": tennessee_eastman, "SMD": smd} if data else {}
    sets = {name: read(data) for name, read in public.items()}
    return sets | {name: simulated(name) for name in plants.PLANTS}


def numbers(path, delimiter=None):
    return np.loadtxt(plain_or_gzipped(path), delimiter=delimiter)


def plain_or_gzipped(path):
    return path if path.exists() else f"{path}.gz"
