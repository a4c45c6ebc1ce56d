"""Tables of intrusions as wheeltap takes them, and as LightGBM does."""

import tempfile
from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier

from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table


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
