"""Running the product on a task, and pooling what comes of it."""

from typing import NamedTuple

import numpy as np

from wheeltap_edge.families.detector import Scores
from wheeltap_proto.times import to_micros
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.figures import measure
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import learn, train


class Outcome(NamedTuple):
    """Of one run."""

    score: np.ndarray
    anomaly: np.ndarray
    faulty: np.ndarray
    named: tuple[
        bool, ...
    ] = ()  # for each fault that opened an incident: was its first signal right?


class Result(NamedTuple):
    precision: float  # average precision, averaged over the runs
    caught: float
    false_alarms: float
    f1: float
    named: float


def trained(histories, seed, trainer=None):
    datasets = [Dataset(f"history-{number}", samples) for number, samples in enumerate(histories)]
    return train(datasets, TrainOptions(seed=seed), trainer=trainer)


def in_turn(parts, seed):
    """The model, and what its verdicts objected to. Each update is forced."""
    model, options = trained(parts[:1], seed), TrainOptions(seed=seed)
    for part in parts[1:]:
        model = learn(model, [Dataset("more", part)], options, regime="history-0", force=True)
    return model, [text for step in model.manifest.lineage[1:] for text in step.verdict.objections]


def outcome_of(model, run):
    result = backtest(model, Dataset("run", run.samples))
    process = [incident for incident in result.incidents if incident.kind == "process"]
    starts = np.searchsorted(run.samples.times, [to_micros(i.start) for i in process])
    named = []
    for rows, names in run.culprits:
        inside = np.flatnonzero((rows.start <= starts) & (starts <= rows.stop))
        named += [process[first].signals[0].name in names for first in inside[:1]]
    return Outcome(result.scores.score, result.scores.anomaly, run.faulty, tuple(named))


def wheeltap(task, seed, trainer=None):
    model = trained(task.history, seed, trainer)
    return [outcome_of(model, run) for run in task.runs]


def pooled(outcomes):
    def figures(score, anomaly, faulty):
        return measure(Scores(None, score, anomaly, None, None, None), faulty)

    whole = figures(*(np.concatenate([o[part] for o in outcomes]) for part in range(3)))
    precision = np.mean([figures(*outcome[:3]).average_precision for outcome in outcomes])
    named = [right for outcome in outcomes for right in outcome.named]
    share = np.mean(named) if named else np.nan
    return Result(precision, whole.caught, whole.false_alarms, whole.f1, share)


def row(label, results):
    """A line of a Markdown table: the mean over seeds, and half their range."""
    cells = []
    for values, form in zip(
        zip(*results, strict=True), (".3f", ".1%", ".1%", ".3f", ".0%"), strict=True
    ):
        spread = f" ± {np.ptp(values) / 2:{form}}" if len(values) > 1 else ""
        cells.append("" if np.isnan(values[0]) else f"{np.mean(values):{form}}{spread}")
    return f"| {' | '.join([label, *cells])} |"


def heading(label):
    return f"\n| {label} | AP | Caught | FAR | F1 | Named first |\n{'|---' * 6}|"
