"""The experiments of Wiewel and Yang (2019) on generative replay, and their four plots."""

import copy
import functools

import matplotlib.pyplot as plt
import numpy as np

from tests.benchmarks.papers import replay_data
from tests.benchmarks.papers import replay_methods as methods
from tests.benchmarks.papers.paper_vae import Replay
from tests.benchmarks.papers.results import kept, parse_options, print_table, save_plot, spread
from wheeltap_server.learn.fit import seeded

SETS = {
    "kdd": ("KDD Cup 99", replay_data.kdd, methods.Plan(first_steps=3000, steps=150, batch=256)),
    "mnist": ("MNIST", replay_data.mnist, methods.Plan(first_steps=400, steps=240, batch=128)),
}
REPEATED_REPLAYS = 9
DECAYS = {"From the latest decoder": False, "From a frozen decoder": True}


def run(tasks, plan, seed):
    """Each method's AUC after each task, and that of UB's last model as it is replayed alone."""
    with seeded(seed):
        first = methods.first_task(tasks, plan)
    curves, learned = {}, {}
    for name, method in _methods().items():
        vae = learned[name] = copy.deepcopy(first)
        curves[name] = [methods.auc(vae, tasks, 0)]
        with seeded(seed):
            for task in range(1, len(tasks.train)):
                method(vae, tasks, task, plan)
                curves[name].append(methods.auc(vae, tasks, task))
    last = len(tasks.train) - 1
    for name, frozen in DECAYS.items():
        vae, curves[name] = copy.deepcopy(learned["UB"]), curves["UB"][-1:]
        with seeded(seed):
            for _ in range(REPEATED_REPLAYS):
                replay = Replay(learned["UB"] if frozen else vae, noise=False)
                methods.replay_only(vae, replay, plan, tasks.train[last])
                curves[name].append(methods.auc(vae, tasks, last))
    return curves


def _methods():
    return {
        "UB": methods.upper_bound,
        "GR, frozen decoders": methods.FrozenReplay(),
        "GR": methods.generative_replay,
        "EWC": methods.Ewc(),
        "LB": methods.lower_bound,
    }


def report(title, runs, in_turn, repeated):
    curves = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    rows = [
        [name, spread(curves[name].mean(1)), spread(curves[name][:, -1])] for name in _methods()
    ]
    print_table([title, "Mean AUC", "After the last task"], rows)
    rows = [[name, spread(curves[name][:, 0]), spread(curves[name][:, -1])] for name in DECAYS]
    print_table([title, "AUC before", f"After {REPEATED_REPLAYS} replays"], rows)
    for name in _methods():
        _draw(in_turn, curves[name], name, first=1)
    in_turn.set(title=title, xlabel="Task", ylabel="AUC")
    for name in DECAYS:
        _draw(repeated, curves[name], name, first=0)
    repeated.axhline(curves["UB"][:, -1].mean(), color="grey", linestyle="--", label="Baseline")
    repeated.set(title=f"{title}, repeated replay", xlabel="Replays", ylabel="AUC")
    in_turn.legend()
    repeated.legend()


def _draw(axes, curves, label, first):
    steps = np.arange(curves.shape[1]) + first
    axes.plot(steps, curves.mean(0), marker=".", label=label)
    axes.fill_between(steps, curves.min(0), curves.max(0), alpha=0.15)
    axes.locator_params(axis="x", integer=True)


def main():
    options = parse_options(__doc__, SETS)
    figure, axes = plt.subplots(
        2, len(options.only), figsize=(10, 7), layout="tight", squeeze=False
    )
    for name, column in zip(options.only, axes.T, strict=True):
        title, read, plan = SETS[name]
        tasks = read(options.data).to(options.device)
        runs = [
            kept(options.keep, f"replay-{name}-{seed}", functools.partial(run, tasks, plan, seed))
            for seed in range(options.seeds)
        ]
        report(title, runs, *column)
    save_plot(figure, options.plots / "replay.png")


if __name__ == "__main__":
    main()
