"""Writes the tutorial's exports of a simulated wind turbine, and its failure log."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

DAY = 144  # rows, at one in ten minutes
HEADER = "Date/Time,Power,Wind Speed (m/s),Theoretical Power,Wind Direction (°),Gearbox Oil\n"
START, ROWS = datetime.fromisoformat("2026-01-01"), 120 * DAY
rng = np.random.default_rng(3)


def time_of(row: int) -> datetime:
    return START + timedelta(minutes=10 * row)


def rows(start: str, hours: float) -> slice:
    first = (datetime.fromisoformat(start) - START) // timedelta(minutes=10)
    return slice(first, first + round(6 * hours))


def lagging(values: np.ndarray, lag: int) -> np.ndarray:
    weights = np.exp(-np.arange(6 * lag) / lag)
    return np.convolve(values, weights / weights.sum())[: len(values)]


def weather(lag: int) -> np.ndarray:
    values = lagging(rng.normal(size=ROWS + 6 * lag), lag)[6 * lag :]
    return values / values.std()


def export(name: str, days: slice) -> None:
    table = np.column_stack([power, wind, theoretical, direction, oil])
    line = "{:%d %m %Y %H:%M},{:.1f},{:.2f},{:.1f},{:.0f},{:.1f}\n".format
    lines = (line(time_of(row), *table[row]) for row in range(days.start * DAY, days.stop * DAY))
    Path(name).write_text(HEADER + "".join(lines), "cp1252")


stops = [
    (rows("2026-01-09T04:00", 9), ""),
    (rows("2026-01-24T13:00", 5), ""),
    (rows("2026-03-04T02:30", 7), "Pitch fault"),
    (rows("2026-03-11T15:00", 3), "Grid loss"),
    (rows("2026-03-19T21:10", 12), "Pitch fault"),
]
wind = 4.5 * np.hypot(weather(40) + 1, weather(40))
for stop, _ in stops:  # a stop in calm weather would be no loss, and would not show
    gusty = np.zeros(ROWS)
    gusty[stop.start - 30 : stop.stop] = 1
    wind += lagging(gusty, 10) * np.clip(9 - wind, 0, None)
theoretical = 3600 * np.clip((wind**3 - 3**3) / (12.5**3 - 3**3), 0, 1)
direction = (20 + 70 * weather(60)) % 360
power = theoretical * rng.normal(0.94, 0.02, ROWS) + rng.normal(0, 8, ROWS)
capped = rows("2026-02-10", 72)  # by the grid's operator
power[capped] = power[capped].clip(max=1000)
for stop, _ in stops:
    power[stop] = 0
oil = 48 + lagging(power, 2) / 300 + rng.normal(0, 0.5, ROWS)
wear = rows("2026-03-24", 8 * 24)
oil[wear] += 18 * np.linspace(0, 1, 8 * DAY) ** 1.5
oil[wear.stop :] += 9  # with a new gearbox, which runs warmer

export("winter.csv", slice(0, 59))
export("march.csv", slice(59, 90))
export("april.csv", slice(90, 120))
Path("failures.csv").write_text(
    "start,end,name\n"
    + "".join(f"{time_of(s.start)},{time_of(s.stop)},{name}\n" for s, name in stops if name)
    + "2026-04-01 00:00:00,,Gearbox replaced\n"
)
