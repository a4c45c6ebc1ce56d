"""Record models on what they were not trained for: unseen attack families, and updates."""

import functools
import time

import numpy as np
import pandas as pd

from tests.benchmarks.papers import contenders, intrusions
from tests.benchmarks.papers.results import kept, parse_options, print_table
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.training import learn, train

FEWEST_TO_JUDGE = 100  # test rows of a class, for its recall to be compared
NEW_SERVICES = {"UNSW-NB15": ("smtp", "ftp-data", "dns"), "KDD": ("smtp", "domain_u", "ftp_data")}


def unseen_family(training, test, members, device):
    """Shares of the family caught: by wheeltap, and by LightGBM at the same FAR."""
    family = pd.concat([training, test]).query("`class` in @members")
    known = training.query("`class` not in @members")
    judged = pd.concat([test.query("`class` == 'normal'"), family])
    model = train([contenders.as_dataset(known)], TrainOptions(), device=device)
    result = backtest(model, contenders.as_dataset(judged))
    figures, attack = result.figures, result.faulty

    rows, unseen = contenders.features_for_trees(known, judged)
    trees = contenders.lightgbm(0).fit(rows, known["class"] != "normal")
    odds = trees.predict(unseen, raw_score=True)
    caught = np.mean(odds[attack] > np.quantile(odds[~attack], 1 - figures.false_alarms))
    return [figures.false_alarms, figures.caught, caught]


def unseen_families(title, table, families, options):
    training, test = intrusions.split(table, seed=0)
    shares = {
        name: kept(
            options.keep,
            f"{title} without {name}",
            functools.partial(unseen_family, training, test, members, options.device),
        )
        for name, members in families.items()
    }
    shares["Mean"] = np.mean(list(shares.values()), 0)
    print_table(
        [f"{title}, left out", "FAR", "wheeltap", "LightGBM"],
        [[name, *(f"{share:.1%}" for share in row)] for name, row in shares.items()],
    )


def updates(title, table, device):
    """The normal traffic of three services is left out of training, then learned in turn."""
    training, test = intrusions.split(table, seed=0)
    services, normal = NEW_SERVICES[title], training["class"] == "normal"
    first = training[~(normal & training["service"].isin(services))]
    model = train([contenders.as_dataset(first, "first")], TrainOptions(), device=device)
    groups = test["class"].where(test["class"] != "normal", "normal, first")
    groups = groups.mask(
        (test["class"] == "normal") & test["service"].isin(services), "normal, " + test["service"]
    )
    groups = groups.where(groups.map(groups.value_counts()) >= FEWEST_TO_JUDGE).to_numpy()
    unseen = contenders.as_dataset(test)

    def state(model, seconds, objections=()):
        start = time.process_time()
        flagged = pd.Series(backtest(model, unseen).scores.anomaly).groupby(groups).mean()
        return {name: f"{share:.1%}" for name, share in flagged.items()} | {
            "Objections": str(len(objections)),
            "Update": f"{seconds:.0f} s" if seconds else "",
            "Model": f"{len(model.to_bytes()) / 1e6:.1f} MB",
            "A record": f"{1e6 * (time.process_time() - start) / len(test):.0f} µs",
        }

    states = {"Trained": state(model, 0)}
    for service in services:
        new = contenders.as_dataset(training[normal & (training["service"] == service)], service)
        start = time.process_time()
        model = learn(model, [new], TrainOptions(), force=True, device=device)
        objections = model.manifest.lineage[-1].verdict.objections
        states[f"+ {service}"] = state(model, time.process_time() - start, objections)
    return states


def main():
    options = parse_options(__doc__, ("unseen", "updates"))
    unsw = intrusions.read_unsw(options.data, "testing")
    sets = {
        "KDD": (intrusions.read_kdd(options.data), intrusions.KDD_FAMILIES),
        "UNSW-NB15": (unsw, {name: [name] for name in sorted(set(unsw["class"]) - {"normal"})}),
    }
    for title, (table, families) in sets.items():
        if "unseen" in options.only:
            unseen_families(title, table, families, options)
        if "updates" in options.only:
            work = functools.partial(updates, title, table, options.device)
            states = kept(options.keep, f"{title} updates", work)
            rows = [
                [name, *(state[name] for state in states.values())] for name in states["Trained"]
            ]
            print_table([f"{title}, flagged", *states], rows)


if __name__ == "__main__":
    main()
