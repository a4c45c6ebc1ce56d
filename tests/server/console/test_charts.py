import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_edge.readings import ABSENT, BAD
from wheeltap_proto.times import SECOND
from wheeltap_server.api.views import Series
from wheeltap_server.charts.drawing import TimeAxis, evenly, series_plot
from wheeltap_server.charts.thinning import Buckets


def test_thinning_keeps_a_lone_spike_and_breaks_at_a_gap():
    times = np.r_[0:50_000, 70_000:100_000] * SECOND
    values = np.zeros(len(times))
    values[[123, 124, 125, 60_000]] = 9, BAD, ABSENT, -7
    buckets = Buckets(times, 0, 100_000 * SECOND)
    series = buckets.series("flow", values, np.ones(len(times)))
    assert len(buckets.times) == len(series.high) <= 600
    assert set(series.high) == {0, 9, None}
    assert set(series.low) == {0, -7, None}
    assert set(series.expected) == {1, None}
    assert series_plot(evenly(len(series.high)), series).line.count("M") == 2


@given(st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_any_values_stay_inside_their_plot(values):
    plot = series_plot(evenly(len(values)), Series(name="x", low=values, high=values))
    heights = [float(y) for y in re.findall(r" ([^hLM]+)", plot.line)]
    assert len(heights) == len(values) - values.count(None)
    assert all(0 <= y <= 100 for y in (*heights, *(tick.place for tick in plot.ticks)))


def test_ticks_fall_on_round_local_times():
    start = datetime(2026, 1, 2, 16, 10, tzinfo=UTC)
    ticks = TimeAxis(start, start + timedelta(hours=4)).ticks(ZoneInfo("Asia/Kolkata"))
    assert [tick.label for tick in ticks] == ["22:00", "23:00", "3 Jan", "01:00"]
    assert [round(tick.place) for tick in ticks] == [8, 33, 58, 83]


def test_a_rate_counts_rows_a_second():
    times = np.arange(120_000) * SECOND // 100
    rate = Buckets(times, 0, 1200 * SECOND - 1).rate("flagged", np.arange(len(times)) % 4 == 0)
    assert set(rate.high) == {25}
