"""Record models on what they were not trained for: unseen attacks, and updates."""

import functools
import time

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from tests.benchmarks.papers import contenders, intrusions
from tests.benchmarks.papers.results import kept, parse_options, print_table, spread
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.training import learn, train

CONTENDERS = ("wheeltap", "LightGBM")
FEWEST_TO_JUDGE = 100  # test rows of a class, for its recall to be compared
NEW_SERVICES = {"UNSW-NB15": ("smtp", "ftp-data", "dns"), "KDD": ("smtp", "domain_u", "ftp_data")}
# Types of KDD that are left out together. Each group has some of every family.
NEW_TYPES = {
    "A": ["back", "pod", "satan", "guess_passwd", "imap", "rootkit"],
    "B": ["smurf", "land", "ipsweep", "warezmaster", "multihop", "buffer_overflow"],
    "C": ["teardrop", "portsweep", "nmap", "warezclient", "ftp_write", "loadmodule"],
}
TEST_MIX = (0.43, 0.40, 0.17)  # normal rows, known attacks and new ones, as in NSL-KDD's test file


def without(members, table, seed, device):
    """Both are trained without these classes, and score the test rows and all rows of those."""
    training, test = intrusions.split(table, seed)
    new = training["class"].isin(members)
    known, judged = training[~new], pd.concat([test, training[new]])
    model = train([contenders.as_dataset(known)], TrainOptions(seed=seed), device=device)
    flagged = backtest(model, contenders.as_dataset(judged)).scores.anomaly
    rows, unseen = contenders.features_for_trees(known, judged)
    trees = contenders.lightgbm(seed).fit(rows, known["class"] != "normal")
    return judged["class"].to_numpy(object), flagged, trees.predict(unseen, raw_score=True)


def unseen_family(members, table, seed, device):
    """Shares of the family caught: by wheeltap, and by LightGBM at the same FAR."""
    classes, flagged, odds = without(members, table, seed, device)
    normal, family = classes == "normal", np.isin(classes, members)
    false_alarms = flagged[normal].mean()
    threshold = np.quantile(odds[normal], 1 - false_alarms)
    return [false_alarms, flagged[family].mean(), np.mean(odds[family] > threshold)]


def unseen_types(members, table, seed, device):
    """FAR, new attacks caught and F1 of each at its own threshold, with the rows weighted."""
    classes, flagged, odds = without(members, table, seed, device)
    normal, new = classes == "normal", np.isin(classes, members)
    groups = (normal, ~normal & ~new, new)
    weights = sum(share * rows / rows.sum() for share, rows in zip(TEST_MIX, groups, strict=True))
    return [
        figure
        for flags in (flagged, odds > 0)
        for figure in (
            flags[normal].mean(),
            flags[new].mean(),
            f1_score(~normal, flags, sample_weight=weights),
        )
    ]


def left_out(title, columns, measure, groups, table, options):
    results = {
        name: [
            kept(
                options.keep,
                f"{title} without {name} {seed}",
                functools.partial(measure, members, table, seed, options.device),
            )
            for seed in range(options.seeds)
        ]
        for name, members in groups.items()
    }
    results["Mean"] = np.mean(list(results.values()), 0)
    print_table(
        [f"{title}, left out", *columns],
        [
            [name, *(spread(seeds, ".1%") for seeds in np.transpose(runs))]
            for name, runs in results.items()
        ],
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
    options = parse_options(__doc__, ("families", "types", "updates"))
    unsw = intrusions.read_unsw(options.data, "testing")
    sets = {
        "KDD": (intrusions.read_kdd(options.data), intrusions.KDD_FAMILIES),
        "UNSW-NB15": (unsw, {name: [name] for name in sorted(set(unsw["class"]) - {"normal"})}),
    }
    for title, (table, families) in sets.items():
        if "families" in options.only:
            columns = ["FAR", *CONTENDERS]
            left_out(title, columns, unseen_family, families, table, options)
        if "types" in options.only and title == "KDD":
            columns = [f"{who}: {what}" for who in CONTENDERS for what in ("FAR", "new", "F1")]
            left_out(title, columns, unseen_types, NEW_TYPES, table, options)
        if "updates" in options.only:
            work = functools.partial(updates, title, table, options.device)
            states = kept(options.keep, f"{title} updates", work)
            rows = [
                [name, *(state[name] for state in states.values())] for name in states["Trained"]
            ]
            print_table([f"{title}, flagged", *states], rows)


if __name__ == "__main__":
    main()
