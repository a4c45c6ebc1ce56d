"""Training on a GPU beside a plain eager DataLoader loop, with the same networks and schedules.

Only the step is exchanged, so rounds, annealing and early stopping are the same on both sides.
The VAE learns three simulated pump regimes in turn. The VLSTM needs UNSW-NB15 in the data folder.
"""

import argparse
import copy
import itertools
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, RandomSampler, TensorDataset

from wheeltap_edge.readings import Records, Samples
from wheeltap_proto.times import SECOND
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.demo.pump import HIGH_FLOW, USUAL, Mode, Pump
from wheeltap_server.learn import export, fit
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.together import together
from wheeltap_server.learn.training import forget, learn, train

BATCH = 8  # assets that a worker trains together
MODES = {"usual": USUAL, "high flow": HIGH_FLOW, "idle": Mode(0.55, 0.4)}


def plain_step(loss, data, batch, fused):
    """The loop of a tutorial: rows on the host, a DataLoader, and torch's default AdamW."""
    batches = itertools.repeat(())  # for a loss that draws its own
    if data:
        rows = TensorDataset(*(tensor.cpu() for tensor in data))
        sampler = RandomSampler(rows, replacement=True, num_samples=10**9)
        batches = iter(DataLoader(rows, batch, sampler=sampler))
    optimiser = torch.optim.AdamW(fused.weights, weight_decay=fused.weight_decay)
    fused.rate = fused.rate.cpu()

    def step():
        optimiser.param_groups[0]["lr"] = fused.rate.item()
        terms = loss(*(tensor.to(data[0].device) for tensor in next(batches)))
        optimiser.zero_grad()
        sum(terms.values()).backward()
        torch.nn.utils.clip_grad_norm_(fused.weights, 10.0)
        optimiser.step()
        return terms

    return step


def pump_rows(name, seed, rows, faulty=False):
    """With `faulty`, a quarter of the rows have a small offset on one sensor."""
    pump, samples, labels = Pump(0, seed), [], []
    pump.mode = MODES[name]
    for row in range(rows):
        pump.offsets = {"pressure": 0.1} if faulty and row % 400 >= 300 else {}
        samples.append(pump.sample())
        labels.append("fault" if pump.offsets else "normal")
    frame = pd.DataFrame(samples).drop(columns="time")
    readings = Samples(tuple(frame), np.arange(rows) * SECOND, frame.to_numpy(float))
    return Dataset(name, readings, np.array(labels, object) if faulty else None)


def unsw(folder):
    frame = pd.read_csv(next((folder / "unsw-nb15").glob("*testing-set.csv*")))
    frame = frame.iloc[:, 1:].drop(columns="label")
    frame = frame.drop_duplicates(frame.columns.drop("attack_cat")).sample(frac=1, random_state=0)

    def dataset(part):
        labels, fields = part["attack_cat"].to_numpy(object), part.drop(columns="attack_cat")
        numbers = {name: c.to_numpy(float) for name, c in fields.select_dtypes("number").items()}
        texts = {name: c.to_numpy(object) for name, c in fields.items() if name not in numbers}
        return Dataset("unsw", Records(len(part), None, numbers, texts), labels)

    cut = len(frame) * 7 // 10
    return dataset(frame[:cut]), dataset(frame[cut:])


def learn_in_turn(regimes, seed, device):
    options = TrainOptions(seed=seed)
    model = train(regimes[:1], options, device=device)
    for regime in regimes[1:]:
        model = learn(model, [regime], options, force=True, device=device)
    return model


def time_of_fits(make_model):
    """The model, and the seconds that went into training loops and into the whole."""
    spent, original = Counter(), fit.fit

    def timed(*arguments, **options):
        started = time.perf_counter()
        original(*arguments, **options)  # it reads its losses back, so the GPU has finished
        spent["loops"] += time.perf_counter() - started

    users = [m for name, m in sys.modules.items() if name.startswith("wheeltap_server.learn.")]
    users = [module for module in users if getattr(module, "fit", None) is original]
    started = time.perf_counter()
    try:
        for module in users:
            module.fit = timed
        model = make_model()
    finally:
        for module in users:
            module.fit = original
    return model, spent["loops"], time.perf_counter() - started


