"""Finding the waveforms in a dataset, and turning them into rows as an agent would."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace as with_fields
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.blocks.analysis import (
    AT,
    END,
    LENGTH,
    LONGEST_BLOCK,
    PARTS,
    RATE,
    SHORTEST_BLOCK,
    Analysis,
    channels_in,
    columns_of,
)
from wheeltap_edge.blocks.joining import Joiner, block_ends, latest
from wheeltap_edge.blocks.vibration import analyse, frame_of
from wheeltap_edge.blocks.waveform_detector import RATE_TOLERANCE
from wheeltap_edge.names import fold, match_names, names_a_level, some_names, with_nearest
from wheeltap_edge.readings import ABSENT, Floats, Samples, Times
from wheeltap_edge.rounding import significant
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import SECOND
from wheeltap_server.learn.dataset import Dataset

WANTED_BLOCKS = 64  # a recording of fewer seconds is cut into shorter blocks, to give as many

_LONGEST_STEP = 999  # microseconds; readings that come more often are a waveform's samples
_BREAK = 3  # steps; a longer gap ends a stretch of samples
_CHANGING = 0.3  # of its steps; a column that changes in fewer is a held signal
_SAMPLED = 1 << 16
_EVER = 1 << 56  # microseconds


class Wave(NamedTuple):
    name: str
    times: Times
    samples: Floats
    stretches: list[slice]  # without a break
    rate: float


def waves_in(dataset: Dataset, analysis: Analysis) -> list[Wave]:
    """A model's own channels need not change, since that is how a dead sensor reads."""
    samples = dataset.readings
    if not isinstance(samples, Samples) or len(samples) < SHORTEST_BLOCK:
        return []
    steps = np.diff(samples.times)
    if np.count_nonzero((steps > 0) & (steps <= _LONGEST_STEP)) < len(steps) / 2:
        return []
    spelled = {name: ours for ours, name in match_names(analysis.channels, samples.names).items()}
    waves = []
    for name, values in zip(samples.names, samples.values.T, strict=True):
        is_level = names_a_level(name) or fold(name) == fold(str(analysis.rpm))
        times, values = samples.times[values == values], values[values == values]
        is_changing = len(values) > 1 and np.mean(values[1:] != values[:-1]) > _CHANGING
        is_wave = name in spelled or (not is_level and (is_changing or len(samples.names) == 1))
        if is_wave and (wave := _wave(spelled.get(name, name), times, values)):
            waves.append(wave)
    if len(waves) == len(analysis.channels) == 1:  # as on an agent
        return [waves[0]._replace(name=analysis.channels[0])]
    return waves


def fit_analysis(datasets: Sequence[Dataset], analysis: Analysis) -> Analysis:
    """With the channels, rate and block of these waveforms; or of their rows, from an agent."""
    if waves := _all(datasets, analysis):
        rates = np.array([wave.rate for wave in waves])
        channels = tuple(dict.fromkeys(wave.name for wave in waves))
        lengths = [s.stop - s.start for w in waves if w.name == channels[0] for s in w.stretches]
        block = _block(float(rates[0]), lengths)
    elif channels := channels_in(datasets[0].readings.names):
        rates = known_values(datasets, channels, RATE)
        block = int(np.median(known_values(datasets, channels, LENGTH)))
    else:
        return analysis
    if np.ptp(rates) > RATE_TOLERANCE * rates.min():
        raise WheeltapError(
            f"the waveforms have {rates.min():g} to {rates.max():g} samples a second, and a model "
            "takes one rate: record or resample them all at the same"
        )
    rpm, names = analysis.rpm, datasets[0].readings.names
    if isinstance(rpm, str) and not match_names([rpm], names):
        raise WheeltapError(
            f"--rpm names {with_nearest([rpm], names)}, which is no signal: check its spelling"
        )
    return replace(analysis, channels=channels, rate=float(rates[0]), block=block)


