"""How far a new machine's offsets may go, and from how many rows it learns them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.offsets import SAMPLE_ROWS, LikeMachines
from wheeltap_edge.readings import Floats
from wheeltap_server.learn.signals.machine_mixture import FITTED_MACHINES, least_spread

_SETTLED = 0.1  # of the signals' variance is left in their means over a baseline
_SHORTEST_BASELINE = 20


def bounds_of(offsets: Floats, like: LikeMachines) -> tuple[Floats, Floats, Mask]:
    """Each signal's spread and bound, and the known machines' offsets that are too odd to count."""
    is_odd = np.abs(offsets) > _bound(len(offsets) - 1) * _spread_of_the_others(offsets, like)
    spread = _spread(np.where(is_odd, np.nan, offsets), like)
    return spread, _bound(len(offsets)) * spread, is_odd


def baseline_of(histories: Sequence[NDArray[np.float32]]) -> int:
    """Rows enough for the load to have moved about, and at most half of a usual history."""
    most = max(_SHORTEST_BASELINE, int(np.median([len(rows) for rows in histories])) // 2)
    masked = [np.ma.masked_invalid(rows, copy=False) for rows in histories[:FITTED_MACHINES]]
    scaled = [((rows - rows.mean(0)) / rows.std(0)).filled(0) for rows in masked]
    rows = SAMPLE_ROWS
    while rows < most:
        blocks = [np.diff(np.cumsum(each, 0)[::rows], axis=0) / rows for each in scaled]
        if not np.square(np.vstack(blocks)).sum() > _SETTLED * np.vstack(blocks).size:
            break
        rows *= 2
    return min(rows, most)


def _bound(machines: int) -> float:
    """In spreads: near Student's t for one healthy signal in a thousand."""
    return 3.5 + 12 / max(1, machines - 1)


def _spread(offsets: Floats, like: LikeMachines) -> Floats:
    squares = np.nansum(offsets**2, 0) / np.maximum(1, np.isfinite(offsets).sum(0) - 1)
    spread: Floats = np.maximum(np.sqrt(squares), least_spread(like))
    return spread


def _spread_of_the_others(offsets: Floats, like: LikeMachines) -> Floats:
    """For each machine. Of two, either might be the odd one; and set points may be anything."""
    if len(offsets) < 4:
        return np.full_like(offsets, np.inf)
    squares = ((offsets**2).sum(0) - offsets**2).clip(0) / (len(offsets) - 2)
    spread: Floats = np.maximum(np.sqrt(squares), least_spread(like))
    spread[:, like.set_points] = np.inf
    return spread
