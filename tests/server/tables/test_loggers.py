"""Exports of data loggers, historians and dashboards that were once misread without a word."""

import io
import json
import wave

import numpy as np
import polars as pl
import pytest

from wheeltap_edge.readings import BAD
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import HOUR, MINUTE, SECOND

START = 1_769_068_800 * SECOND  # 2026-01-22 08:00
QUARTER = SECOND // 4


@pytest.mark.parametrize(
    ("header", "time", "step"),
    [
        ("Date,Time,ms", lambda n: f"2026/01/22,08:00:0{n // 4},{n % 4 * 250}", QUARTER),
        (
            "timeInSeconds,offsetInNanos",
            lambda n: f"176906880{n // 4},{n % 4 * 25}0000000",
            QUARTER,
        ),
        ("time,second", lambda n: f"2026-01-22 08:0{n // 4},{n % 4 * 15}", 15 * SECOND),
        ("Date,Time", lambda n: f"20260122,80{n}00", MINUTE),
        ("Date,Time", lambda n: f"2026-01-22,80{n}", MINUTE),
        ("Date,Heure", lambda n: f"22/01/2026,08h0{n}", MINUTE),
        ("MTU (UTC)", lambda n: f"22.01.2026 08:0{n} - 22.01.2026 08:0{n + 1}", MINUTE),
    ],
)
def test_no_part_of_a_time_is_lost_or_taken_for_a_signal(read, header, time, step):
    samples = read(f"{header},flow", *(f"{time(n)},3{n}.5" for n in range(8))).readings
    assert samples.names == ("flow",)
    assert samples.times.tolist() == [START + n * step for n in range(8)]


def test_a_latency_in_ms_stays_a_signal_although_times_repeat(read):
    rows = (f"2026-01-22 08:0{n // 4},{'abcd'[n % 4]},{n * 7 % 11}" for n in range(24))
    assert read("time,device,ms", *rows).readings.names == ("a/ms", "b/ms", "c/ms", "d/ms")


def test_elapsed_hours_run_on_past_a_day(read):
    samples = read("Elapsed Time,flow", *(f"{n}:00:00,3{n}.5" for n in range(120))).readings
    assert samples.times.tolist() == [n * HOUR for n in range(120)]


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("Tag,Value,Questionable", "flow,31.8,FALSE", "flow,0,TRUE"),
        ("Tagname,Value,Status", "flow,31.8,", "flow,0,E"),
        ("Tagname,Value,Status", "flow,31.8,OK", "flow,0,Timeout"),
        ("flow,Sts_00", "31.8,", "0,S"),
        ("Status,Value (bar)", "{ok},31.8", "{down},0"),
        ("flow", "+ 31.8", "BURNOUT"),
        ("flow", "31.8", "9.9E+37"),
        ("flow", "31.8", "-3.402823e38"),
    ],
)
def test_a_value_that_the_logger_marks_as_bad_is_no_reading(read, header, good, bad):
    rows = (f"2026-01-22 08:0{n},{bad if n == 3 else good}" for n in range(9))
    values = read(f"time,{header}", *rows).readings.values
    assert values.tolist() == [[BAD if n == 3 else 31.8] for n in range(9)]


def test_a_status_word_in_hexadecimal_is_a_number_and_names_no_tags(read):
    rows = (f"2026-01-22 08:0{n},0x00{n % 2}F,3{n}.5" for n in range(8))
    assert read("time,word,flow", *rows).readings.values[:2].tolist() == [[15, 30.5], [31, 31.5]]


def test_columns_that_spaces_part_may_hold_times(read):
    rows = (f"2026-01-22 08:0{n}:00   3{n}.5" for n in range(3))
    samples = read("Date       Time       flow", *rows).readings
    assert (samples.times[0], samples.values.tolist()) == (START, [[30.5], [31.5], [32.5]])


def test_statistics_under_a_table_are_no_rows(read):
    dataset = read("run,flow", "a,1", "b,3", "Min,1", "Max,3", "Average,2", "Std. dev.,1")
    assert dataset.readings.numbers["flow"].tolist() == [1, 3]
    assert "Left out 4 rows of totals or the like." in dataset.notes


def test_a_unit_that_changes_its_scale_is_refused(read):
    rows = (f"2026-01-22 08:0{n},{'980 W' if n else '1.02 kW'}" for n in range(8))
    with pytest.raises(WheeltapError, match="'power' has both W and kW"):
        read("time,power", *rows)


def test_a_table_on_its_side_is_refused(read):
    times = ",".join(f"2026-01-22 08:{n:02}" for n in range(12))
    with pytest.raises(WheeltapError, match="transpose it"):
        read(f"tag,{times}", "flow" + ",31.8" * 12, "amps" + ",12.4" * 12)


@pytest.mark.parametrize(
    ("width", "frames"), [(1, b"\x80\xc0\x40"), (2, b"\0\0\0\x40\0\xc0")], ids=["8 bits", "16 bits"]
)
def test_a_recording_is_the_same_at_any_width_and_with_the_size_that_a_pipe_gets(
    read, width, frames
):
    with wave.open(content := io.BytesIO(), "wb") as recording:
        recording.setparams((1, width, 8000, 0, "NONE", ""))
        recording.writeframes(frames)
    piped = content.getvalue()[:40] + b"\0\0\0\x80" + frames
    for form in (content.getvalue(), piped):
        assert read(form).readings.values[:, 0].tolist() == [0, 0.5, -0.5]


def test_in_parquet_unmarked_text_is_read_and_lists_are_left_out_aloud(read):
    times = np.array([START, START], "datetime64[us]")
    columns = {"time": times, "tag": [b"flow", b"amps"], "value": [31.8, 12.4], "raw": [[1], [2]]}
    pl.DataFrame(columns).write_parquet(content := io.BytesIO())
    dataset = read(content.getvalue())
    assert dataset.readings.names == ("flow", "amps")
    assert "'raw'" in dataset.notes[0]


@pytest.mark.parametrize(("kind", "is_told"), [("Flow", True), (" flow ", True), ("http2", False)])
def test_a_damaged_event_type_is_not_passed_over_as_another_event(read, kind, is_told):
    flow = {"src_ip": "192.0.2.5", "flow": {"start": "2026-01-22T08:00:00Z"}}
    dataset = read(*(json.dumps(flow | {"event_type": each}) for each in ("flow", kind)))
    assert (len(dataset.readings), len(dataset.notes)) == (1, is_told)