def as_rows(dataset: Dataset, analysis: Analysis, normal: str | None = None) -> Dataset:
    """A row at the end of each block, with the latest value of each other signal, as on an agent.

    A block has the label of its first sample that is not normal. Rows stay as they are.
    """
    if not (waves := waves_in(dataset, analysis)) or not isinstance(dataset.readings, Samples):
        return dataset
    samples = dataset.readings
    theirs = {*match_names([wave.name for wave in waves], samples.names).values()}
    others = [at for at, name in enumerate(samples.names) if name not in theirs]
    if len(others) + len(waves) > len(samples.names):  # the only one has taken the model's name
        [wave] = waves_in(dataset, replace(analysis, channels=()))
        others.remove(samples.names.index(wave.name))
    analysed = [_analysed(wave, analysis, samples) for wave in waves]
    times = np.unique(np.concatenate([ends for ends, _ in analysed]))
    tables = [latest(samples.times, samples.values[:, others], times)]
    for ends, rows in analysed:
        tables.append(np.full((len(times), len(PARTS)), ABSENT))
        tables[-1][np.searchsorted(times, ends)] = rows
    names = [samples.names[at] for at in others] + [n for w in waves for n in columns_of(w.name)]
    labels = dataset.labels
    if labels is not None:
        is_normal = dataset.is_normal(normal)
        spans = pairwise([0, *np.searchsorted(samples.times, times).tolist()])
        labels = labels[[a + int(is_normal[a : max(a + 1, b)].argmin()) for a, b in spans]]
    blocks = Samples(tuple(names), times, np.hstack(tables), units=samples.units)
    note = f"Read {some_names([w.name for w in waves])} as {len(times):,} blocks of a waveform."
    return with_fields(dataset, readings=blocks, labels=labels, notes=(*dataset.notes, note))


def only_blocks(dataset: Dataset, analysis: Analysis) -> Dataset:
    """An agent's history also has a row for each message of the other signals."""
    rows = cast(Samples, dataset.readings)
    is_block = np.isfinite(block_ends(rows, analysis.channels))
    labels = None if dataset.labels is None else dataset.labels[is_block]
    return with_fields(dataset, readings=Joiner(analysis.channels, _EVER).feed(rows), labels=labels)


def _all(datasets: Sequence[Dataset], analysis: Analysis) -> list[Wave]:
    return [wave for dataset in datasets for wave in waves_in(dataset, analysis)]


def _wave(name: str, times: Times, samples: Floats) -> Wave | None:
    steps = np.diff(times)
    if len(times) < SHORTEST_BLOCK or (step := np.median(steps[:_SAMPLED])) > _LONGEST_STEP:
        return None
    is_break = (steps > _BREAK * max(step, 1)) | (steps < 0)
    stretches = [slice(*span) for span in pairwise([0, *np.flatnonzero(is_break) + 1, len(times)])]
    rate = SECOND / max(float(steps[~is_break].mean()), 1)
    return Wave(name, times, samples, stretches, significant(rate, 5))


def _block(rate: float, lengths: Sequence[int]) -> int:
    """A second's samples if there are enough, and else a length that transforms quickly."""
    most = min(round(rate), int(np.median(lengths)), LONGEST_BLOCK)
    if sum(length // most for length in lengths) >= WANTED_BLOCKS:
        return max(most, SHORTEST_BLOCK)
    most = max(min(most, sum(lengths) // WANTED_BLOCKS), SHORTEST_BLOCK)
    unit = 1 << int(math.log2(most)) - 2
    return most // unit * unit


def known_values(datasets: Sequence[Dataset], channels: Sequence[str], part: str) -> Floats:
    values = np.concatenate(
        [
            rows.values[
                :, np.isin(rows.names, [f"{channel} {part}" for channel in channels])
            ].ravel()
            for dataset in datasets
            if isinstance(rows := dataset.readings, Samples)
        ]
    )
    known: Floats = values[np.isfinite(values)]
    return known


def _analysed(wave: Wave, analysis: Analysis, samples: Samples) -> tuple[Times, Floats]:
    block = analysis.block or SHORTEST_BLOCK
    frames = [*_frames(wave, block)]
    middles = wave.times[[(frame.start + frame.stop) // 2 for frame in frames]]
    ends, rows = [np.zeros(0, np.int64)], [np.zeros((0, len(PARTS)))]
    for frame, rpm in zip(frames, _speeds(analysis, samples, middles).tolist(), strict=True):
        part = wave.samples[frame]
        rows.append(analyse(analysis, part.reshape(-1, block), wave.rate, rpm, part))
        ends.append(wave.times[frame][block - 1 :: block] + round(SECOND / wave.rate))
        rows[-1][:, AT[END]] = ends[-1]
    return np.concatenate(ends), np.concatenate(rows)


def _frames(wave: Wave, block: int) -> Iterator[slice]:
    size = frame_of(block, wave.rate)
    for stretch in wave.stretches:
        stop = stretch.stop - (stretch.stop - stretch.start) % block
        yield from (slice(at, min(at + size, stop)) for at in range(stretch.start, stop, size))


def _speeds(analysis: Analysis, samples: Samples, times: Times) -> Floats:
    rpm = analysis.rpm
    if not isinstance(rpm, str):
        return np.full(len(times), rpm or ABSENT)
    if name := match_names([rpm], samples.names).get(rpm):
        values = samples.values[:, samples.names.index(name)]
        known: NDArray[np.bool_] = np.isfinite(values)
        if known.any():
            return np.abs(np.interp(times, samples.times[known], values[known]))
    return np.full(len(times), ABSENT)
