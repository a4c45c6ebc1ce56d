"""Made-up data in the layouts of well-known exporters: flow is 31.8, and 31.9 a minute later."""

import pytest

from wheeltap_edge.readings import BAD
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import to_iso

EXPORTS = {
    "R": '"date","flow"\n"1","2026-01-22 08:00:00",31.8\n"2","2026-01-22 08:01:00",31.9',
    "a data logger": (
        '"TOA5","mill","CR1000","123","Std","CPU:x","1","T"\n"TIMESTAMP","RECORD","flow"\n'
        '"TS","RN","m3/h"\n"","","Avg"\n"2026-01-22 08:00:00",0,31.8\n"2026-01-22 08:01:00",1,31.9'
    ),
    "a logger with its zone in the header": (
        'Plot Title: mill\n"#","Date Time, GMT+01:00","flow"\n'
        "1,01/22/26 09:00:00 AM,31.8\n2,01/22/26 09:01:00 AM,31.9"
    ),
    "InfluxDB": (
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string\n"
        ",result,table,_start,_time,_value,_field\n"
        ",,0,2026-01-01T00:00:01Z,2026-01-22T08:00:00Z,31.8,flow\n"
        ",,0,2026-01-01T00:00:01Z,2026-01-22T08:01:00Z,31.9,flow"
    ),
    "Ignition": (
        "tagpath,intvalue,floatvalue,stringvalue,dataintegrity,t_stamp\n"
        "flow,,31.8,,192,1769068800000\nflow,,31.9,,192,1769068860000"
    ),
    "a WinCC panel": (
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\n'
        '"flow";"22.01.2026 08:00:00";31,8;1;46044333333,33\n'
        '"flow";"22.01.2026 08:01:00";31,9;1;46044334027,78'
    ),
    "FactoryTalk": (
        ";Date,Time,Millitm,Marker,flow,Sts_00\n"
        "01/22/2026,08:00:00,123,B,31.8,\n01/22/2026,08:01:00,118,,31.9,"
    ),
    "a PLC's own times": "time,flow\nDT#2026-01-22-08:00:00,31.8\nDT#2026-01-22-08:01:00,31.9",
    "Spanish headings": "Fecha;Hora;flow\n22/01/2026;08:00;31,8\n22/01/2026;08:01;31,9",
    "a German zone": "Zeit;flow\n22.01.2026 09:00 MEZ;31,8\n22.01.2026 09:01 MEZ;31,9",
    "dots in the time of day": (
        "Date;Time;flow;;\n22/01/2026;08.00.00;31,8;;\n22/01/2026;08.01.00;31,9;;"
    ),
    "a column for each part": (
        "year,month,day,hour,minute,flow\n2026,1,22,8,0,31.8\n2026,1,22,8,1,31.9"
    ),
    "names like patterns": "time,flow,*,^a$\n2026-01-22 08:00,31.8,a,b\n2026-01-22 08:01,31.9,a,b",
    "recorded Kepware messages": (
        '{"timestamp":1769068800000,"values":[{"id":"flow","v":31.8,"q":true}]}\n'
        '{"timestamp":1769068860000,"values":[{"id":"flow","v":31.9,"q":true}]}'
    ),
}


@pytest.mark.parametrize("exporter", EXPORTS)
def test_an_export_needs_no_options(read, exporter):
    samples = read(EXPORTS[exporter]).readings
    assert (samples.names, samples.values.tolist()) == (("flow",), [[31.8], [31.9]])
    assert list(map(to_iso, samples.times)) == ["2026-01-22T08:00:00Z", "2026-01-22T08:01:00Z"]


def test_a_unit_right_behind_each_number_makes_no_tag_of_it(read):
    rows = (f"2026-01-22 08:0{n},5{n % 2}%,1{n % 2}.5A,{n}.5" for n in range(8))
    samples = read("time,valve,amps,level", *rows).readings
    assert samples.names == ("valve", "amps", "level")
    assert samples.values[1].tolist() == [51, 11.5, 1.5]


