"""Why a row scores high: which signals are to blame, or whether it is only a changeover."""

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np
from msgspec import UNSET

from wheeltap_edge.families.signals.features import Inputs, without
from wheeltap_edge.families.signals.noise import noise_of
from wheeltap_edge.families.signals.outputs import CHANGE, RELATION, SPREAD, Outputs
from wheeltap_edge.families.signals.scorer import Numbers, Scorer
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Floats
from wheeltap_edge.rounding import significant, told_apart
from wheeltap_proto.incident import Evidence

MAX_BLAMED = 5
_PROGRESS = np.geomspace(0.002, 1, 28, dtype=np.float32)  # of the way to another regime
_CLOSE = 1.3  # times one distance, another is much the same
_FAR = 1e4  # spreads; the graph gives the exact residual of a value within them


def expected_values(scorer: Scorer, window: Inputs, expert: int, blamed: Sequence[int]) -> Floats:
    """For the rows after the window's memory, in the user's units.

    It is what the other signals lead one to expect, unless another residual is much larger.
    """
    spec, known = scorer.spec, scorer.spec.experts[expert]
    centre, scale = np.array(known.centre), np.array(known.scale)
    window = window.copy()
    window[:, :-1] = window[:, :-1].clip(centre - _FAR * scale, centre + _FAR * scale)
    whole = scorer.judge(window, expert)
    by_kind = _by_kind(whole)
    by_kind[:, SPREAD : SPREAD + 1] = 0  # it expects no value
    largest = by_kind.max(1)
    is_related = by_kind[:, RELATION] >= largest / 2
    is_sound = largest <= 1
    is_sound[:, blamed] = False
    kind = np.where(is_related | is_sound, RELATION, by_kind.argmax(1))
    residual = np.take_along_axis(whole.residuals.reshape(by_kind.shape), kind[:, None], 1)[:, 0]
    expected = window[spec.memory :, :-1] - residual * scale
    if blamed:  # they must not take part in their own expectation
        rebuilt = scorer.judge(without(window, *blamed), expert).rebuilt * scale + centre
        expected[:, blamed] = np.where(is_related, rebuilt, expected)[:, blamed]
    for at in known.constant:  # the VAE only comes close, and a chart would magnify the rest
        expected[~np.isnan(expected[:, at]), at] = centre[at]
    return _as_read(expected, spec)


def blame(scorer: Scorer, window: Inputs, expert: int) -> tuple[Evidence, ...]:
    """The fewest signals without which the window's last row is normal, the worst first.

    A large fault drags what is expected of its neighbours along. Hiding it clears them.
    """
    names, config = scorer.spec.names, scorer.spec.detection
    hidden, sizes = window, dict[int, float]()
    outputs = whole = scorer.judge(window, expert)
    while len(sizes) < MAX_BLAMED and (not sizes or outputs.raw_score.max() > 1):
        # Of two signals that are equally far off, the one that has just moved is the news.
        size = _by_kind(outputs)[0].max(0) + _by_kind(outputs)[0, CHANGE]
        largest = np.argsort(-size)[: config.suspects].tolist()
        suspects = [at for at in largest if size[at] >= config.suspicious * size.max()]
        trials = {suspect: scorer.judge(without(hidden, suspect), expert) for suspect in suspects}
        culprit = min(trials, key=lambda suspect: float(np.linalg.norm(trials[suspect].by_column)))
        sizes[culprit] = float(size[culprit])
        hidden, outputs = without(hidden, culprit), trials[culprit]

    observed = _as_read(np.nan_to_num(window[-1:, :-1]), scorer.spec)[0]
    wanted = np.nan_to_num(expected_values(scorer, window, expert, list(sizes))[0])
    total = sum(sizes.values())
    evidence, scale = [], scorer.spec.experts[expert].scale
    for at, part in sorted(sizes.items(), key=lambda entry: -entry[1]):
        noise = noise_of(whole, window, at, scale[at])
        now, usual = map(_rounded, noise or (observed[at], wanted[at]))
        values = told_apart(now, usual, scale[at])
        share = round(part / total, 3)
        evidence.append(Evidence(names[at], *values, share, aspect="noise" if noise else UNSET))
    return tuple(evidence)


def is_explained(scorer: Scorer, window: Inputs, expert: int, blamed: Sequence[str]) -> bool:
    """Whether the window's last row is normal without these signals."""
    hidden = [column for column, name in enumerate(scorer.spec.names) if name in blamed]
    return bool(scorer.judge(without(window, *hidden), expert).raw_score.max() <= 1)


def astray(
    scorer: Scorer, window: Inputs, expert: int, named: Collection[str], among: Collection[str]
) -> tuple[str, ...]:
    """The named signals, and as many others as it takes for the window's rows to be normal.

    It is coarser than blame, so that a fault in hundreds of signals takes few runs of the graph.
    """
    names = scorer.spec.names
    is_hidden, is_suspect = np.isin(names, [*named]), np.isin(names, [*among])
    while True:
        outputs = scorer.judge(without(window, *np.flatnonzero(is_hidden)), expert)
        sizes = _by_kind(outputs)[outputs.raw_score > 1].max((0, 1), initial=0)
        sizes *= is_suspect & ~is_hidden
        if sizes.max() <= scorer.spec.detection.release:
            return tuple(compress(names, is_hidden))
        is_hidden |= sizes > max(sizes.max() / 2, scorer.spec.detection.release)


def is_changeover(scorer: Scorer, row: Inputs, expert: int) -> bool:
    """Whether the row is a normal one, moved some of the way towards another regime."""
    config = scorer.spec.detection
    centres = np.array([(*known.centre, 0) for known in scorer.spec.experts], np.float32)
    ways = centres - centres[expert]
    # Among many regimes that overlap, any fault would point at one of them.
    gaps = (np.abs(ways[:, :-1]) / scorer.spec.experts[expert].scale).max(1)
    ways = ways[gaps > config.changeover_gap]
    if not len(ways):
        return False
    moved_back = (row - _PROGRESS[:, None, None] * ways).reshape(-1, len(row))
    residuals = scorer.judge_apart(np.vstack([row, moved_back]), expert)
    signals = len(row) - 1
    levels = residuals[:, :signals]
    # One faulty sensor may point that way too, but then the row is more normal without it.
    worst = int(np.abs(residuals[0]).argmax()) % signals
    rest = scorer.judge_apart(without(row[None], worst), expert)
    # A machine's way there may curve, and then only its levels move straight enough to tell.
    is_out_of_range = np.abs(levels[0]).max() > config.changeover_level
    for columns in [residuals, levels] if is_out_of_range else [residuals]:
        distance = np.linalg.norm(columns, axis=1)
        as_fault = _CLOSE * np.linalg.norm(rest[0, : columns.shape[1]])
        if distance[1:].min() < min(config.changeover_rest * distance[0], as_fault):
            return True
    return False


def _by_kind(outputs: Outputs[Numbers]) -> Numbers:
    """The columns as (rows, residuals, signals)."""
    return outputs.by_column.reshape(len(outputs.rebuilt), -1, outputs.rebuilt.shape[1])


def _as_read(values: Floats | Inputs, spec: SignalSpec) -> Floats:
    """From the graph's inputs to the user's units."""
    read: Floats = values + np.array(spec.origin)
    for angle in spec.angles:
        read[:, angle.column] = angle.low + (read[:, angle.column] - angle.low) % angle.turn
    return read


def _rounded(value: float) -> float:
    """To the digits that 32 bits hold."""
    return significant(value, 7)
