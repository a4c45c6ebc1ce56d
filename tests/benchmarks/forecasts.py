"""How often the stated time to a limit holds the true one, and how the range narrows.

At each row of an open incident, up to the first reading beyond the limit, it takes the range that
the incident's latest report states. `--data` is a folder with cmapss/train_FD001.txt.gz.
"""

import argparse
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from tests.support import plants
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.readings import Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.times import HOUR, to_micros
from wheeltap_proto.training import TrainOptions, Tuning
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.tuning import tune
from wheeltap_server.learn.training import train

STEP = 3  # rows that are fed at a time, after which the stated range is noted
BANDS = (1, 0.5, 0.25, 0.1, 0)  # of the way from the first range to the limit, still to go
# The four sensors that show wear best, each at about its mean 5 cycles before the first 50 fail.
ENGINE_LIMITS = "s4 < 1427", "s7 > 551.6", "s11 < 48.1", "s12 > 520"
QUIET, ROUGH = 1.5, 6  # degrees by which the load swings a bearing's heat
WEAR = {
    "straight": lambda age, rng: age,
    "accelerating": lambda age, rng: np.expm1(3 * age) / np.expm1(3),
    "square": lambda age, rng: age**2,
    "slowing": lambda age, rng: np.sqrt(age),
    "levelling off": lambda age, rng: np.expm1(-1.5 * age) / np.expm1(-1.5),
    "in jumps": lambda age, rng: np.cumsum(rng.gamma(40 * np.diff(age, prepend=0), 1 / 40)),
}


def stated(model, samples, limit):
    """The rows (time left, earliest, latest), all from that row's time. None if it stays short."""
    model = tune(model.for_agent(), Tuning(limit=(limit,)))
    name, test, value = limit.split()
    column = samples.values[:, samples.names.index(name)]
    is_past = column >= float(value) if test == "<" else column <= float(value)
    if not is_past.any():
        return None
    crossing, detector = is_past.argmax(), open_detector(model, AssetConfig(name="wear"))
    rows, latest = [], None
    for start in range(0, crossing - STEP + 1, STEP):
        reports = detector.feed(samples.take(slice(start, start + STEP))).incidents
        latest = next((each for each in reports[::-1] if each.kind == "process"), latest)
        if latest and (told := latest.forecast):
            ends = to_micros(told.earliest), to_micros(told.latest) if told.latest else np.inf
            rows.append(
                np.array([samples.times[crossing], *ends]) - samples.times[start + STEP - 1]
            )
    return np.reshape(rows, (-1, 3))


def engines(folder):
    table = np.loadtxt(folder / "cmapss/train_FD001.txt.gz")
    unit, cycle, names = table[:, 0], table[:, 1], ("a", "b", "c", *(f"s{n}" for n in range(1, 22)))
    everything = Samples(
        names, HOUR * (np.arange(len(table)) + 200 * unit).astype(int), table[:, 2:]
    )
    model = train([Dataset("young", everything.take((unit <= 50) & (cycle <= 60)))], TrainOptions())
    for number in range(51, 101):
        for limit in ENGINE_LIMITS:
            yield "C-MAPSS FD001", stated(model, everything.take(unit == number), limit)


def bearing(rows, rng, swing):
    """A bearing's heat and vibration, which follow a load."""
    load = np.tanh(plants.wander(rng, rows, 8)[:, 0])
    values = np.array([12, 30, 55, 2]) + np.outer(load, [1, 2, swing, 0.1])
    noisy = values + rng.normal(size=values.shape) * [0.05, 0.1, 0.3, 0.02]
    return plants.samples(noisy, names=("amps", "flow", "heat", "vibration"))


def simulated(runs, seed, swing):
    """The load swings the heat by up to `swing` degrees."""
    rng = np.random.default_rng(seed)
    model = train([Dataset("healthy", bearing(3000, rng, swing))], TrainOptions())
    for law, wear in WEAR.items():
        for _ in range(runs):
            life, rise = int(np.exp(rng.uniform(np.log(150), np.log(1500)))), rng.uniform(10, 40)
            samples = bearing(200 + 2 * life, rng, swing)
            samples.values[200:, 2] += rise * wear(np.arange(2 * life) / life, rng)
            yield (
                f"wear, {law}" if swing == QUIET else "wear under a rough load",
                stated(model, samples, f"heat < {55 + swing + rise:.1f}"),
            )


def show(name, runs):
    """Each run counts the same, however long it is."""
    told = [run for run in runs if len(run)]
    held = [(run[:, 1] <= run[:, 0]) & (run[:, 0] <= run[:, 2]) for run in told]
    closed = [np.isfinite(run[:, 2]) for run in told]
    both = [each[ends].mean() for each, ends in zip(held, closed, strict=True) if ends.any()]
    widths = []
    for far, near in pairwise(BANDS):
        parts = (
            run[(run[:, 0] > near * run[0, 0]) & (run[:, 0] <= far * run[0, 0])] / run[0, 0]
            for run in told
        )
        widths.append(np.median([np.median(p[:, 2] - p[:, 1].clip(0)) for p in parts if len(p)]))
    shares = (
        np.mean([each.mean() for each in held]),
        np.mean([each.mean() for each in closed]),
        np.mean(both),
    )
    late = np.mean([(run[:, 0] < run[:, 1]).mean() for run in told])
    cells = *(f"{share:.0%}" for share in (*shares, late)), " / ".join(f"{w:.2f}" for w in widths)
    print(f"| {name} | {len(told)} of {len(runs)} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--runs", type=int, default=20, help="of each law of wear")
    parser.add_argument("--seed", type=int, default=1)
    asked, found = parser.parse_args(), defaultdict(list)
    for name, run in (
        *(engines(asked.data) if asked.data else ()),
        *simulated(asked.runs, asked.seed, QUIET),
        *simulated(asked.runs // 4, asked.seed, ROUGH),
    ):
        found[name] += [] if run is None else [run]
    found["wear, all"] = [run for name in found if name.startswith("wear") for run in found[name]]
    print("| Data | Forecast | Held | Has an end | Held, of those | Sooner | Width as it nears |")
    for name, runs in found.items():
        show(name, runs)


if __name__ == "__main__":
    main()
