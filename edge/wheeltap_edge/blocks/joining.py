"""Joining an asset's ordinary signals to the blocks of its waveforms, whose rows are judged."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.blocks.analysis import RATE
from wheeltap_edge.readings import ABSENT, Samples


def has_block(samples: Samples, channels: Sequence[str]) -> NDArray[np.bool_]:
    rates = {f"{channel} {RATE}" for channel in channels}
    columns = [at for at, name in enumerate(samples.names) if name in rates]
    found: NDArray[np.bool_] = np.count_nonzero(np.isfinite(samples.values[:, columns]), 1) > 0
    return found


def gathered(samples: Samples, is_kept: NDArray[np.bool_]) -> Samples:
    """Those rows, each with the latest value of every signal that has come since the last."""
    if is_kept.all():
        return samples
    values, kept = samples.values, np.flatnonzero(is_kept)
    rows = np.arange(len(values))[:, None]
    latest = np.maximum.accumulate(np.where(np.isnan(values), -1, rows))[kept]
    is_new = latest > np.append(-1, kept)[:-1, None]
    joined = np.where(is_new, np.take_along_axis(values, latest, 0), ABSENT)
    return replace(samples, times=samples.times[kept], values=joined)