def test_in_a_long_table_states_are_numbers_only_for_tags_of_states(read):
    cells = "flow,31.8", "pump,Running", "flow,Off", "pump,Stopped"
    rows = (f"2026-01-22 08:0{n // 2},{cell}" for n, cell in enumerate(cells))
    assert read("time,tag,value", *rows).readings.values.tolist() == [[31.8, 1], [BAD, 0]]


def test_tags_may_go_by_their_index(read):
    rows = (f"2026-01-22 08:0{n // 2},{n % 2},{n}.5" for n in range(4))
    assert read("DateAndTime,TagIndex,Val", *rows).readings.names == ("0", "1")


def test_a_signal_that_is_mostly_null_names_no_tags(read):
    rows = (f"2026-01-22 08:{n:02},31.{n},{'NULL' if n % 4 else n / 8}" for n in range(40))
    assert read("time,flow,lab", *rows).readings.names == ("flow", "lab")


def test_a_date_and_the_number_of_its_hour(read):
    times = read("Date,Hour,flow", "2026-01-22,23,31.8", "2026-01-22,24,31.9").readings.times
    assert list(map(to_iso, times)) == ["2026-01-22T23:00:00Z", "2026-01-23T00:00:00Z"]


def test_a_historians_data_quality_counts(read):
    rows = "flow,2026-01-22 08:00,31.8,Good", "flow,2026-01-22 08:01,0,Bad"
    samples = read("Tagname,TimeStamp,Value,DataQuality", *rows).readings
    assert samples.values.tolist() == [[31.8], [BAD]]


def test_a_zone_with_several_meanings_is_not_taken_for_utc(read):
    lines = "time,flow", "2026-01-22 02:00:00 CST,31.8"
    with pytest.raises(WheeltapError, match="which zone CST is"):
        read(*lines)
    assert to_iso(read(*lines, timezone="America/Chicago").readings.times[0]).endswith("08:00:00Z")


def test_a_table_of_flows_is_records_although_it_has_times(read):
    records = read("ts,src,dst,bytes", "1767340800,10.0.0.1,10.0.0.2,5").readings
    assert list(records.texts) == ["src", "dst"]


@pytest.mark.parametrize("quoted", ['"""{}"""', '="{}"'])
def test_cells_that_were_quoted_again(read, quoted):
    row = ",".join(map(quoted.format, ["2026-01-22T08:01:00Z", "31.9"]))
    samples = read("time,flow", "2026-01-22T08:00:00Z,31.8", row).readings
    assert (to_iso(samples.times[1]), samples.values[1, 0]) == ("2026-01-22T08:01:00Z", 31.9)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "The operation succeeded. StatusGood (0x0)", "Lost. StatusBad (0x80000000)"),
        ("flow_status", "0", "2147483648"),
    ],
)
def test_a_bridges_quality_in_a_wide_table(read, name, good, bad):
    rows = f"2026-01-22 08:00,31.8,{good}", f"2026-01-22 08:01,31.8,{bad}"
    assert read(f"time,flow,{name}", *rows).readings.values.tolist() == [[31.8], [BAD]]


def test_siemens_quality_codes_in_a_long_table(read):
    rows = (f"2026-01-22 08:0{code},flow,31.8,{code}" for code in range(4))
    assert read("ts,id,val,qc", *rows).readings.values[:, 0].tolist() == [BAD, BAD, 31.8, 31.8]


def test_a_quality_that_is_not_understood_is_bad_and_named(read):
    dataset = read("time,flow,Quality", "2026-01-22 08:00,1.5,Good", "2026-01-22 08:01,1.5,Held")
    assert dataset.readings.values.tolist() == [[1.5], [BAD]]
    assert "Took 'Held' in 'Quality' for bad" in dataset.notes[0]
