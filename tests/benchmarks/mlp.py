"""The VLSTM beside a plain MLP with the same inputs, outliers and schedule, on UNSW-NB15."""

import time

import numpy as np
import torch
from torch import nn

from tests.benchmarks.papers import contenders, intrusions
from tests.benchmarks.papers.results import parse_options, print_table, spread
from wheeltap_edge.families.detector import Scores
from wheeltap_edge.families.records.encoding import Encoder
from wheeltap_server.figures import measure
from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.networks.vlstm import Pass
from wheeltap_server.learn.progress import unreported
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.fields import choose_fields, describe_fields
from wheeltap_server.learn.records.rows import hold_out, in_chunks

COLUMNS = {"F1": "f1", "FAR": "false_alarms", "AUC": "auc", "Macro-F1": "macro_f1"}


class Perceptron(nn.Sequential):
    def run(self, rows, _targets):
        return Pass(self(rows), torch.zeros(1), torch.zeros(1))


class MlpClassifier(Classifier):
    """It keeps the VLSTM's first layer and its last two, and drops all between."""

    def __init__(self, encoding, classes, config):
        super().__init__(encoding, classes, config)
        shape = config.shape
        hidden = nn.Linear(shape.steps * shape.embedding, shape.hidden)
        self.vlstm = Perceptron(
            self.vlstm.embedding, hidden, nn.ReLU(), nn.Linear(shape.hidden, classes)
        )


def figures(kind, training, test, seed):
    """A row is flagged when its likeliest class is an attack."""
    known, unseen = contenders.as_dataset(training), contenders.as_dataset(test)
    classes = np.array(["normal", *sorted(set(known.labels) - {"normal"})], object)
    labels = np.array([[*classes].index(label) for label in known.labels])
    fields = describe_fields(known.readings, labels == 0, choose_fields(known.readings))
    values, tested = (torch.from_numpy(Encoder(fields).encode(d.readings)) for d in (known, unseen))
    with seeded(seed):
        held, start = torch.from_numpy(hold_out(labels, timed=False)), time.process_time()
        network = kind.trained(
            values, torch.from_numpy(labels), held, fields, RecordConfig(), unreported
        )
    seconds = time.process_time() - start
    chances = in_chunks(network.eval(), tested)[:, :-1].softmax(1).numpy()
    named = classes[chances.argmax(1)]
    scores = Scores(None, 1 - chances[:, 0], named != "normal", named, named, named)
    return vars(measure(scores, unseen.labels != "normal", unseen.labels)) | {"seconds": seconds}


def main():
    options = parse_options(__doc__, ("VLSTM", "MLP"))
    table, rows = intrusions.read_unsw(options.data, "testing"), []
    for name in options.only:
        kind = Classifier if name == "VLSTM" else MlpClassifier
        runs = [
            figures(kind, *intrusions.split(table, seed), seed) for seed in range(options.seeds)
        ]
        cells = [spread([run[key] for run in runs]) for key in COLUMNS.values()]
        rows.append([name, *cells, spread([run["seconds"] for run in runs], ".0f")])
    print_table(["", *COLUMNS, "Training, s"], rows)


if __name__ == "__main__":
    main()
