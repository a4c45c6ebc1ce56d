"""Columns that are no signal: labels, machines' ids and elapsed time."""

import math

import pytest


def table(name, cell, rows=30):
    lines = (f"2026-01-22 08:00:{row:02},{31 + row % 4 / 10},{cell(row)}" for row in range(rows))
    return [f"time,flow,{name}", *lines]


@pytest.mark.parametrize(
    "name",
    ["Fault Detection Ground Truth", "faultNumber", "Machine failure", "is_anomaly", "y_true",
     "Normal/Attack", "anomaly_flag", "Label (0=normal)", "FAULT_STATUS", "RUL"],
)  # fmt: skip
def test_a_label_by_any_usual_name_is_left_out_with_a_note(read, name):
    dataset = read(*table(name, lambda row: row // 20))
    assert dataset.readings.names == ("flow",)
    assert f"labels, {name!r}" in dataset.notes[0]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("angle of attack", lambda row: row % 5 + 0.5),
        ("default mode", lambda row: row // 20),
        ("pump", lambda row: row // 20),
        ("cycle time", lambda row: 4 + row % 3),
        ("running time", lambda row: row / 10),
        ("energy", lambda row: row / 10),
    ],
)
def test_a_signal_that_only_sounds_like_one_of_them_stays(read, name, cell):
    assert read(*table(name, cell)).readings.names == ("flow", name)


@pytest.mark.parametrize("name", ["Relative Time", "elapsed_s", "uptime", "Time since start [ms]"])
@pytest.mark.parametrize("kind", ["signals", "records"])
def test_elapsed_time_is_left_out_although_it_has_ties(read, name, kind):
    dataset = read(*table(name, lambda row: (row - row % 7 // 6) * 1.5), kind=kind)
    assert dataset.readings.names == ("flow",)
    assert f"elapsed time, {name!r}" in dataset.notes[0]


def test_elapsed_time_is_the_time_where_there_is_no_other(read):
    samples = read("flow,Elapsed (ms)", "1.5,200000000", "1.6,200000500").readings
    assert (samples.names, samples.times[1] - samples.times[0]) == (("flow",), 500_000)


def test_an_uptime_that_is_large_is_no_date(read):
    lines = (
        "timestamp,time,flow",
        "123456789,2026-01-22 08:00,1.5",
        "123516789,2026-01-22 08:01,1.6",
    )
    assert read(*lines).readings.times[0] == 1769068800_000_000


@pytest.mark.parametrize("name", ["unit", "Turbine_ID", "nr of rig"])
@pytest.mark.parametrize("order", [sorted, list])
def test_machines_with_numbers_for_ids_are_each_read(read, name, order):
    cells = order((machine, second) for second in range(20) for machine in range(1, 51))
    rows = (f"2026-01-22 08:00:{second:02},{m},{m}.5,{second % 2}" for m, second in cells)
    dataset = read(f"time,{name},temp,valve", *rows, "End of report")
    samples = dataset.readings
    assert samples.values.shape == (20, 100)
    assert set(samples.values[:, samples.names.index("37/temp")]) == {37.5}
    assert not any("repeat" in note for note in dataset.notes)


def test_machines_are_told_apart_by_two_columns_or_with_few_rows_or_times_of_their_own(read):
    def names(header, rows):
        return read(f"time,{header},temp,amps", *(f"2026-01-22 08:{r},1.5,2.5" for r in rows))

    pairs = [f"{m:02},{a},{b}" for m in range(9) for a in (1, 2) for b in (1, 2)]
    assert "2/1/temp" in names("hall,rig", pairs).readings.names
    unequal = [*(f"{m:02},1" for m in range(50)), *(f"{m:02},2" for m in range(5))]
    assert "2/temp" in names("rig", unequal).readings.names
    staggered = [f"{m:02},T{m % 3}" for m in range(30)]
    assert "T2/temp" in names("turbine", staggered).readings.names


def test_the_seconds_beside_a_time_are_no_machines(read):
    rows = (f"2026-01-22 08:0{n // 6},{n % 6 * 10},{n}.5" for n in range(30))
    assert "temp" in read("time,second,temp", *rows).readings.names


def test_a_cycle_on_each_row_is_not_read_as_records_without_a_word(read):
    def notes(value):
        return read(
            *(" ".join(str(value(at) + n / 10) for at in range(40)) for n in range(9))
        ).notes

    note = notes(lambda at: math.sin(at / 6))[-1]
    assert "one cycle of a single signal, 40 samples" in note
    assert "--cycle row" in note
    assert "cycle" not in notes(lambda at: at * 37 % 11)[-1]
