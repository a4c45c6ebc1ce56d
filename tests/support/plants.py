"""Simulated plants of several kinds, each with healthy history and a later run with faults."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from wheeltap_edge.readings import Samples
from wheeltap_proto.times import HOUR, MINUTE, SECOND

START = 1_704_067_200 * SECOND  # a Monday's midnight


@dataclass(frozen=True)
class Case:
    history: Samples
    run: Samples
    culprit: np.ndarray  # for each row of the run, the faulty signal's column, or -1

    @property
    def faulty(self):
        return self.culprit >= 0


def samples(values, period=SECOND, names=None, first_row=0):
    values = np.asarray(values, float).reshape(len(values), -1)
    names = names or [f"s{column}" for column in range(values.shape[1])]
    return Samples(tuple(names), START + (first_row + np.arange(len(values))) * period, values)


def wander(rng, rows, memory, columns=1):
    """Noise of unit spread that forgets its past over about `memory` rows."""
    kernel = np.exp(-np.arange(6 * memory) / memory)
    size = 1 << (rows + 2 * len(kernel)).bit_length()
    spectrum = np.fft.rfft(rng.normal(size=(columns, size))) * np.fft.rfft(kernel, size)
    return np.fft.irfft(spectrum)[:, :rows].T / np.linalg.norm(kernel)


def _plan_faults(rng, rows, history, count, lengths, columns):
    """Evenly spaced faults after the history: each row's culprit, and each fault's rows."""
    culprit, faults = np.full(rows, -1), []
    for start in np.linspace(history, rows, count + 2)[1:-1].astype(int):
        span, column = slice(start, start + rng.integers(*lengths)), rng.choice(columns)
        culprit[span] = column
        faults.append((span, column))
    return culprit, faults


def _case(values, culprit, history, period):
    whole = samples(values, period)
    return Case(whole.take(slice(history)), whole.take(slice(history, None)), culprit[history:])


def curved_values(rng, rows, machine=0, signals=8, memory=60, noise=0.02, span=(-1, 1)):
    """Signals that are curved functions of a load within `span`. `machine` chooses the curves."""
    shape = np.random.default_rng(machine)
    pace, phase = shape.uniform(1.5, 5, signals), shape.uniform(0, 2 * np.pi, signals)
    load = np.interp(np.tanh(0.8 * wander(rng, rows, memory)), (-1, 1), span)
    return np.sin(pace * load + phase) + noise * rng.normal(size=(rows, signals))


def offset_within_range(rng, values, span, column, size):
    """Shift one sensor towards the middle of its range, so that no limit would notice."""
    middle = (values[:, column].min() + values[:, column].max()) / 2
    values[span, column] += size * np.sign(middle - values[span, column].mean())


def curved(seed, history=4000, run=6000, signals=6, size=0.3, **options):
    rng = np.random.default_rng(seed)
    values = curved_values(rng, history + run, seed, signals, **options)
    culprit, faults = _plan_faults(rng, len(values), history, 10, (100, 200), signals)
    for span, column in faults:
        offset_within_range(rng, values, span, column, size)
    return _case(values, culprit, history, SECOND)


def waterworks(seed, history=6000, run=3000, zones=6):
    """Hourly: tanks that pumps fill between two levels, against a daily demand."""
    rng = np.random.default_rng(seed)
    rows = history + run
    culprit, faults = _plan_faults(rng, rows, history, 9, (24, 70), 5 * zones)
    day = 1 + 0.4 * np.sin(np.arange(rows) * np.pi / 12)[:, None]
    demand = day * (1 + 0.1 * wander(rng, rows, 200) + 0.1 * wander(rng, rows, 3, zones))
    area, level, on = rng.uniform(2, 6, zones), np.full(zones, 3.0), np.zeros(zones, bool)
    values = np.empty((rows, zones, 5))
    for row in range(rows):
        zone, part = divmod(culprit[row], 5)
        hit = np.arange(zones) == zone
        on = (level < 2 - 1.2 * (hit & (part < 2))) | (on & (level < 4))  # a changed set point
        flow = on * (2.4 - 0.1 * level) * (1 - 0.1 * (hit & (part == 2)))  # a worn pump
        suction = 30 - 0.05 * flow.sum() ** 2 - flow**2
        values[row] = np.c_[level, on, flow, suction, 60 + level + 3 * (flow - demand[row])]
        level = level + (flow - demand[row]) / area
    values += rng.normal(size=values.shape) * [0.01, 0, 0, 0.1, 0.1]
    values[:, :, 2] *= 1 + 0.005 * rng.normal(size=(rows, zones))
    values = values.reshape(rows, -1)
    for span, column in faults:
        values[span, column] += 2.0 * (column % 5 > 2)  # a pressure gauge reads high
    return _case(values, culprit, history, HOUR)


def water_quality(seed, history=20000, run=20000):
    """By the minute: signals that drift for days, with spikes, and faults that last minutes."""
    rng = np.random.default_rng(seed)
    rows, signals = history + run, 9
    slow = wander(rng, rows, 4000, signals)
    day = np.sin(np.arange(rows)[:, None] * np.pi / 720 + rng.uniform(0, 6, signals))
    noise = rng.standard_t(4, (rows, signals)) * rng.uniform(0.01, 0.1, signals)
    values = slow + day * rng.uniform(0, 1, signals) + noise
    values[rng.integers(rows, size=12), rng.integers(signals, size=12)] += 8
    culprit, faults = _plan_faults(rng, rows, history, 20, (5, 40), signals)
    for span, column in faults:
        values[span, column] += rng.choice([-1, 1]) * rng.uniform(0.8, 3)
    return _case(values, culprit, history, MINUTE)


def building(seed, history=6048, run=8064):
    """One meter every five minutes: busy days, quiet nights and weekends."""
    rng = np.random.default_rng(seed)
    rows = history + run
    hours = np.arange(rows) / 12
    busy = np.clip(3 * np.sin((hours - 7) * np.pi / 12), 0, 1) * np.where(hours % 168 < 120, 1, 0.7)
    values = 20 + 60 * busy[:, None] + 2 * wander(rng, rows, 100) + rng.normal(size=(rows, 1))
    culprit, faults = _plan_faults(rng, rows, history, 10, (6, 60), 1)
    for span, column in faults:
        offset_within_range(rng, values, span, column, rng.uniform(20, 50))
    return _case(values, culprit, history, 5 * MINUTE)


def compressor(seed, history=15000, run=15000):
    """Each second: a compressor that loads and unloads, with sensors that read wrong."""
    rng = np.random.default_rng(seed)
    rows = history + run
    use = 0.012 * np.exp(0.3 * wander(rng, rows, 300)[:, 0])
    ambient = 2 * wander(rng, rows, 5000)[:, 0]
    values, pressure, heat, on = np.empty((rows, 6)), 9.0, 60.0, False
    for row in range(rows):
        on = pressure < 8 or (on and pressure < 10)
        pressure += 0.05 * on - use[row]
        heat += (55 + 30 * on + ambient[row] - heat) / 200
        values[row] = pressure, on * (pressure + 0.3), on * (3 + pressure / 3), heat, 0.1 + on, on
    values += rng.normal(size=values.shape) * [0.01, 0.02, 0.05, 0.1, 0.05, 0]
    culprit, faults = _plan_faults(rng, rows, history, 10, (60, 400), [1, 2, 4])
    for span, column in faults:
        values[span, column] += 0.25
    return _case(values, culprit, history, SECOND)


def process_line(seed, history=3000, run=6000, signals=24):
    """By the minute: many signals that follow a few slow causes, with steps, drifts and noise."""
    rng = np.random.default_rng(seed)
    rows = history + run
    causes = wander(rng, rows, 150, 4) @ rng.normal(size=(4, signals)) / 2
    values = causes + 0.1 * wander(rng, rows, 5, signals) + 0.1 * rng.normal(size=(rows, signals))
    culprit, faults = _plan_faults(rng, rows, history, 12, (30, 200), signals)
    for number, (span, column) in enumerate(faults):
        length = span.stop - span.start
        shapes = np.full(length, 0.7), np.linspace(0.2, 1.5, length), rng.normal(size=length)
        values[span, column] += shapes[number % 3]
    return _case(values, culprit, history, MINUTE)


PLANTS = {
    "curved machine": curved,
    "curved, faint faults": partial(curved, size=0.15),
    "waterworks": waterworks,
    "water quality": water_quality,
    "building meter": building,
    "compressor": compressor,
    "process line": process_line,
}


def regime(number, seed, history=2000, run=5000, signals=8, size=0.4):
    """One of many ways to run the same machine. Their curves cross, and their ranges overlap."""
    rng = np.random.default_rng([number, seed])
    load_rng = [np.random.default_rng([number, seed, 1]) for _ in range(2)]
    shared, own = (
        curved_values(same_load, history + run, machine, signals, noise=0)
        for same_load, machine in zip(load_rng, (0, 1 + number), strict=True)
    )
    values = shared + 0.4 * own + 0.02 * rng.normal(size=shared.shape)
    culprit, faults = _plan_faults(rng, len(values), history, 5, (100, 200), signals)
    for span, column in faults:
        offset_within_range(rng, values, span, column, size)
    return _case(values, culprit, history, SECOND)
