"""UNSW-NB15 and KDD Cup 99, as tables whose column "class" is the label."""

import tempfile
from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.model_selection import train_test_split

from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table

KDD_FAMILIES = {
    "DoS": ["back", "land", "neptune", "pod", "smurf", "teardrop"],
    "Probe": ["ipsweep", "nmap", "portsweep", "satan"],
    "R2L": [
        *("ftp_write", "guess_passwd", "imap", "multihop", "phf", "spy"),
        *("warezclient", "warezmaster"),
    ],
    "U2R": ["buffer_overflow", "loadmodule", "perl", "rootkit"],
}


def find(folder, name):
    """A publisher's file, plain or gzipped."""
    for path in (folder / name, folder / f"{name}.gz"):
        if path.exists():
            return path
    raise SystemExit(f"{folder / name} is missing: docs/papers.md says where to get it")


def read_kdd(folder):
    described = find(folder / "kddcup99", "kddcup.names").read_text().splitlines()[1:]
    names = [line.partition(":")[0] for line in described]
    table = pd.read_csv(
        find(folder / "kddcup99", "kddcup.data_10_percent"), names=[*names, "class"]
    )
    table["class"] = table["class"].str.rstrip(".")
    return table


def read_unsw(folder, part):
    path = find(folder / "unsw-nb15", f"UNSW_NB15_{part}-set.csv")
    table = pd.read_csv(path, encoding="utf-8-sig").drop(columns=["id", "label"])
    return table.rename(columns={"attack_cat": "class"}).replace({"class": {"Normal": "normal"}})


def split(table, seed):
    """Without repeated rows, 70% to train on and 30% to test, stratified by class."""
    table = table.drop_duplicates(table.columns.drop("class"))
    return train_test_split(table, test_size=0.3, stratify=table["class"], random_state=seed)


def as_dataset(table, name="table"):
    """Through a file, as `wheeltap train --label class` reads it."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / f"{name}.csv", index=False)
        return read_table(path, TableOptions(label="class"))


def features_for_trees(*tables):
    """The tables without their labels, and with one list of categories for each text column."""
    joined = pd.concat(tables, keys=range(len(tables))).drop(columns="class")
    joined = joined.astype(dict.fromkeys(joined.select_dtypes(exclude="number"), "category"))
    return [joined.loc[index] for index in range(len(tables))]


def lightgbm(seed, **settings):
    return LGBMClassifier(
        n_estimators=300, learning_rate=0.05, random_state=seed, n_jobs=1, verbose=-1, **settings
    )
