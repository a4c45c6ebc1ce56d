"""Telling an alarm about a signal's noise from one about its value."""

import numpy as np

from wheeltap_edge.families.signals.features import Inputs
from wheeltap_edge.families.signals.outputs import SPREAD, Outputs
from wheeltap_edge.families.signals.scorer import Numbers

_ROWS = 16, 64  # over which the noise may have changed


def noise_of(
    outputs: Outputs[Numbers], window: Inputs, signal: int, scale: float
) -> tuple[float, float] | None:
    """Its typical step from row to row, lately and usually, if that is what is wrong with it."""
    signals = outputs.rebuilt.shape[1]
    sizes = outputs.by_column[-1, signal::signals]
    # More noise also throws single rows over their limits, and those say nothing of the cause.
    if len(sizes) <= SPREAD or sizes[SPREAD] < min(sizes.max(), max(1, sizes.max() / 2)):
        return None
    roots = np.sqrt(np.abs(np.diff(window[-_ROWS[-1] - 1 :, signal].astype(float))) / scale)
    if not np.isfinite(roots[-1]):
        return None
    usual = roots[-1] - outputs.residuals[-1, SPREAD * signals + signal]
    recent = [each[np.isfinite(each)] for each in (roots[-rows:] for rows in _ROWS)]
    clearest = max(recent, key=lambda each: abs(each.mean() - usual) * np.sqrt(len(each)))
    if clearest.mean() < usual and np.delete(sizes, SPREAD).max() > 1:
        return None  # a stop is smooth too, but its value says more
    return float(clearest.mean() ** 2 * scale), float(usual**2 * scale)
