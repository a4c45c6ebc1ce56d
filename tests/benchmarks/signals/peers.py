"""Other detectors, with their defaults. Each alarms past the 99.9th percentile of its history."""

import numpy as np

from tests.benchmarks.signals.measuring import Outcome

_QUANTILE = 0.999


def mahalanobis(history, seed):
    precision = np.linalg.inv(np.atleast_2d(np.cov(history.T)) + 1e-6 * np.eye(history.shape[1]))
    return lambda rows: np.einsum("ij,ij->i", rows @ precision, rows)


def pyod_vae(history, seed):
    from pyod.models.vae import VAE

    return VAE(random_state=seed, verbose=0).fit(history).decision_function


def pyod_forest(history, seed):
    from pyod.models.iforest import IForest

    return IForest(random_state=seed).fit(history).decision_function


def river_trees(history, seed):
    from river.anomaly import HalfSpaceTrees

    limits = dict(enumerate(zip(history.min(0), history.max(0) + 1e-9, strict=True)))
    trees = HalfSpaceTrees(limits=limits, seed=seed)
    for values in history.tolist():
        trees.learn_one(dict(enumerate(values)))
    return lambda rows: np.array([trees.score_one(dict(enumerate(row))) for row in rows.tolist()])


PEERS = {
    "Mahalanobis": mahalanobis,
    "PyOD VAE": pyod_vae,
    "PyOD IForest": pyod_forest,
    "River HST": river_trees,
}


def outcomes(peer, task, seed):
    history = np.concatenate([samples.values for samples in task.history])
    mean, spread = history.mean(0), np.where(np.ptp(history, axis=0), history.std(0), 1)
    score = peer((history - mean) / spread, seed)
    threshold = np.quantile(score((history - mean) / spread), _QUANTILE)
    scores = [score((run.samples.values - mean) / spread) for run in task.runs]
    return [Outcome(s, s > threshold, run.faulty) for s, run in zip(scores, task.runs, strict=True)]
