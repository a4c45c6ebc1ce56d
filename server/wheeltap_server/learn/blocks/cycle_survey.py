"""What `--cycle` means for these readings; and, where it was not given, whether it should be."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Literal

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.cycles import FEWEST_SAMPLES, numbered_series
from wheeltap_edge.blocks.markers import is_code
from wheeltap_edge.clock.grid import fit_grid
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import match_names, names_a_level, quoted, with_nearest, words
from wheeltap_edge.readings import Floats, Samples, Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import HOUR, format_duration, parse_duration
from wheeltap_proto.training import TrainOptions

BY_ROW = "row"

_MOST_STEPS = 64  # a marker with more values is an id, even if it wraps around
_RETURNS = 4  # times that a step comes round, on average; an id comes once
_IRREGULAR = 2  # times its shorter stays; a machine that often stays longer in a step waits there
_MARKER = re.compile(r"\b(cycle|batch|step|phase|shot|stroke|lot|charge|zyklus|schritt|takt)\b")
_SEARCHED_ROWS, _SEARCHED_SIGNALS = 8192, 32
_REPEATS = 10  # of a cycle, in those rows
_CLEAR, _OUT_OF_STEP = 0.7, 0.1  # autocorrelations: a cycle later, and somewhere within one
_LONGEST_HINTED = 6 * HOUR  # longer ones are shifts and days, which the family follows itself


def first_spec(parts: Sequence[Samples], options: TrainOptions) -> CycleSpec:
    """What is read and how it is cut, before anything is known of the cycles."""
    cycle, offered = (options.cycle or "").strip(), parts[0].names
    names = tuple(name for name in offered if np.isfinite(_column(parts, name)[1]).any())
    marker = match_names([cycle], names).get(cycle)
    if cycle == BY_ROW and not marker:
        return _by_row(parts, names, options)
    counters = tuple(name for name in names if name != marker and _counts_up(parts, name))
    signals = tuple(name for name in names if name not in (marker, *counters))
    if marker:
        read = tuple(name for name in names if name not in counters)
        spec = replace(_spec(parts, read, signals, "id", options), marker=marker, counters=counters)
        return _by_marker(spec, *_column(parts, marker))
    with suppress(WheeltapError):
        length = parse_duration(cycle)
        cycle = ""
    if cycle:
        raise WheeltapError(
            f"--cycle names {with_nearest([cycle], names)}, which is no signal: "
            f"give the column of a cycle's id or step, a length like 60s, or {BY_ROW}"
        )
    spec = _spec(parts, signals, signals, "length", options)
    if length < FEWEST_SAMPLES * spec.grid.period:
        raise WheeltapError(
            f"readings come every {format_duration(spec.grid.period)}, and a cycle needs "
            f"{FEWEST_SAMPLES} of them: give --cycle a longer time"
        )
    return replace(spec, length=length, usual=length, counters=counters)


def hint(samples: Samples) -> str | None:
    """A finding, if the readings repeat a cycle."""
    head = samples.take(slice(_SEARCHED_ROWS))
    advice = "A model of cycles sees faults that no single row shows: train with --cycle"
    for name in head.names:
        if _MARKER.search(words(name)) and _is_marker(_column([head], name)[1]):
            return f"{quoted(name)} seems to mark a machine's cycles. {advice} {quoted(name)}."
    if rows := _repeats_after(head.values[:, :_SEARCHED_SIGNALS]):
        length = float(np.median(head.times[rows:] - head.times[:-rows]))
        if 0 < length <= _LONGEST_HINTED:
            every = format_duration(length)
            return f"The signals repeat every {every}. {advice} {every}."
    return None


def _spec(
    parts: Sequence[Samples],
    names: tuple[str, ...],
    signals: tuple[str, ...],
    cut: Literal["id", "length", "row"],
    options: TrainOptions,
) -> CycleSpec:
    if not signals:
        raise WheeltapError("there is no signal to judge in a cycle: check --cycle and --ignore")
    grid = fit_grid(parts, names)
    return CycleSpec(
        names=names,
        grid=grid,
        silence=SignalSpec(names=names, grid=grid).schema.silence,
        unused=tuple(dict.fromkeys(n for part in parts for n in part.names if n not in names)),
        signals=signals,
        option=(options.cycle or "").strip(),
        cut=cut,
        off=options.off,
    )


def _by_row(parts: Sequence[Samples], names: tuple[str, ...], options: TrainOptions) -> CycleSpec:
    if not (series := numbered_series(names)):
        raise WheeltapError(
            f"--cycle {BY_ROW} needs {FEWEST_SAMPLES} or more numbered columns, such as force.0 "
            "and force.1, or a list of numbers in each message: check with `wheeltap inspect`"
        )
    if options.off:
        raise WheeltapError(f"--off does not go with --cycle {BY_ROW}: leave it out")
    # Each signal's first sample comes first, since the later ones may be absent.
    columns = [at for each in zip_longest(*series.values()) for at in each if at is not None]
    samples = tuple(names[column] for column in columns)
    levels = tuple(name for name in names if name not in {*samples})
    spec = _spec(parts, (*levels, *samples), tuple(series), "row", options)
    return replace(spec, levels=levels)


def _by_marker(spec: CycleSpec, times: Times, values: Floats) -> CycleSpec:
    """A step comes round again and again. Between cycles, a machine may wait in its lowest."""
    known = np.isfinite(values)
    times, values = times[known], values[known]
    turns = np.flatnonzero(np.diff(values)) + 1
    visited, stays = values[turns[:-1]], np.diff(times[turns])
    levels, visits = np.unique(visited, return_counts=True)
    if not len(levels):
        return spec
    is_step = len(levels) <= _MOST_STEPS and visits.mean() >= _RETURNS
    usual = levels[visits >= visits.max() / 2]
    shorter, longer = np.quantile(stays[visited == usual[0]], [0.05, 0.95])
    waits = not is_step or longer > _IRREGULAR * shorter + 2 * spec.grid.period
    rests = bool(usual[0] == 0 and visits.max() >= _RETURNS and waits)
    if not is_step or (rests and len(usual) == 1):
        return replace(spec, rest=0.0 if rests else None)
    first = usual.item(int(rests))
    if is_code(first):  # named steps have no order, but for the one that they come in
        since = int((values == 0).argmax()) if rests else 0
        first = values[since:].item(int(np.isin(values[since:], usual[int(rests) :]).argmax()))
    return replace(spec, cut="step", rest=0.0 if rests else None, first_step=first)


def _counts_up(parts: Sequence[Samples], name: str) -> bool:
    """As a count of parts does, whose level is always new. One that cycles reset is a curve."""
    values = _column(parts, name)[1]
    steps = np.diff(values[np.isfinite(values)])
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(falls < _REPEATS <= rises // (1 + falls)) and not names_a_level(name)


def _column(parts: Sequence[Samples], name: str) -> tuple[Times, Floats]:
    having = [part for part in parts if name in part.names]
    values = np.concatenate([part.values[:, part.names.index(name)] for part in having])
    return np.concatenate([part.times for part in having]), values


def _is_marker(values: Floats) -> bool:
    values = values[np.isfinite(values)]
    turns = np.count_nonzero(np.diff(values))
    return bool((values == values.round()).all() and _REPEATS <= turns <= len(values) / 4)


def _repeats_after(values: Floats) -> int | None:
    """The rows after which most of the signals that have a rhythm come round again."""
    longest = len(values) // _REPEATS
    if longest <= FEWEST_SAMPLES:
        return None
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.diff(values, axis=0), posinf=0, neginf=0)
        power = np.square(np.abs(np.fft.rfft(steps, 2 * len(steps), axis=0)))
        covariance = np.fft.irfft(power, axis=0)[: longest + 1]
        correlation = np.nan_to_num(covariance / covariance[0])
    correlation[np.minimum.accumulate(correlation) > _OUT_OF_STEP] = 0
    clarity = correlation.max(1)
    rows = int(clarity.argmax())
    return rows if clarity[rows] >= _CLEAR and rows >= FEWEST_SAMPLES else None
