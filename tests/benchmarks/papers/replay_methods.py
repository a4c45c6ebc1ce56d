"""The ways of learning tasks in turn that Wiewel and Yang compare, on the product's VAE."""

import copy
from dataclasses import dataclass

import torch
from sklearn.metrics import roc_auc_score

from tests.benchmarks.papers.paper_vae import Bernoulli, PaperVae, Replay
from wheeltap_server.learn.fit import Schedule, fit

HIDDEN, LATENT, RATE = (400, 300, 200, 100), 50, 1e-3
_EWC_WEIGHT = 1.0  # the penalty is then the Laplace approximation, per row; the paper gives none
_FISHER_ROWS = 100


@dataclass(frozen=True)
class Plan:
    first_steps: int
    steps: int  # of each later task, the same for every method
    batch: int


def first_task(tasks, plan):
    rows = tasks.train[0]
    vae = PaperVae([rows.shape[1], *HIDDEN, LATENT], Bernoulli(rows.shape[1])).to(rows.device)
    _train(vae, rows, plan.first_steps, plan)
    return vae


def upper_bound(vae, tasks, task, plan):
    """UB: all the rows so far."""
    _train(vae, torch.cat(tasks.train[: task + 1]), plan.steps, plan)


def lower_bound(vae, tasks, task, plan):
    """LB: the newest task alone."""
    _train(vae, tasks.train[task], plan.steps, plan)


def generative_replay(vae, tasks, task, plan):
    """GR: the newest task, and drawn rows in place of the older ones, in proportion."""
    sizes = [len(rows) for rows in tasks.train[: task + 1]]
    replay_only(vae, Replay(vae, noise=False), plan, tasks.train[task], sizes[-1] / sum(sizes))


def replay_only(vae, replay, plan, rows, real_share=0.0):

    def loss(batch):
        real = torch.rand_like(batch[:, :1]) < real_share
        return vae(torch.where(real, batch, replay.draw(len(batch)))).losses()

    fit(vae, loss, [rows], _schedule(plan.steps, plan))


class FrozenReplay:
    """GR from frozen decoders: each task is drawn, with noise, from a decoder of its real rows."""

    def __init__(self):
        self._replays = []

    def __call__(self, vae, tasks, task, plan):
        if not self._replays:
            self._replays.append(Replay(vae))
        older = zip(self._replays, tasks.train, strict=False)
        drawn = [replay.draw(len(rows)) for replay, rows in older]
        _train(vae, torch.cat([*drawn, tasks.train[task]]), plan.steps, plan)
        own = copy.deepcopy(vae)
        lower_bound(own, tasks, task, plan)
        self._replays.append(Replay(own))


class Ewc:
    """Elastic weight consolidation (Kirkpatrick et al., 2017), with Fisher terms summed."""

    def __init__(self):
        self._fisher = 0

    def __call__(self, vae, tasks, task, plan):
        self._fisher = self._fisher + _fisher(vae, tasks.train[task - 1])
        anchor = _flat(vae.parameters()).detach()

        def loss(batch):
            moved = (_flat(vae.parameters()) - anchor).square()
            return vae(batch).losses() | {"EWC": _EWC_WEIGHT / 2 * self._fisher @ moved}

        fit(vae, loss, [tasks.train[task]], _schedule(plan.steps, plan))


@torch.no_grad()
def auc(vae, tasks, task):
    normal = torch.cat(tasks.test[: task + 1])
    scores = vae.eval()(torch.cat([normal, tasks.anomalies])).total()
    return roc_auc_score(torch.arange(len(scores)) >= len(normal), scores.cpu())


def _train(vae, rows, steps, plan):
    fit(vae, lambda batch: vae(batch).losses(), [rows], _schedule(steps, plan))


def _schedule(steps, plan):
    return Schedule(steps, plan.batch, RATE)


def _fisher(vae, rows):
    chosen = rows[torch.randperm(len(rows))[:_FISHER_ROWS]]
    total = 0
    for row in chosen:
        gradients = torch.autograd.grad(vae(row[None]).total(), list(vae.parameters()))
        total = total + _flat(gradients).square()
    return total / len(chosen)


def _flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])
