"""Continual learning of signals: regimes learned in turn, beside one `train` on them all."""

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch

from tests.benchmarks.signals import baselines, sets
from tests.benchmarks.signals.measuring import heading, in_turn, outcome_of, pooled, row, trained
from tests.support import plants
from wheeltap_edge.families.registry import open_detector
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import learn

SKAB_RUNS = {
    "SKAB": "other/12 other/3 other/7 valve1/1 valve1/13 valve1/3 valve1/7 valve2/1",
    "SKAB, other runs": "other/1 other/9 other/11 valve1/0 valve1/5 valve1/9 valve1/14 valve2/3",
}
UPDATES, REPORTED = 50, (1, 2, 5, 10, 20, 51)


def simulated(count, **options):
    cases = [plants.regime(number, 0, **options) for number in range(count)]
    return [sets.Task("", [case.history], [sets.run_of(case.run, case.culprit)]) for case in cases]


def sequences(data):
    found = {"Simulated": simulated(10), "Faint": simulated(10, history=4000, size=0.16)}
    if data:
        skab = {task.name: task for task in sets.skab(data)}
        found |= {name: [skab[run] for run in runs.split()] for name, runs in SKAB_RUNS.items()}
        found["SMD"] = sets.smd(data)
    return found


def updated(model, task, seed):
    """Forced, so that a refusal is counted and the sequence goes on."""
    return learn(model, [Dataset("more", task.history[0])], TrainOptions(seed=seed), force=True)


def result_of(model, tasks):
    return pooled([outcome_of(model, run) for task in tasks for run in task.runs])


def compare(name, tasks, seeds):
    together, taught, refused = [], [], 0
    for seed in range(seeds):
        together.append(result_of(trained([task.history[0] for task in tasks], seed), tasks))
        model = trained(tasks[0].history, seed)
        for task in tasks[1:]:
            model = updated(model, task, seed)
            refused += bool(model.manifest.lineage[-1].verdict.objections)
        taught.append(result_of(model, tasks))
    print(heading(name), row("at once", together), row("in turn", taught), sep="\n")
    print(f"\n{refused} of {seeds * (len(tasks) - 1)} updates were objected to.", flush=True)


def loads(seeds):
    """A curved machine is taught its loads a quarter at a time, and then runs at all of them."""
    results, objections, sizes = defaultdict(list), Counter(), {}
    for seed in range(seeds):
        case, rng = plants.curved(seed + 1, size=0.3), np.random.default_rng(seed)
        task = sets.Task("", [], [sets.run_of(case.run, case.culprit)])
        parts = [
            plants.samples(
                plants.curved_values(rng, 1500, seed + 1, 6, memory=10, span=(low, low + 0.6))
            )
            for low in np.linspace(-1, 0.4, 4)
        ]
        models = {"at once": trained([case.history], seed)}
        for method, switched in baselines.METHODS.items():
            with switched():
                models[method], objected = in_turn(parts, seed)
            objections[method] += len(objected)
        for method, model in models.items():
            results[method].append(result_of(model, [task]))
            sizes[method] = len(model.graph) // 1000
    print(heading("Loads"), *(row(*entry) for entry in results.items()), sep="\n")
    print(f"\nObjections: {dict(objections)}. Graphs, in kB: {sizes}.", flush=True)


def scoring_cost(model, samples, batch):
    """CPU microseconds a row, the best of three."""
    times = []
    for _ in range(3):
        detector = open_detector(model, AssetConfig(name="timed"))
        batches = [samples.take(slice(at, at + batch)) for at in range(0, len(samples), batch)]
        start = time.process_time()
        for rows in batches:
            detector.feed(rows)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / len(samples)


def growth():
    """The last two columns are the cost of scoring, against that with one regime."""
    tasks = simulated(1 + UPDATES, run=20_000)
    healthy = plants.regime(0, 1, history=5000).history
    print("\n| Regimes | First's FAR | First's caught | Update, s | Size, kB | Live | File |")
    print(f"{'|---' * 7}|")
    model = first = None
    for count, task in enumerate(tasks, 1):
        start = time.process_time()
        model = updated(model, task, 0) if model else trained(task.history, 0)
        first, seconds = first or model, time.process_time() - start
        if count in REPORTED:
            result = result_of(model, tasks[:1])
            live, file = (
                scoring_cost(model, healthy, batch) / scoring_cost(first, healthy, batch)
                for batch in (20, len(healthy))
            )
            print(
                f"| {count} | {result.false_alarms:.1%} | {result.caught:.1%} | {seconds:.1f} "
                f"| {len(model.to_bytes()) // 1000} | {live:.2f} | {file:.2f} |",
                flush=True,
            )
    doubted = [step for step in model.manifest.lineage[1:] if step.verdict.objections]
    print(f"\n{len(doubted)} updates were objected to.")
    for step in doubted:
        print(f"{step.regimes[0]}: {'; '.join(step.verdict.objections)}")


def extensions():
    """One regime, extended again and again with 300 more of its rows."""
    case = plants.regime(0, 0, history=2000 + 300 * UPDATES)
    task = sets.Task("", [], [sets.run_of(case.run, case.culprit)])
    model = first = trained([case.history.take(slice(2000))], 0)
    refused = 0
    for count in range(1 + UPDATES):
        if count:
            rows = case.history.take(slice(1700 + 300 * count, 2000 + 300 * count))
            model = learn(
                model, [Dataset("more", rows)], TrainOptions(), regime="history-0", force=True
            )
            refused += bool(model.manifest.lineage[-1].verdict.objections)
        if count % 10 == 0:
            result = result_of(model, [task])
            healthy, faulty = (
                scoring_cost(model, rows, 1000) / scoring_cost(first, rows, 1000)
                for rows in (case.history, case.run)
            )
            print(
                f"{count} extensions, {refused} objected to: "
                f"{result.caught:.1%} caught, FAR {result.false_alarms:.1%}, "
                f"graph {len(model.graph) / len(first.graph):.2f}x, cost {healthy:.2f}x, "
                f"and {faulty:.2f}x with faults to explain",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with skab/ and smd/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", help="sequences by name, loads, growth or extensions")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name, tasks in sequences(options.data).items():
        if name in (options.only or [name]):
            compare(name, tasks, options.seeds)
    if "loads" in (options.only or ["loads"]):
        loads(options.seeds)
    for part in (growth, extensions):
        if part.__name__ in (options.only or [part.__name__]):
            part()


if __name__ == "__main__":
    main()
