"""Faults that come again on a simulated plant, each time with another size, length and load."""

from typing import NamedTuple

import numpy as np

from tests.support import plants

LEAD_IN = 100
HEALTHY = {
    "curved machine": lambda seed, rows: plants.curved(seed, rows, 3000, signals=8).history,
    "process line": lambda seed, rows: plants.process_line(seed, rows, 3000).history,
    "water quality": lambda seed, rows: plants.water_quality(seed, rows, 1000).history,
}
USUAL_SIZE = {"curved machine": 0.5, "process line": 1.5, "water quality": 2.5}


class Fault(NamedTuple):
    shape: str
    weights: dict[int, float]  # by the signal's column

    def put_in(self, rng, samples, size):
        """From the end of the lead-in on."""
        rows = np.arange(len(samples) - LEAD_IN)
        course = {
            "step": np.ones(len(rows)),
            "ramp": 0.3 + 1.5 * rows / len(rows),
            "noise": rng.normal(size=len(rows)),
            "swing": 1.5 * np.sin(rows / rng.uniform(5, 8)),
        }[self.shape]
        values = samples.values.copy()
        for column, weight in self.weights.items():
            values[LEAD_IN:, column] += size * weight * rng.uniform(0.8, 1.25) * course
        return type(samples)(samples.names, samples.times, values)


# Several share a signal, and differ only in its direction, its shape or a second signal.
FAULTS = {
    "s0 high": Fault("step", {0: 1}),
    "s0 low": Fault("step", {0: -1}),
    "s1 creeps up": Fault("ramp", {1: 1}),
    "s1 is noisy": Fault("noise", {1: 1}),
    "s2 swings": Fault("swing", {2: 1}),
    "s3 low": Fault("step", {3: -1}),
    "s3 low, s4 high": Fault("step", {3: -1, 4: 1}),
    "s4 to s6 creep": Fault("ramp", {4: 1, 5: -1, 6: 0.7}),
    "s5 and s6 swing": Fault("swing", {5: 1, 6: -1}),
    "s7 is noisy": Fault("noise", {7: 1}),
    "s7 high": Fault("step", {7: 1}),
    "s2 high, s6 high": Fault("step", {2: 1, 6: 1}),
}


def occurrences(plant, seed, repeats=3, history=4000):
    """A healthy history, an example of each fault, and each fault `repeats` more times."""
    rng, longest = np.random.default_rng(seed), LEAD_IN + 200
    whole = HEALTHY[plant](seed, history + longest * len(FAULTS) * (1 + repeats))
    runs = []
    for number, name in enumerate([*FAULTS] * (1 + repeats)):
        start, rows = history + number * longest, LEAD_IN + rng.integers(60, 200)
        size = USUAL_SIZE[plant] * 2 ** rng.uniform(-0.7, 1)
        runs.append((name, FAULTS[name].put_in(rng, whole.take(slice(start, start + rows)), size)))
    return whole.take(slice(history)), dict(runs[: len(FAULTS)]), runs[len(FAULTS) :]
