"""Continual learning of records: lessons taught in turn, beside one `train` on them all."""

import functools
import time
from unittest import mock

import numpy as np
import pandas as pd

from tests.benchmarks.papers import contenders, intrusions
from tests.benchmarks.papers.results import kept, parse_options, print_table, spread
from wheeltap_edge.families.registry import open_detector
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.fit import Schedule
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.records.training import RecordTrainer
from wheeltap_server.learn.records.updating import Update
from wheeltap_server.learn.training import learn, train

REGIME = "plant"
PARTS, PART_ROWS = 4, 2000
FIRST_ROWS, LESSON_ROWS, UPDATES = 3000, 300, 50
ATTACK_ROWS = 500  # of a class, at most: to score, and as many again to train on
FEWEST_TO_JUDGE = 100
QUICK = RecordTrainer(RecordConfig(schedule=Schedule(steps=400, batch=128, rate=8e-3)))
COLUMNS = {"FAR": ".1%", "Caught": ".1%", "Experts": ".0f", "Graph, kB": ".0f", "Refused": ".0f"}


class Sample:
    """Rows of a data set to learn from, in random order, and others to judge by."""

    def __init__(self, table, seed):
        training, test = intrusions.split(table, seed)
        self.normal, self.attacks = self._parted(training)
        normal, attacks = self._parted(test)
        sizes = attacks["class"].map(attacks["class"].value_counts())
        self.test = contenders.as_dataset(pd.concat([normal, attacks[sizes >= FEWEST_TO_JUDGE]]))

    @staticmethod
    def _parted(table):
        is_normal = table["class"] == "normal"
        return table[is_normal], table[~is_normal].groupby("class").head(ATTACK_ROWS)

    def score(self, model):
        """Whether each test row is flagged, and the CPU seconds that took."""
        detector, start = open_detector(model, AssetConfig(name="test")), time.process_time()
        return detector.feed(self.test.readings).scores.anomaly, time.process_time() - start

    def figures(self, model):
        """Caught is the mean over the classes of attack."""
        flagged = pd.Series(self.score(model)[0]).groupby(self.test.labels).mean()
        refused = sum(bool(s.verdict and s.verdict.objections) for s in model.manifest.lineage)
        experts = len(RecordMixture.of(model).experts)
        caught = flagged.drop("normal").mean()
        return [flagged["normal"], caught, experts, len(model.graph) / 1000, refused]


def trained(rows, seed, trainer=None):
    return train([contenders.as_dataset(rows, REGIME)], TrainOptions(seed=seed), trainer=trainer)


def taught(model, rows, seed, regime=REGIME):
    """Forced, so that a refusal is counted and the sequence goes on."""
    lesson = contenders.as_dataset(rows)
    return learn(model, [lesson], TrainOptions(seed=seed), regime=regime, force=True)


def parts(table, seed, *, labelled):
    """The normal rows are sorted by their kind and cut in four, so each part brings new traffic."""
    sample = Sample(table, seed)
    kind = [name for name in ("service", "state", "flag") if name in table]
    rows = sample.normal[: PARTS * PART_ROWS].sort_values(kind, kind="stable")
    first, *later = (rows[at : at + PART_ROWS] for at in range(0, len(rows), PART_ROWS))
    attacks = sample.attacks if labelled else None
    start = trained(pd.concat([first, attacks]), seed)

    def in_turn():
        return functools.reduce(functools.partial(taught, seed=seed), later, start)

    models = {"All at once": trained(pd.concat([rows, attacks]), seed), "In turn": in_turn()}
    if not labelled:
        with mock.patch.object(Update, "_experts_to_extend", return_value=[]):
            models["In turn, a frozen expert for each"] = in_turn()
        # An update trains its expert anew, so it would have the last part alone.
        models["In turn, with no replay"] = trained(later[-1], seed)
    return {name: sample.figures(model) for name, model in models.items()}


def extensions(table, seed):
    """One regime, extended again and again with a little more of its traffic."""
    sample = Sample(table, seed)
    model = first = trained(sample.normal[:FIRST_ROWS], seed, QUICK)

    def figures(model):
        now, then = (min(sample.score(each)[1] for _ in range(3)) for each in (model, first))
        return [*sample.figures(model), now / then, len(model.to_bytes()) / 1e6]

    found = {"Trained": figures(model)}
    for count in range(1, UPDATES + 1):
        end = FIRST_ROWS + LESSON_ROWS * count
        model = taught(model, sample.normal[end - LESSON_ROWS : end], seed)
        if count in (1, 10, UPDATES):
            found[f"{count} extensions"] = figures(model)
    return found | {"All at once": figures(trained(sample.normal[:end], seed, QUICK))}


def report(title, work, columns, options):
    runs = [
        kept(options.keep, f"{title} {seed}", functools.partial(work, seed))
        for seed in range(options.seeds)
    ]
    rows = [
        [name, *map(spread, np.transpose([run[name] for run in runs]), columns.values())]
        for name in runs[0]
    ]
    print_table([title, *columns], rows)


def main():
    options = parse_options(__doc__, ("unlabelled", "labelled", "extensions"))
    unsw = intrusions.read_unsw(options.data, "testing")
    if "unlabelled" in options.only:
        for title, table in (("UNSW-NB15", unsw), ("KDD", intrusions.read_kdd(options.data))):
            work = functools.partial(parts, table, labelled=False)
            report(f"{title} in parts", work, COLUMNS, options)
    if "labelled" in options.only:
        work = functools.partial(parts, unsw, labelled=True)
        report("UNSW-NB15 in parts, with labels", work, COLUMNS, options)
    if "extensions" in options.only:
        columns = COLUMNS | {"Cost": ".2f", "File, MB": ".1f"}
        report("UNSW-NB15 extended", functools.partial(extensions, unsw), columns, options)


if __name__ == "__main__":
    main()
