"""The failure log: reading it, and judging a model by it."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import wheeltap
from tests.support.signal_models import HEAD, NAMES, one_regime, pump, shifted
from wheeltap_edge.readings import join
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, SECOND, to_datetime, to_iso, to_micros
from wheeltap_server.api.backtests import Event
from wheeltap_server.backtest import backtest
from wheeltap_server.events import Trial
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.failure_log import read_events
from wheeltap_server.tables.options import TableOptions

START = pump(1).times[0]


def event(first, last, asset=""):
    return Event(*(to_datetime(START + row * SECOND) for row in (first, last)), asset=asset)


def faulty(*starts, rows=1000):
    samples = pump(rows)
    for start in starts:
        shifted(samples, HEAD, slice(start, start + 50), 1)
    return samples


def judged(dataset, events, lead=None):
    return Trial(one_regime(), ["1/week"], lead).judge(dataset, events, backtest)


def test_the_figures_on_a_case_worked_by_hand():
    """Incidents open at rows 101, 401 and 701."""
    dataset = Dataset("pump", faulty(100, 400, 700))
    found = judged(dataset, [event(380, 500), event(131, 200), event(900, 910), event(5000, 5001)])
    [result] = found.results
    assert (result.leads, found.outside, result.false_incidents) == ((30, -21, None), 1, 1)
    healthy = 999 - (70 + 121 + 11) - 3 * 12
    assert found.healthy.total_seconds() == healthy
    assert result.false_a_week == pytest.approx(7 * DAY / SECOND / healthy)
    last = backtest(one_regime(), dataset).incidents[-1]
    assert result.in_alarm == pytest.approx((18 + (last.end - last.start).seconds) / healthy)
    assert result.as_text()["median lead time"] == "4.5s early"


def test_a_warning_that_has_ended_counts_only_within_the_lead():
    dataset, events = Dataset("pump", faulty(100)), [event(400, 400)]
    assert judged(dataset, events).results[0].leads == (None,)
    [result] = judged(dataset, events, "5m").results
    assert (result.leads, result.false_incidents) == ((299,), 0)


def test_an_alarm_that_never_ends_earns_no_lead_from_before_the_last_event():
    dataset = Dataset("pump", shifted(pump(1000), HEAD, slice(100, None), 1))
    [result] = judged(dataset, [event(200, 300), event(800, 810)]).results
    assert result.leads == (99, 500)
    assert result.in_alarm > 0.8


def test_each_machines_events_are_its_own():
    machines = np.repeat(np.array(["a", "b"], object), 300)
    dataset = Dataset("both", join([faulty(100, rows=300), pump(300)]), machines=machines)
    found = judged(dataset, [event(120, 130, "a"), event(120, 130, "b")])
    assert found.results[0].leads == (19, None)
    with pytest.raises(WheeltapError, match="in a column asset"):
        judged(dataset, [event(120, 130)])
    with pytest.raises(WheeltapError, match="the data of one machine"):
        judged(replace(dataset, readings=pump(300), machines=None), found.events)


def test_a_log_from_another_time_is_refused():
    with pytest.raises(WheeltapError, match="no event lies in the data"):
        judged(Dataset("pump", pump(100)), [event(-900, -800)])


def test_the_notebook_takes_a_frame_of_events_and_writes_the_report(tmp_path):
    samples = faulty(100, rows=300)
    frame = pl.DataFrame(samples.values, NAMES).with_columns(time=samples.times.view("M8[us]"))
    model = wheeltap.tune(one_regime(), limit="head < 9", unit={HEAD: "m"})
    log = pl.DataFrame({"start": [to_datetime(samples.times[120])]})
    found = wheeltap.score(model, frame, events=log, report=tmp_path / "pump.html").backtest
    assert [(r.budget, r.leads) for r in found.results] == [
        (budget, (19,)) for budget in ("1/month", "1/week", "1/day", "4/day")
    ]
    assert "&lt; 9 m" in (tmp_path / "pump.html").read_text()


def read(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text)
    return read_events(tmp_path / "log.csv", TableOptions(**options))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("start,end,name\n2026-03-01 08:00,2026-03-13 09:30,leak\n", {}),
        ("Failure log\n\nFault;From;To\nleak;01/03/2026 08:00;13/03/2026 09:30\n", {}),
        (
            "Start date,Start time,End date,End time,Description\n1.3.26,8:00,13.3.26,9:30,leak",
            {},
        ),
        ("start,end,name\n2026-03-01 09:00,2026-03-13 10:30,leak", {"timezone": "Europe/Berlin"}),
        ("start,end,name\n2026-03-01T08:00Z,2026-03-13T09:30Z,leak", {"time_format": "%d %m %Y"}),
    ],
)
def test_a_log_as_people_keep_it(tmp_path, text, options):
    start, end = datetime(2026, 3, 1, 8, tzinfo=UTC), datetime(2026, 3, 13, 9, 30, tzinfo=UTC)
    assert read(tmp_path, text, **options) == [Event(start, end, "leak")]


def test_a_log_of_days_counts_them_whole(tmp_path):
    events = read(tmp_path, "start,end\n2026-03-01,2026-03-02\n2026-04-01,\n")
    assert [to_iso(to_micros(each.end))[:16] for each in events] == [
        "2026-03-02T23:59",
        "2026-04-01T23:59",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end\n01/02/2026 08:00,01/02/2026 09:00\n01/03/2026 08:00,\n", "--date-order"),
        ("start,end\n2026-03-01 08:00,2026-03-01 09:00\n2026-03-02 08:00,soon\n", "'soon' is not"),
        ("start,end\n2026-03-02 08:00,2026-03-01 09:00\n", "ends before it starts"),
        ("when,what\n2026-03-02 08:00,leak\n", "one column named start"),
        ("start,end,name\n", "it lists no event"),
    ],
)
def test_a_log_that_is_unclear_is_refused(tmp_path, text, cause):
    with pytest.raises(WheeltapError, match=cause):
        read(tmp_path, text)
