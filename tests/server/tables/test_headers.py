"""Preambles and stacked headers, made up in the layouts of loggers and test rigs."""

import pytest

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import to_iso

ROWS = [f"2026-01-22 08:0{minute},31.{minute},12.{minute}" for minute in range(6)]
UNITS = {"flow": "l/s", "amps": "A"}
HEADERS = {
    "units below": ["time,flow,amps", ",l/s,A"],
    "units above": [",[l/s],[A]", "time,flow,amps"],
    "the time named among the units": [",flow,amps", "Timestamp,l/s,A"],
    "descriptions, then units": [",flow,amps", ",Feed flow,Motor current", ",(l/s),(A)"],
    "each row named": ["Device,P7,P8", "Channel,flow,amps", "Range,50,20", "Unit,l/s,A", "Time,,"],
    "an inverter's": [
        *("sep=,", "Version CSV1|Tool SE", "", ",SN: 2130002605,SN: 2130002605"),
        *(",SB 3000TL-21,SB 3000TL-21", ",2130002605,2130002605", ",flow,amps", ",Analog,Counter"),
        "yyyy-MM-dd HH:mm,l/s,A",
    ],
    "two devices'": [",Pump A,Pump B", ",A1234,B5678", ",flow,amps", ",Analog,Analog", ",l/s,A"],
    "serial numbers": [",SN 1001,SN 1002", ",flow,amps", ",l/s,A"],
    "a long preamble": [*(f"Setting {n},{n}" for n in range(40)), "", "time,flow,amps", ",l/s,A"],
    "tags above a row of values": ["Tag,flow,amps", "Units,l/s,A", "Timestamp,Value,Value"],
    "a list of events": [
        *("Event,Time,Comment", "started,2026-01-22 07:00,", "stopped,2026-01-22 09:00,", ""),
        *("Time (UTC),flow,amps", ",l/s,A"),
    ],
    "details with dates": ["Start,2026-01-22 08:00,2026-01-22 08:00", ",flow,amps", ",l/s,A"],
}


@pytest.mark.parametrize("layout", HEADERS)
def test_the_row_of_channel_names_wins_and_units_are_kept(read, layout):
    samples = read(*HEADERS[layout], *ROWS).readings
    assert (samples.names, samples.units) == (("flow", "amps"), UNITS)
    assert samples.values[:, 0].tolist() == [float(f"31.{minute}") for minute in range(6)]


@pytest.mark.parametrize("rows", [4, 400])
@pytest.mark.parametrize("is_timed", [False, True])
def test_a_labview_header_is_no_data(read, rows, is_timed):
    lines = [
        *("LabVIEW Measurement\t", "Writer_Version\t2", "Date\t2026/06/01", "Time\t08:00:00,5"),
        *("***End_of_Header***\t", "\t", "Channels\t2\t\t", f"Samples\t{rows}\t{rows}\t"),
        *("Date\t2026/06/01\t2026/06/01\t", "Y_Unit_Label\tl/s\tA\t", "X_Dimension\tTime\tTime\t"),
        *("X0\t0.0\t0.0\t", "Delta_X\t0.5\t0.5\t", "***End_of_Header***\t\t\t"),
        "X_Value\tflow\tamps\tComment",
        *(f"{row / 2 if is_timed else ''}\t31.{row % 7}\t12.{row % 3}" for row in range(rows)),
    ]
    samples = read(*lines, kind="signals").readings
    assert (samples.names, samples.units, len(samples)) == (("flow", "amps"), UNITS, rows)
    assert samples.times[1] == (500_000 if is_timed else 1_000_000)


def test_the_same_channels_of_two_devices_are_named_after_both(read):
    header = ",SB 3000,SB 5000", ",1001,1002", ",Power,Power", ",Analog,Analog", ",kW,kW"
    assert read(*header, *ROWS).readings.units == {"1001/Power": "kW", "1002/Power": "kW"}


def test_names_that_look_like_units_are_names_where_there_are_no_others(read):
    samples = read("Site,Mill,North", "time,V,A", *ROWS).readings
    assert (samples.names, samples.units) == (("V", "A"), {})


def test_a_row_of_units_says_how_times_are_written(read):
    assert read("Time,flow", "ms,l/s", "0,1.5", "250,1.6").readings.times.tolist() == [0, 250_000]
    times = read(",flow", "MM/DD/YYYY hh:mm,l/s", "01/02/2026 08:00,1.5").readings.times
    assert to_iso(times[0]) == "2026-01-02T08:00:00Z"


def test_first_rows_that_lack_values_are_no_preamble(read):
    lines = "flow,amps", "NaN,1.5", "NaN,NaN", *["2.5,3.5"] * 6
    assert len(read(*lines, kind="signals").readings) == 8


def test_a_header_that_comes_again_must_have_its_columns_in_the_same_order(read):
    assert len(read("time,flow,amps", *ROWS[:2], "time,flow,amps", *ROWS[2:]).readings) == 6
    with pytest.raises(WheeltapError, match="'amps' in the place of 'flow'"):
        read("time,flow,amps", *ROWS[:2], "time,amps,flow", *ROWS[2:])
