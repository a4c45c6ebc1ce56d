"""A made-up centrifugal pump, sampled once a second."""

import csv
import random
from pathlib import Path
from typing import Any, NamedTuple

from wheeltap_proto.times import SECOND, to_iso


class Mode(NamedTuple):
    speed: float  # of the rated speed
    valve: float  # of fully open


USUAL = Mode(speed=0.8, valve=0.7)
HIGH_FLOW = Mode(speed=0.97, valve=0.95)
LOW_FLOW = Mode(speed=0.62, valve=0.5)


class Pump:
    """Change `mode` and `offsets` between samples."""

    def __init__(self, start: int, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self._demand = 0.0
        self.time = start
        self.mode = USUAL
        self.offsets: dict[str, float] = {}

    def sample(self) -> dict[str, Any]:
        noise = self._random.gauss
        self._demand = 0.9 * self._demand + noise(0, 0.006)
        speed, valve = self.mode.speed + self._demand, self.mode.valve
        # The affinity laws: flow goes with speed, head with its square, power with its cube.
        signals = {
            "speed": 2950 * speed + noise(0, 4),
            "flow": 56 * speed * valve + noise(0, 0.12),
            "pressure": 8.4 * speed**2 * (1.25 - 0.5 * valve) + noise(0, 0.03),
            "amps": 3 + 22 * speed**3 * (0.5 + 0.5 * valve) + noise(0, 0.08),
            "vibration": 0.6 + 2.2 * speed**2 + noise(0, 0.06),
            "temperature": 31 + 24 * speed + noise(0, 0.2),
        }
        self.time += SECOND
        return {"time": to_iso(self.time)} | {
            name: round(value + self.offsets.get(name, 0), 3) for name, value in signals.items()
        }

    def samples(self, count: int) -> list[dict[str, Any]]:
        return [self.sample() for _ in range(count)]


def write_csv(path: Path, samples: list[dict[str, Any]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(samples[0]))
        writer.writeheader()
        writer.writerows(samples)
    return path
