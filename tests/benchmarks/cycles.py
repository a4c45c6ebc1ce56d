"""Models of cycles, on a real hydraulic rig and a simulated press.

DATA/hydraulic is UCI's Condition Monitoring of Hydraulic Systems. Its cooler runs at three
efficiencies in turn. Each stretch begins with about 200 cycles of a sound pump, and then has four
leaks. Between the leaks a valve wears, and from the second on an accumulator is weak.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from tests.benchmarks.signals.sets import numbers
from tests.support.press import sensed
from wheeltap_edge.readings import Samples
from wheeltap_proto.times import SECOND, to_datetime, to_micros
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.screening import runs
from wheeltap_server.learn.training import train

SENSORS = "TS1", "TS2", "TS3", "TS4", "VS1", "CE", "CP", "SE"
STRETCHES = {"100%": (1464, 1664, 2205), "20%": (732, 932, 1464), "3%": (0, 200, 732)}


def rig(data, stretches, skips, seed):
    cycles = np.dstack([numbers(data / "hydraulic" / f"{name}.txt") for name in SENSORS])
    _, valve, leak, accumulator, _ = numbers(data / "hydraulic/profile.txt").T
    leaking, is_sound = leak > 0, (leak == 0) & (valve == 100) & (accumulator == 130)

    def part(first, stop):
        times = np.arange(60 * first, 60 * stop) * SECOND
        return Dataset("rig", Samples(SENSORS, times, np.vstack(cycles[first:stop])))

    print("| Cooler | History | Incidents in each leak | Flagged | Elsewhere | Sound | No leak |")
    for name in stretches:
        first, middle, stop = STRETCHES[name]
        for skip in skips:
            model = train([part(first + skip, middle)], TrainOptions(cycle="60s", seed=seed))
            result, leaks = backtest(model, part(middle, stop)), leaking[middle:stop]
            flagged = result.scores.anomaly[30::60]
            ends = [(i.start, i.end or to_datetime(60 * stop * SECOND)) for i in result.incidents]
            spans = [[to_micros(t) // (60 * SECOND) - middle for t in both] for both in ends]
            hits = np.array(
                [[a < end and start < b for start, end in runs(leaks)] for a, b in spans]
            ).reshape(-1, len(runs(leaks)))
            merged, sound = " (merged)" * bool((hits.sum(1) > 1).any()), is_sound[middle:stop]
            print(
                f"| {name} | {middle - first - skip} | {hits.sum(0)}{merged} | "
                f"{flagged[leaks].mean():.1%} | {(~hits.any(1)).sum()} | "
                f"{flagged[sound].sum()} of {sound.sum()} | {flagged[~leaks].mean():.1%} |",
                flush=True,
            )


def press(cycles, seed):
    """A dent is 10% of the force, for 5% of the cycle."""
    model = train([Dataset("press", sensed(300, seed))], TrainOptions(cycle="cycle", seed=seed))
    healthy = backtest(model, Dataset("press", sensed(cycles, seed + 100))).incidents
    placed, places = 0, np.arange(0.05, 0.95, 0.05)
    for count, at in enumerate(places):
        samples = sensed(20, seed + 200 + count, dents=[10], at=at)
        found = backtest(model, Dataset("press", samples)).incidents
        start = samples.times[samples.values[:, 0] == 11][0]
        spans = [i.overlay.span for i in found if to_micros(i.start) == start and i.overlay.span]
        placed += len(found) == len(spans) == 1 and spans[0][0] < 100 * at + 2.5 < spans[0][1]
    print(
        f"Press: {len(healthy)} false incidents in {cycles:,} cycles ({cycles / 8640:.1f} days); "
        f"{placed} of {len(places)} dents caught and placed"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="without it, only the press runs")
    parser.add_argument("--coolers", nargs="+", choices=STRETCHES, default=list(STRETCHES))
    parser.add_argument("--skips", nargs="+", type=int, default=[0, 50, 100], help="of the history")
    parser.add_argument("--cycles", type=int, default=60_480, help="of the press; a week of them")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.data:
        rig(options.data, options.coolers, options.skips, options.seed)
    if options.cycles:
        press(options.cycles, options.seed)


if __name__ == "__main__":
    main()
