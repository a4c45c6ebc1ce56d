"""Writes the README's two exports of a simulated pump into the current folder."""

from pathlib import Path

import numpy as np

DAY = 1440  # rows, at one a minute
rng = np.random.default_rng(7)


def export(name: str, start: str, rows: int, speed: int, leak: slice = slice(0)) -> None:
    time = np.datetime64(start, "s") + np.arange(rows) * 60
    demand = 1 + 0.1 * np.sin(np.arange(rows) / 17) + rng.normal(0, 0.01, rows)
    flow = speed / 45 * demand + rng.normal(0, 0.1, rows)
    amps = speed / 120 * demand + rng.normal(0, 0.05, rows)
    vibration = speed / 700 * demand + rng.normal(0, 0.01, rows)
    pressure = speed / 250 - 1.5 * demand + rng.normal(0, 0.01, rows)
    pressure[leak] -= 0.15
    lines = map("{},{:.2f},{:.2f},{:.3f},{:.3f}\n".format, time, flow, amps, vibration, pressure)
    Path(name).write_text("time,flow,amps,vibration,pressure\n" + "".join(lines))


export("healthy.csv", "2026-01-01", 10 * DAY, speed=1450)
export("today.csv", "2026-01-11", DAY, speed=1450, leak=slice(580, 620))
