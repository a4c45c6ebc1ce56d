import numpy as np
import pytest
from msgspec.structs import replace

from tests.support.history import pump_model
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import MINUTE, to_iso


def times_of(dataset):
    return [to_iso(time) for time in dataset.readings.times]


def table(stamps, name="time"):
    return [f"{name};flow", *(f"{stamp};{index * 0.5}" for index, stamp in enumerate(stamps))]


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-01-31T14:05:00Z",
        "2026-01-31 14:05",
        "2026-01-31 14:05:00.0000000",
        "2026-01-31 14:05:00,000",
        "2026-01-31T15:05:00+01:00",
        "2026-01-31 08:35:00 -0530",
        "2026-01-31 14:05:00 UTC",
        "2026-01-31 15:05:00 CET",
        "2026.01.31 14:05:00",
        "31.01.2026 14:05",
        "31/01/2026 14:05:00",
        "31/01/26 14:05",
        "1/31/2026 2:05:00 PM",
        "1/31/2026, 2:05:00\u202fpm",
        "31-Jan-26 14:05:00",
        "Jan 31, 2026 2:05 PM",
        "Sat, 31 Jan 2026 14:05:00 GMT",
        "Sat Jan 31 14:05:00 UTC 2026",
        "20260131140500",
        "20260131T140500Z",
        "1769868300",
        "1769868300.0",
        "1769868300000",
        "1769868300000000000",
        "639054651000000000",  # .NET ticks
        "134143419000000000",  # a Windows FILETIME
    ],
)
def test_spellings_of_one_instant(read, stamp):
    assert times_of(read(*table([stamp]))) == ["2026-01-31T14:05:00Z"]


def test_a_spreadsheets_serial_numbers_and_midnights(read):
    expected = ["2026-01-31T00:00:00Z", "2026-01-31T00:15:00Z"]
    assert times_of(read(*table(["46053", "46053.0104166667"]))) == expected
    assert times_of(read(*table(["1/31/2026", "1/31/2026 12:15 AM"]))) == expected
    assert times_of(read(*table(["30.01.2026 24:00", "31.01.2026 00:15"]))) == expected


def test_elapsed_time_takes_its_unit_from_its_name(read):
    assert read(*table([0, 3, 6], "Time (min)")).readings.times.tolist() == [
        0,
        3 * MINUTE,
        6 * MINUTE,
    ]


def test_a_time_of_day_runs_on_past_midnight(read):
    assert np.diff(read(*table(["23:59:00", "00:00:00"])).readings.times).tolist() == [MINUTE]


def test_a_date_that_could_be_either_way_round_needs_an_option(read):
    lines = table(["01/02/2026 08:00", "01/02/2026 08:01"])
    with pytest.raises(WheeltapError, match="--date-order"):
        read(*lines)
    assert times_of(read(*lines, date_order="dmy"))[0] == "2026-02-01T08:00:00Z"
    assert times_of(read(*lines, time_format="%m/%d/%Y %H:%M"))[0] == "2026-01-02T08:00:00Z"


def test_other_rows_can_settle_the_order_of_day_and_month(read):
    assert times_of(read(*table(["01/02/2026", "13/02/2026"])))[0] == "2026-02-01T00:00:00Z"
    overnight = read(*table(["01/02/2026 23:58", "01/02/2026 23:59", "01/03/2026 00:00"]))
    assert times_of(overnight)[-1] == "2026-01-03T00:00:00Z"


AUTUMN = [f"2025-10-26 0{hour}:{minute}0" for hour in (1, 2, 2, 3) for minute in (0, 3)]


@pytest.mark.parametrize(
    "stamps", [AUTUMN, AUTUMN[::-1], sorted(AUTUMN)], ids=["up", "down", "sorted"]
)
def test_the_repeated_hour_needs_a_zone_and_then_runs_on(read, stamps):
    with pytest.raises(WheeltapError, match="--timezone"):
        read(*table(stamps))
    times = read(*table(stamps), timezone="Europe/Berlin").readings.times
    assert (to_iso(times[0]), np.diff(times).tolist()) == (
        "2025-10-25T23:00:00Z",
        [30 * MINUTE] * 7,
    )


def test_the_repeated_hour_in_a_long_table(read):
    rows = [f"{stamp},{tag},{index}.5" for tag in "ab" for index, stamp in enumerate(AUTUMN)]
    samples = read("time,tag,value", *rows, timezone="Europe/Berlin").readings
    assert samples.values.tolist() == [[index + 0.5] * 2 for index in range(8)]


def test_a_time_that_the_zone_skipped_shows_that_the_zone_is_wrong(read):
    with pytest.raises(WheeltapError, match="does not exist in Europe/Berlin"):
        read(*table(["2026-03-29 02:30"]), timezone="Europe/Berlin")


def test_a_few_unreadable_times_are_noted_and_many_are_an_error(read):
    stamps = [f"2026-01-02 08:00:{second:02}" for second in range(30)]
    dataset = read(*table([*stamps, "end of export"]))
    assert (len(dataset.readings), "'end of export'" in dataset.notes[0]) == (30, True)
    with pytest.raises(WheeltapError, match="--time-format"):
        read(*table([f"week 1, day {day}" for day in range(30)]))


def test_signals_without_times_come_at_the_models_period(read):
    manifest = pump_model().manifest
    spec = manifest.spec | {"grid": manifest.spec["grid"] | {"period": MINUTE}}
    samples = read("flow", "1.5", "2.5", manifest=replace(manifest, spec=spec)).readings
    assert samples.times.tolist() == [0, MINUTE]
