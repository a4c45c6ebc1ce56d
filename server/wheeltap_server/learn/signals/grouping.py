"""Which of the files given to `train` show the same regime."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wheeltap_edge.readings import Floats
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.series import SAMPLE_CELLS, Series

_MOST_REGIMES = 24
_SHRINKAGE = 0.05


class _Cloud(NamedTuple):
    mean: Floats
    covariance: Floats


def by_regime(files: Sequence[Series], config: SignalConfig) -> list[list[Series]]:
    """Files that are alike go together. One too short to stand alone joins the nearest."""
    if len(files) == 1:
        return [list(files)]
    groups: list[tuple[_Cloud, list[int]]] = []
    is_short = [file.rows < config.fewest_rows for file in files]
    for index in sorted(range(len(files)), key=is_short.__getitem__):
        cloud = _cloud(files[index])
        distances = [_distance(cloud, other) for other, _ in groups]
        must_join = is_short[index] or len(groups) == _MOST_REGIMES
        if groups and (must_join or min(distances) < config.alike):
            groups[int(np.argmin(distances))][1].append(index)
        else:
            groups.append((cloud, [index]))
    return [[files[index] for index in members] for _, members in groups]


def _cloud(series: Series) -> _Cloud:
    values = series.thinned(SAMPLE_CELLS).values.astype(float)
    counts = np.maximum(np.isfinite(values).sum(0), 1)
    mean = np.nansum(values, 0) / counts
    centred = np.nan_to_num(values - mean) / np.sqrt(counts)
    return _Cloud(mean, centred.T @ centred)


def _distance(one: _Cloud, other: _Cloud) -> float:
    """The mean squared Mahalanobis distance of each cloud from the other, for each signal."""
    apart = one.mean - other.mean
    ridge = np.diag(_SHRINKAGE * np.diag(one.covariance + other.covariance) / 2 + 1e-30)
    return max(
        float(np.trace(np.linalg.solve(a + ridge, b + ridge + np.outer(apart, apart)))) / len(apart)
        for a, b in ((one.covariance, other.covariance), (other.covariance, one.covariance))
    )
