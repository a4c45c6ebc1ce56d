"""The evaluation of Zhou et al. (2021) on UNSW-NB15, with wheeltap's defaults and LightGBM."""

import functools
import time

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.decomposition import PCA

from tests.benchmarks.papers import contenders, intrusions
from tests.benchmarks.papers import vlstm_baselines as baselines
from tests.benchmarks.papers.results import kept, parse_options, print_table, save_plot, spread
from wheeltap_edge.families.detector import Scores
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.figures import measure
from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.records.classifier import STAGE
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.records.rows import encoded
from wheeltap_server.learn.training import train

OURS, STATED = "wheeltap", "VLSTM as stated"
TREES = ("LightGBM", "LightGBM, two classes")
COLUMNS = {
    "Precision": "precision",
    "Recall": "caught",
    "F1": "f1",
    "FAR": "false_alarms",
    "AUC": "auc",
    "Macro-F1": "macro_f1",
}
LOSSES = ("classification", "reconstruction", "KL")
DRAWN_ROWS = 1500


def ours(training, test, seed, device):
    advances, unseen = [], contenders.as_dataset(test)
    model = train(
        [contenders.as_dataset(training)], TrainOptions(seed=seed), advances.append, device
    )
    # LightGBM is timed here, so that both are timed in one run.
    trees = _lightgbm(training, test, seed)
    result, seconds = _timed(lambda: backtest(model, unseen))
    classifier = RecordMixture.of(model).classifier
    values = encoded([unseen], RecordSpec.of(model.manifest), "cpu")[:DRAWN_ROWS]
    return vars(result.figures) | {
        "speed": trees.pop("seconds") / seconds,
        "microseconds": 1e6 * seconds / len(test),
        "LightGBM": trees,
        "LightGBM, two classes": _lightgbm(*map(_attack_or_not, (training, test)), seed)
        | {"macro_f1": None},
        "losses": [advance.losses for advance in advances if advance.stage == STAGE],
        "pictures": _pictures(
            classifier.vlstm, classifier.encoding(values), classifier.encoding.ranks(values)
        ),
    }


def stated(training, test, seed, device):
    classes, labels, rows, unseen = _numbered(training, test)
    advances = []
    with seeded(seed):
        network = baselines.stated_vlstm(rows, labels, advances.append)
    return _figures(baselines.probabilities(network)(unseen), classes, test) | {
        "losses": [advance.losses for advance in advances],
        "pictures": _pictures(network, unseen[:DRAWN_ROWS], unseen[:DRAWN_ROWS]),
    }


def baseline(method, training, test, seed, device):
    classes, labels, rows, unseen = _numbered(training, test)
    with seeded(seed):
        return _figures(method(rows, labels)(unseen), classes, test)


def _lightgbm(training, test, seed):
    classes, labels, _, _ = _numbered(training, test)
    rows, unseen = contenders.features_for_trees(training, test)
    model = contenders.lightgbm(seed).fit(rows, labels.numpy())
    chances, seconds = _timed(lambda: model.predict_proba(unseen))
    return _figures(chances, classes, test) | {"seconds": seconds}


def _attack_or_not(table):
    return table.assign(**{"class": table["class"].where(table["class"] == "normal", "attack")})


def _timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def _numbered(training, test):
    classes = np.array(["normal", *sorted(set(training["class"]) - {"normal"})], object)
    labels = training["class"].map({name: number for number, name in enumerate(classes)})
    return classes, torch.tensor(labels.to_numpy(int)), *baselines.scaled(training, test)


def _figures(chances, classes, test):
    """A row is flagged when its likeliest class is not normal."""
    named, truth = classes[chances.argmax(1)], test["class"].to_numpy(object)
    scores = Scores(None, 1 - chances[:, 0], named != "normal", named, named, named)
    return vars(measure(scores, truth != "normal", truth))


@torch.no_grad()
def _pictures(network, rows, targets):
    """X, X' and Z on three principal axes. X' is shown on those of X."""
    latent = network.encode(rows).mean
    axes = PCA(3).fit(targets)
    return {
        "input": axes.transform(targets).tolist(),
        "reconstruction": axes.transform(network.decode(latent).sigmoid()).tolist(),
        "latent": PCA(3).fit_transform(latent).tolist(),
    }


def plot_losses(results, path):
    figure, panels = plt.subplots(2, 4, figsize=(12, 5), layout="tight")
    for row, (name, result) in zip(panels, results.items(), strict=True):
        curves = {loss: [step[loss] for step in result["losses"]] for loss in LOSSES}
        curves = {"total": np.sum(list(curves.values()), 0), **curves}
        for axes, (loss, curve) in zip(row, curves.items(), strict=True):
            axes.plot(np.arange(len(curve)) + 1, curve)
            axes.set(title=f"{name}: {loss}", xlabel="Round")
    save_plot(figure, path)


def plot_pictures(results, attack, path):
    figure, panels = plt.subplots(
        2, 3, figsize=(11, 7), subplot_kw={"projection": "3d"}, layout="tight"
    )
    for row, (name, result) in zip(panels, results.items(), strict=True):
        for axes, (what, points) in zip(row, result["pictures"].items(), strict=True):
            for label, chosen in (("normal", ~attack), ("attack", attack)):
                axes.scatter(*np.array(points)[chosen].T, s=2, label=label, depthshade=False)
            axes.set(title=f"{name}: {what}", xticks=[], yticks=[], zticks=[])
    panels[0, 0].legend(markerscale=4)
    save_plot(figure, path)


def evaluate(title, splits, options):
    methods = {OURS: ours, STATED: stated}
    methods |= {name: functools.partial(baseline, m) for name, m in baselines.BASELINES.items()}
    results = {
        name: [
            kept(
                options.keep,
                f"{title} {name} {seed}",
                functools.partial(run, *split, seed, options.device),
            )
            for seed, split in enumerate(splits)
        ]
        for name, run in methods.items()
        if ("ours" if name == OURS else "paper") in options.only
    }
    if OURS in results:
        runs = results[OURS]
        results = {OURS: runs} | {name: [run[name] for run in runs] for name in TREES} | results
        print(f"Scoring takes {spread([run['microseconds'] for run in runs], '.1f')} µs a record,")
        print(f"{spread([run['speed'] for run in runs], '.1f')} times as fast as LightGBM.\n")
    rows = [
        [name, *(spread([run[key] for run in runs]) for key in COLUMNS.values())]
        for name, runs in results.items()
    ]
    print_table([title, *COLUMNS], rows)
    return results


def main():
    options = parse_options(__doc__, ("ours", "paper"))
    table = intrusions.read_unsw(options.data, "testing")
    splits = [intrusions.split(table, seed) for seed in range(options.seeds)]
    results = evaluate("UNSW-NB15, random split", splits, options)
    if {OURS, STATED} <= results.keys():
        drawn = {name: results[name][0] for name in (STATED, OURS)}
        plot_losses(drawn, options.plots / "vlstm-losses.png")
        attack = (splits[0][1]["class"] != "normal").to_numpy()[:DRAWN_ROWS]
        plot_pictures(drawn, attack, options.plots / "vlstm-pca.png")
    if any((options.data / "unsw-nb15").glob("UNSW_NB15_training-set.csv*")):
        official = (
            intrusions.read_unsw(options.data, "training"),
            table.sample(frac=1, random_state=0),
        )
        evaluate("UNSW-NB15, official split", [official] * options.seeds, options)


if __name__ == "__main__":
    main()
