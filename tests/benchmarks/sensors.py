"""Detection of signals, beside its peers and without each of its own mechanisms."""

import argparse
import copy
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from tests.benchmarks.signals import peers, sets
from tests.benchmarks.signals.measuring import heading, pooled, row, trained, wheeltap
from tests.support import plants
from wheeltap_edge.families.signals.outputs import CHANGE, RHYTHM, SPREAD
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.times import DAY, SECOND
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals import calibration, expert, limits, training
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.signals.training import SignalTrainer


def changed(**values):
    return SignalTrainer(SignalConfig(**values))


def without(residual):
    def watched(*arguments, usual=limits._watched):
        return usual(*arguments).index_fill(2, torch.tensor(residual), False)

    return limits, "_watched", watched


NEVER = 1e12
ABLATIONS = {
    "no screening": changed(wild_spans=NEVER, disagreement=NEVER),
    "no averages": changed(fewest_windows=NEVER),
    "no allowance for drift": changed(drift=0, relation_drift=0),
    "no bound": changed(bound=NEVER),
    "the same limits up and down": changed(own_side=0),
    "no support from other signals": changed(notable=NEVER),
    "as shipped": SignalTrainer(),
}
# These are parts of the method, which no config turns off.
STAND_INS = {
    "no VAE: linear relations": (expert.Expert, "_rebuild", lambda self, scaled, _: 0 * scaled),
    "no spread": without(SPREAD),
    "no change": without(CHANGE),
    "no rhythm": without(RHYTHM),
    "no machine cycle": (training, "cycle_of", lambda *_: 0.0),
}


def result_of(detector, tasks, seed):
    return pooled([outcome for task in tasks for outcome in detector(task, seed)])


def compare(every_set, options):
    for name, tasks in every_set.items():
        print(heading(name))
        print(row("wheeltap", [result_of(wheeltap, tasks, seed) for seed in range(options.seeds)]))
        for peer in options.peers:
            run = partial(peers.outcomes, peers.PEERS[peer])
            print(row(peer, [result_of(run, tasks, 0)]), flush=True)


def plain_elbo(history, seed):
    """The product's own VAE, scored row by row by its evidence lower bound."""
    model = trained([plants.samples(history)], seed)

    def nll(known, rows):
        scaled, missing = known.standardise(
            torch.tensor(rows - SignalSpec.of(model.manifest).origin).float()
        )
        posterior = known.vae.encode(torch.cat([scaled.clamp(known.low, known.high), missing], 1))
        rebuilt = known.vae.decoder(posterior.mean)
        return known.vae.likelihood.nll(rebuilt, scaled).sum(1) + posterior.divergence()

    return lambda rows: np.min(
        [nll(each, rows) for each in SignalMixture.of(model).experts], axis=0
    )


def training_each_vae_once():
    """No ablation changes how a VAE is trained, which is most of the time."""
    fit_folds, known = calibration.fit_folds, {}

    def remembered(blank, values, folds, *rest):
        key = torch.initial_seed(), values.numpy().tobytes(), int(folds.max())
        if key not in known:
            known[key] = [each.vae for each in fit_folds(blank, values, folds, *rest)]
        experts = [copy.deepcopy(blank).requires_grad_(False) for _ in known[key]]
        for each, vae in zip(experts, known[key], strict=True):
            each.vae = vae
        return experts

    return mock.patch.object(calibration, "fit_folds", remembered)


def ablate(every_set, options):
    def show(name, detector):
        results = [result_of(detector, tasks, 0) for tasks in every_set.values()]
        cells = [f"{r.precision:.2f}, {r.caught:.0%}, {r.false_alarms:.0%}" for r in results]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print(f"\n| AP, caught, FAR | {' | '.join(every_set)} |\n{'|---' * (1 + len(every_set))}|")
    with training_each_vae_once():
        for name, trainer in ABLATIONS.items():
            show(name, partial(wheeltap, trainer=trainer))
        for name, change in STAND_INS.items():
            with mock.patch.object(*change):
                show(name, wheeltap)
        show("plain ELBO", partial(peers.outcomes, plain_elbo))


def healthy_month(every_set, options):
    """Thirty days to train on and thirty to watch, at one false incident a week."""
    for period in (SECOND, 60 * SECOND):
        counts, rows = [], 30 * DAY // period
        for seed in range(options.seeds):
            values = plants.curved_values(np.random.default_rng(seed), 2 * rows, seed, signals=4)
            whole = plants.samples(values, period)
            model = trained([whole.take(slice(rows))], seed)
            result = backtest(model, Dataset("healthy", whole.take(slice(rows, None))))
            counts.append(len(result.incidents))
        print(f"\nA row each {period // SECOND} s: {counts} incidents, of 4.3 allowed.", flush=True)


PARTS = {"compare": compare, "ablate": ablate, "budget": healthy_month}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=sets.__doc__)
    parser.add_argument("--data", type=Path, help="without it, only the simulated sets are run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--peers", nargs="*", choices=peers.PEERS, default=list(peers.PEERS))
    parser.add_argument("--sets", nargs="+", help="only these")
    options = parser.parse_args()
    torch.set_num_threads(1)
    every_set = sets.every_set(options.data)
    for part in options.parts:
        PARTS[part]({name: every_set[name] for name in options.sets or every_set}, options)


if __name__ == "__main__":
    main()
