"""Why a row scores high: which signals are to blame, or whether it is only a changeover."""

import numpy as np

from wheeltap_edge.detect.signal_features import Inputs
from wheeltap_edge.detect.signal_scorer import Judgement, Numbers, Scorer
from wheeltap_proto.incident import Evidence

_MAX_SIGNALS = 5
_SUSPECTS = 4  # tried for each signal that is named
_PROGRESS = np.geomspace(0.002, 1, 28, dtype=np.float32)  # of the way to another regime
_UNEXPLAINED = 0.6  # the most of its evidence that a changeover may leave


def by_view(columns: Numbers, signals: int) -> Numbers:
    """(rows, columns) as (rows, views, signals)."""
    return columns.reshape(len(columns), -1, signals)


def expected_values(judgement: Judgement, signals: int) -> Numbers:
    """What the other signals lead one to expect, unless another view objects more."""
    strength = by_view(judgement.strength, signals)
    view = np.where(strength.max(1) > 1, strength.argmax(1), 1)
    return np.take_along_axis(by_view(judgement.expected, signals), view[:, None], 1)[:, 0]


def blame(scorer: Scorer, window: Inputs, expert: int) -> tuple[Evidence, ...]:
    """The fewest signals without which the window's last row is normal, the worst first.

    A large fault drags what is expected of its neighbours along. Hiding it clears them.
    """
    names = scorer.spec.names
    hidden, strengths = window, dict[int, float]()
    judgement = whole = scorer.judge(window, expert)
    while len(strengths) < _MAX_SIGNALS and (not strengths or judgement.score[0] > 1):
        strength = by_view(judgement.strength, len(names))[0].max(0)
        suspects = [int(s) for s in np.argsort(-strength)[:_SUSPECTS] if strength[s] > 0]
        trials = {suspect: scorer.judge(_without(hidden, suspect), expert) for suspect in suspects}
        # Of those that clear the row equally, the strongest is first in line.
        culprit = min(trials, key=lambda suspect: max(trials[suspect].score[0], 1))
        strengths[culprit] = float(strength[culprit])
        hidden, judgement = _without(hidden, culprit), trials[culprit]

    # Where its relation to the others is what objects, they say best what a signal should be.
    views = by_view(whole.strength, len(names))[0]
    from_others = by_view(judgement.expected, len(names))[0, 1]
    is_related = views[1] >= views.max(0) / 2
    expected = np.where(is_related, from_others, expected_values(whole, len(names))[0])
    wanted = scorer.in_user_units(expected, expert)
    observed = np.nan_to_num(window[-1, :-1]) + np.array(scorer.spec.origin)
    total = sum(strengths.values())
    return tuple(
        Evidence(names[at], _rounded(observed[at]), _rounded(wanted[at]), round(part / total, 3))
        for at, part in strengths.items()
    )


def is_changeover(scorer: Scorer, row: Inputs, expert: int) -> bool:
    """Whether the row is a normal one, moved some of the way towards another regime."""
    centres = np.array([(*known.centre, 0) for known in scorer.spec.experts], np.float32)
    if len(centres) == 1:
        return False
    ways = np.delete(centres, expert, 0) - centres[expert]
    moved_back = (row - _PROGRESS[:, None, None] * ways).reshape(-1, len(row))
    distance = np.linalg.norm(scorer.judge_apart(np.vstack([row, moved_back]), expert), axis=1)
    return bool(distance[1:].min() < _UNEXPLAINED * distance[0])


def _without(window: Inputs, signal: int) -> Inputs:
    window = window.copy()
    window[:, signal] = np.nan
    return window


def _rounded(value: float) -> float:
    """To the digits that 32 bits hold."""
    return float(f"{value:.7g}")
