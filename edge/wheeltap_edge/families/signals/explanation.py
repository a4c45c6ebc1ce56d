"""Why a row scores high: which signals are to blame, or whether it is only a changeover."""

from collections.abc import Sequence

import numpy as np

from wheeltap_edge.families.signals.features import Inputs
from wheeltap_edge.families.signals.scorer import Scorer
from wheeltap_edge.readings import Floats
from wheeltap_proto.incident import Evidence

_LEVEL, _RELATION, _CHANGE = range(3)  # the views of a signal
_MAX_SIGNALS = 5
_SUSPECTS = 4  # tried for each signal that is named
_SUSPICIOUS = 0.3  # of the strongest evidence
_PROGRESS = np.geomspace(0.002, 1, 28, dtype=np.float32)  # of the way to another regime
_UNEXPLAINED = 0.6  # the most of its evidence that a changeover may leave
_APART = 2.0  # spreads in some signal, for the way between two regimes to take time
_OUT_OF_RANGE = 0.5  # of the level that alarms
_FAR = 1e4  # spreads; the graph gives the exact deviation of a value within them


def expected_values(scorer: Scorer, window: Inputs, expert: int, blamed: Sequence[int]) -> Floats:
    """For the rows after the window's memory, in the user's units.

    It is what the other signals lead one to expect, unless another view objects much more.
    """
    spec, known = scorer.spec, scorer.spec.experts[expert]
    centre, scale = np.array(known.centre), np.array(known.scale)
    window = window.copy()
    window[:, :-1] = window[:, :-1].clip(centre - _FAR * scale, centre + _FAR * scale)
    whole = scorer.judge(window, expert)
    strongest = whole.by_view.max(1)
    is_related = whole.by_view[:, _RELATION] >= strongest / 2
    is_sound = strongest <= 1
    is_sound[:, blamed] = False
    view = np.where(is_related | is_sound, _RELATION, whole.by_view.argmax(1))
    deviations = whole.deviation.reshape(whole.by_view.shape)
    deviation = np.take_along_axis(deviations, view[:, None], 1)[:, 0]
    expected = window[spec.memory :, :-1] - deviation * scale
    if blamed:  # they must not take part in their own expectation
        rebuilt = scorer.judge(_without(window, *blamed), expert).rebuilt * scale + centre
        expected[:, blamed] = np.where(is_related, rebuilt, expected)[:, blamed]
    for at in known.constant:  # the VAE only comes close, and a chart would magnify the rest
        expected[~np.isnan(expected[:, at]), at] = centre[at]
    converted: Floats = expected + spec.origin
    return converted


def blame(scorer: Scorer, window: Inputs, expert: int) -> tuple[Evidence, ...]:
    """The fewest signals without which the window's last row is normal, the worst first.

    A large fault drags what is expected of its neighbours along. Hiding it clears them.
    """
    names = scorer.spec.names
    hidden, strengths = window, dict[int, float]()
    judgement = scorer.judge(window, expert)
    while len(strengths) < _MAX_SIGNALS and (not strengths or judgement.strength.max() > 1):
        # Of two signals that are equally far off, the one that has just moved is the news.
        strength = judgement.by_view[0].max(0) + judgement.by_view[0, _CHANGE]
        strongest = np.argsort(-strength)[:_SUSPECTS].tolist()
        suspects = [at for at in strongest if strength[at] >= _SUSPICIOUS * strength.max()]
        trials = {suspect: scorer.judge(_without(hidden, suspect), expert) for suspect in suspects}
        culprit = min(trials, key=lambda suspect: float(np.linalg.norm(trials[suspect].by_view)))
        strengths[culprit] = float(strength[culprit])
        hidden, judgement = _without(hidden, culprit), trials[culprit]

    observed = np.nan_to_num(window[-1, :-1]) + np.array(scorer.spec.origin)
    wanted = np.nan_to_num(expected_values(scorer, window, expert, list(strengths))[0])
    total = sum(strengths.values())
    return tuple(
        Evidence(names[at], _rounded(observed[at]), _rounded(wanted[at]), round(part / total, 3))
        for at, part in sorted(strengths.items(), key=lambda entry: -entry[1])
    )


def is_changeover(scorer: Scorer, row: Inputs, expert: int) -> bool:
    """Whether the row is a normal one, moved some of the way towards another regime."""
    centres = np.array([(*known.centre, 0) for known in scorer.spec.experts], np.float32)
    ways = centres - centres[expert]
    # Among many regimes that overlap, any fault would point at one of them.
    ways = ways[(np.abs(ways[:, :-1]) / scorer.spec.experts[expert].scale).max(1) > _APART]
    if not len(ways):
        return False
    moved_back = (row - _PROGRESS[:, None, None] * ways).reshape(-1, len(row))
    evidence = scorer.judge_apart(np.vstack([row, moved_back]), expert)
    levels = evidence[:, : len(row) - 1]
    # A machine's way there may curve, and then only its levels move straight enough to tell.
    tests = [evidence, levels] if np.abs(levels[0]).max() > _OUT_OF_RANGE else [evidence]
    distances = (np.linalg.norm(columns, axis=1) for columns in tests)
    return any(distance[1:].min() < _UNEXPLAINED * distance[0] for distance in distances)


def _without(window: Inputs, *signals: int) -> Inputs:
    window = window.copy()
    window[:, signals] = np.nan
    return window


def _rounded(value: float) -> float:
    """To the digits that 32 bits hold."""
    return float(f"{value:.7g}")
