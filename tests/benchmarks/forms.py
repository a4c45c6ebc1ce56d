"""One SKAB run through every form of file, and through every shape of payload on a real broker."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks.papers.results import print_table
from tests.support.forms import file_forms
from tests.support.mosquitto import Mosquitto
from tests.support.processes import WHEELTAP, run
from tests.support.pump import file_scores
from tests.support.shapes import scores_through_each_shape
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table

TRAINING_ROWS = 400


def difference(scores, wanted):
    """Rows, the largest relative difference in score, and the rows whose alarm differs."""
    ours, theirs = (
        np.array([[row["score"] or "nan", row["anomaly"]] for row in rows], float)
        for rows in (scores, wanted)
    )
    assert np.array_equal(np.isnan(ours), np.isnan(theirs)), "other rows were scored"
    gap = np.nanmax(np.abs(ours[:, 0] / theirs[:, 0] - 1))
    return [f"{len(ours):,}", f"{gap:.1e}", str(np.sum(ours[:, 1] != theirs[:, 1]))]


def compare(path, folder):
    model, history = folder / "model.wtm", folder / "history.csv"
    history.write_text("".join(path.read_text().splitlines(keepends=True)[: TRAINING_ROWS + 1]))
    run(*WHEELTAP, "train", history, "--out", model).check_returncode()
    wanted, samples = file_scores(model, path, folder), read_table(path, TableOptions()).readings
    rows = []
    for name, content in file_forms(samples).items():
        (folder / name).write_bytes(content)
        rows.append([name, *difference(file_scores(model, folder / name, folder), wanted)])
    with Mosquitto(folder / "broker") as broker:
        live = scores_through_each_shape(broker, model, samples, folder)
    rows += [[name, *difference(scores, wanted)] for name, scores in live.items()]
    print_table(["Form or shape", "Rows", "Largest difference", "Alarms that differ"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds skab/, from waico/SKAB")
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args().data / "skab" / "valve1" / "1.csv", Path(folder))


if __name__ == "__main__":
    main()
