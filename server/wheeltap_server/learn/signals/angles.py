"""Which signals are angles that wrap around, such as a wind direction."""

import math

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.spec import Angle
from wheeltap_edge.readings import Floats

_TURNS = 360.0, math.tau
_FEWEST_WRAPS = 3
_IN_STEP = 0.8  # the resultant length of two angles' difference: they keep within about 40 degrees


def find_angles(values: Floats) -> tuple[tuple[Angle, ...], dict[int, float]]:
    """With each one's origin, which puts the wrap where it seldom goes."""
    angles, origins = list[Angle](), dict[int, float]()
    for column in range(values.shape[1]):
        if (angle := _as_angle(column, values[:, column])) is None:
            continue
        own = _phasor(values[:, column], angle)
        origin = float(np.angle(own.sum())) / math.tau * angle.turn
        for leader in (each for each in angles if each.follows is None and each.turn == angle.turn):
            apart = own * _phasor(values[:, leader.column], leader).conj()
            if abs(apart.sum()) > _IN_STEP * np.abs(apart).sum():
                origin = (
                    origins[leader.column] + float(np.angle(apart.sum())) / math.tau * angle.turn
                )
                angle = Angle(column, angle.low, angle.turn, leader.column)
                break
        angles.append(angle)
        origins[column] = origin
    return tuple(angles), origins


def _phasor(values: Floats, angle: Angle) -> NDArray[np.complex128]:
    phasor: NDArray[np.complex128] = np.exp(1j * math.tau / angle.turn * values)
    return np.nan_to_num(phasor)


def _as_angle(column: int, values: Floats) -> Angle | None:
    """It fills one turn, and jumps from near one end to near the other more than half way."""
    values = values[np.isfinite(values)]
    if len(values) <= _FEWEST_WRAPS:
        return None
    least, most = np.quantile(values, [0.001, 0.999])
    for turn in _TURNS:
        low = -turn / 2 if least < -turn / 4 else 0.0
        if low - 0.01 * turn <= least and most <= low + 1.01 * turn and most - least > 0.95 * turn:
            steps = np.abs(np.diff(values)) / turn
            is_wrap, is_leap = steps > 0.75, np.abs(steps - 0.5) < 0.15
            # A signal that is switched off and on jumps too, but always from one number.
            lower_ends = np.unique(np.minimum(values[1:], values[:-1])[is_wrap].round(2))
            passes = (np.abs((values - low) / turn - 0.15) < 0.1).any()
            if passes and len(lower_ends) >= _FEWEST_WRAPS and is_wrap.sum() > is_leap.sum():
                return Angle(column, low, turn)
    return None
