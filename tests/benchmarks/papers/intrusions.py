"""UNSW-NB15 and KDD Cup 99, as tables whose column "class" is the label."""

import pandas as pd
from sklearn.model_selection import train_test_split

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
    raise SystemExit(f"{folder / name} is missing: docs/method/papers.md says where to get it")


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
