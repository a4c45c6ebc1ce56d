"""Naming faults from one example each, beside LightGBM and an MLP.

Tennessee Eastman: github.com/camaramm/tennessee-eastman-profBraatz, in DATA/tennessee-eastman.
The simulated plants need no folder.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.benchmarks.papers.results import print_table, spread
from tests.benchmarks.signals.sets import numbers
from tests.support import faults, plants
from wheeltap_edge.families.registry import open_detector
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import MINUTE
from wheeltap_proto.traffic import UNKNOWN
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.naming.training import name, remember
from wheeltap_server.learn.training import train

EASTMAN = "Tennessee Eastman"
HORIZONS = {"40 rows": 40, "100 rows": 100, "End": None}
UNTAUGHT = 4  # faults at a time, drawn so that none is left out twice
PEER_ROWS = 10
PEERS = {
    "LightGBM": lambda seed: LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1),
    "MLP": lambda seed: make_pipeline(
        StandardScaler(), MLPClassifier((64, 64), early_stopping=True, random_state=seed)
    ),
}
BANDS = 0.4, 0.7, 0.9, 1.0


class Task(NamedTuple):
    history: list
    examples: dict  # by name
    later: list  # of names and runs
    onsets: tuple[int, int]  # the first faulty row of an example, and of a later run


def tennessee_eastman(data):
    def read(file, turn=False):
        values = numbers(data / "tennessee-eastman" / f"{file}.dat")
        return plants.samples(values.T if turn else values, 3 * MINUTE)

    files = [f"d{fault:02}" for fault in range(1, 22) if fault not in (3, 9, 15)]
    later = [(file, read(f"{file}_te")) for file in files]
    return Task([read("d00", True), read("d00_te")], {f: read(f) for f in files}, later, (0, 160))


def simulated(plant, seed):
    history, examples, later = faults.occurrences(plant, seed)
    return Task([history], examples, later, (faults.LEAD_IN,) * 2)


class Wheeltap:
    """Teaching names one by one gives the same model as this, which trains only the last."""

    def __init__(self, task, seed):
        histories = [Dataset(f"healthy{at}", each) for at, each in enumerate(task.history)]
        self.task, self.lessons = task, {}
        self.model = train(histories, TrainOptions(seed=seed))
        for fault, rows in task.examples.items():
            try:
                self.lessons[fault] = remember(self.model, Dataset(fault, rows), fault)
            except WheeltapError as error:
                print(error)

    def namer(self, taught):
        model = name(self.model, [self.lessons[each] for each in taught if each in self.lessons])
        return lambda run: self._answers(model, run)

    def _answers(self, model, run):
        """The class of the latest row in alarm at each horizon, and each probability reported."""
        detector = open_detector(model, AssetConfig(name="plant"))
        found = detector.feed(run), detector.finish()
        onset, scores = self.task.onsets[1], [each.scores for each in found if each.scores]
        classes = np.concatenate([each.classes for each in scores])[onset:]
        rows = np.flatnonzero(classes)
        if not len(rows):
            return dict.fromkeys(HORIZONS), []
        ends = {key: rows[0] + (length or len(run)) for key, length in HORIZONS.items()}
        reports = [report for each in found for report in each.incidents if report.probability]
        claims = {(each.id, each.class_, each.state): each.probability for each in reports[::-1]}
        answers = {key: classes[rows[rows < end][-1]] for key, end in ends.items()}
        return answers, [(fault, chance) for (_, fault, _), chance in claims.items()]


class Peer:
    """Sees each faulty row with its mean and spread over 10 rows, and votes from the onset on."""

    def __init__(self, make, task, seed):
        self.make, self.task, self.seed = make, task, seed

    def namer(self, taught):
        rows = [self._features(self.task.examples[each], self.task.onsets[0]) for each in taught]
        labels = np.repeat(taught, [len(each) for each in rows])
        classifier = self.make(self.seed).fit(pd.concat(rows), labels)

        def answers(run):
            votes = pd.Series(classifier.predict(self._features(run, self.task.onsets[1])))
            return {key: votes[:length].mode()[0] for key, length in HORIZONS.items()}, []

        return answers

    def _features(self, run, onset):
        table = pd.DataFrame(run.values)
        window = table.rolling(PEER_ROWS, min_periods=1)
        parts = table, window.mean(), window.std(ddof=0)
        return pd.concat(parts, axis=1, ignore_index=True)[onset:]


def measure(contender, task, folds, claims):
    """Counts of later runs. `claims` gains each stated probability, and whether it was right."""
    counts = defaultdict(int)
    for untaught in [(), *folds]:
        namer = contender.namer([each for each in task.examples if each not in untaught])
        for fault, run in task.later:
            if untaught and fault not in untaught:
                continue
            answers, claimed = namer(run)
            claims += [(chance, said == fault) for said, chance in claimed]
            if not untaught:
                for key, answer in answers.items():
                    counts[key] += answer == fault
                counts["Misnamed"] += answers["End"] not in (fault, UNKNOWN, None)
            else:
                counts[untaught] += answers["End"] == UNKNOWN
    return counts


def report(title, tasks, only, most_folds):
    rows, claims = [], []
    for contender in only:
        runs, unknown = [], []
        for seed, task in enumerate(tasks):
            order = np.random.default_rng(seed).permutation([*task.examples]).tolist()
            folds = [*zip(*[iter(order)] * UNTAUGHT, strict=False)][:most_folds]
            if contender in PEERS:  # which have no way to say unknown
                runs.append(measure(Peer(PEERS[contender], task, seed), task, [], []))
            else:
                runs.append(measure(Wheeltap(task, seed), task, folds, claims))
                unknown += [runs[-1][fold] for fold in folds]
        cells = [spread([run[key] for run in runs], ".1f") for key in [*HORIZONS, "Misnamed"]]
        rows.append([contender, *cells, " ".join(map(str, unknown))])
    runs = len(tasks[0].later)
    untaught = f"Unknown, of {UNTAUGHT * runs // len(tasks[0].examples)} untaught"
    print_table([f"{title}: right, of {runs}", *HORIZONS, "Misnamed", untaught], rows)
    return claims


def report_calibration(claims):
    table = pd.DataFrame(claims, columns=["stated", "right"])
    bands = table.groupby(pd.cut(table["stated"], BANDS, include_lowest=True), observed=True)
    rows = [
        [str(band), str(len(each)), f"{each['stated'].mean():.0%}", f"{each['right'].mean():.0%}"]
        for band, each in bands
    ]
    print_table(["Probability", "Reports", "Stated", "Right"], rows)
    print("The surest wrong names:", sorted(table["stated"][~table["right"]])[-5:])


def main():
    sets, contenders = [EASTMAN, *faults.HEALTHY], ["wheeltap", *PEERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="without it, only the simulated plants are run")
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets)
    parser.add_argument("--only", nargs="+", choices=contenders, default=contenders)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=int, default=2, help="draws of untaught faults, a seed")
    options, claims = parser.parse_args(), []
    for title in options.sets:
        if title != EASTMAN:
            tasks = [simulated(title, seed) for seed in range(options.seeds)]
            claims += report(title, tasks, options.only, options.folds)
        elif options.data:
            tasks = [tennessee_eastman(options.data)] * options.seeds
            claims += report(title, tasks, options.only, options.folds)
    if claims:
        report_calibration(claims)


if __name__ == "__main__":
    main()