def compare(title, make_model, test, seeds):
    print(f"\n{title}: seconds in loops, seconds in all, average precision, F1 (mean ± spread)")
    loops = {}
    for name, step in (("wheeltap", fit.make_step), ("plain loop", plain_step)):
        runs = []
        with mock.patch.object(fit, "make_step", step):
            for seed in range(seeds):
                model, in_loops, in_all = time_of_fits(lambda seed=seed: make_model(seed))
                figures = backtest(model, test).figures
                runs.append((in_loops, in_all, figures.average_precision, figures.f1))
        means, spreads = np.mean(runs, 0), np.std(runs, 0)
        loops[name] = means[:2]
        print(
            f"  {name:11}", *(f"{m:.3f} ± {s:.3f}  " for m, s in zip(means, spreads, strict=True))
        )
    in_loops, in_all = loops["plain loop"] / loops["wheeltap"]
    print(f"  {in_loops:.1f} times as fast in the loops, {in_all:.1f} in all", flush=True)


def gap_to_agent(history, device):
    """The largest difference between a network on the device and its graph on an agent's CPU."""
    gaps, check = [], export._check_against_torch

    def also_on_device(graph, network, inputs, outputs):
        check(graph, network, inputs, outputs)
        with torch.no_grad(), device:  # also for the tensors that the network makes
            wanted = copy.deepcopy(network).to(device)(*(tensor.to(device) for tensor in inputs))
        for got, want in zip(graph.run(*(t.numpy() for t in inputs)), wanted, strict=True):
            want = want.cpu().numpy().astype(float)
            gaps.append(np.max(np.abs(got - want) / np.maximum(1, np.abs(want))))

    with mock.patch.object(export, "_check_against_torch", also_on_device):
        train([history], TrainOptions(), device=device)
    return max(gaps)


def train_for_a_while(device, start, seconds):
    torch.set_num_threads(1)  # as in a Ray task
    history = pump_rows("usual", 0, 20_000)
    train([history], TrainOptions(), device=device)
    start.wait()
    began, count = time.perf_counter(), 0
    while time.perf_counter() < began + seconds:
        for future in together([partial(train, [history], TrainOptions(), device=device)] * BATCH):
            count += bool(future.result())
    return 60 * count / (time.perf_counter() - began)


def models_a_minute(device, workers):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(workers, context) as pool:
        start = manager.Barrier(workers)
        jobs = [pool.submit(train_for_a_while, device, start, 10) for _ in range(workers)]
        return sum(job.result() for job in jobs)


def learn_and_forget(flows, device):
    """The share of one service's normal flows that is flagged: unknown, learned and forgotten."""
    is_new = flows.is_normal() & (flows.readings.texts["service"] == "dns")
    first, new = (
        Dataset("dns", flows.readings.take(at), flows.labels[at]) for at in (~is_new, is_new)
    )
    models = [train([first], TrainOptions(), device=device)]
    models.append(learn(models[0], [new], TrainOptions(), regime="new", force=True, device=device))
    models.append(forget(models[1], "new", device=device))
    return [backtest(model, new).scores.anomaly.mean() for model in models]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 4, 8])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no GPU here")
    device = torch.device("cuda")
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    regimes = [pump_rows(name, seed, 20_000) for seed, name in enumerate(MODES)]
    flows, test_flows = unsw(arguments.data)
    cases = {
        "VAE with replay": (
            lambda seed: learn_in_turn(regimes, seed, device),
            pump_rows("usual", 9, 8000, faulty=True),
        ),
        "VLSTM and its VAE": (
            lambda seed: train([flows], TrainOptions(seed=seed), device=device),
            test_flows,
        ),
    }
    torch.optim.AdamW([torch.zeros(1)])  # its imports are not the plain loop's to pay for
    for (title, (make_model, test)), history in zip(
        cases.items(), (regimes[0], flows), strict=True
    ):
        gap = gap_to_agent(history, device)  # which also warms the GPU up
        compare(title, make_model, test, arguments.seeds)
        print(f"  on the GPU and on an agent's CPU, its outputs differ by at most {gap:.1e}")
        print(f"  the same seed gives the same model: {make_model(0) == make_model(0)}")
    shares = learn_and_forget(flows, device)
    print("\nFlagged of a new service: {:.1%}; learned {:.1%}; forgotten {:.1%}".format(*shares))
    print("\nModels of 20,000 rows trained a minute, by processes that share the GPU or use CPUs")
    for workers in arguments.workers:
        rates = (models_a_minute(each, workers) for each in (device, torch.device("cpu")))
        print("  {} at once: GPU {:.0f}, CPU {:.0f}".format(workers, *rates), flush=True)


if __name__ == "__main__":
    main()
