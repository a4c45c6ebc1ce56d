import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from wheeltap_edge.readings import ABSENT, BAD, Records
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables import merging


def timed(header, *rows):
    return [f"time;{header}", *(f"2026-01-02 08:00:{s:02};{row}" for s, row in enumerate(rows))]


def columns(dataset):
    samples = dataset.readings
    return dict(zip(samples.names, samples.values.T.tolist(), strict=True))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1\u00a0234\u00a0567,5", "1'234,5"], [1234567.5, 1234.5]),
        (["\u22121.5", "(2.5)", "3.5-", " +4E-1 "], [-1.5, -2.5, -3.5, 0.4]),
        (["12.5 bar", "13 bar"], [12.5, 13]),
        (["12.5", "13.5", "500 Error"], [12.5, 13.5, BAD]),
        (["ON", "off", "TRUE"], [1, 0, 1]),
        (
            ["31.8", "Bad Input", "Off", "#DIV/0!", "NaN", "-inf", "", " "],
            [31.8, *[BAD] * 5, ABSENT, ABSENT],
        ),
    ],
)
def test_numbers_as_people_write_them(read, cells, numbers):
    assert_array_equal(columns(read(*timed("flow", *cells)))["flow"], numbers)


def test_a_comma_that_nothing_explains_needs_an_option(read):
    lines = timed("flow", "1,234", "999")
    with pytest.raises(WheeltapError, match=r"'1,234' in the column 'flow'.*--decimal"):
        read(*lines)
    assert columns(read(*lines, decimal="point")) == {"flow": [1234, 999]}
    assert columns(read(*timed("flow;amps", "1,234;12,4")))["flow"] == [1.234]


def test_a_point_that_may_part_thousands_needs_an_option(read):
    lines = timed("flow", "998", "1.040")
    with pytest.raises(WheeltapError, match=r"'1.040' in the column 'flow'.*--decimal"):
        read(*lines)
    assert columns(read(*lines, decimal="comma")) == {"flow": [998, 1040]}
    for cells in [("998.000", "1.040"), ("998", "1.041"), ("998", "1.040", "0.5"), ("0", "1.040")]:
        assert columns(read(*timed("flow", *cells)))["flow"] == list(map(float, cells))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "192", "24"),
        ("quality", "Good", "Uncertain_LastUsable"),
        ("Quality", "0", "1"),
        ("StatusCode", "0", "2147483648"),
        ("q", "true", "false"),
    ],
)
def test_a_value_of_bad_quality_is_no_reading(read, name, good, bad):
    rows = [*[f"flow;31.8;{good}"] * 9, f"flow;253;{bad}"]
    assert columns(read(*timed(f"tag;value;{name}", *rows))) == {"flow": [31.8] * 9 + [BAD]}


def test_unclear_quality_codes_need_an_option(read):
    lines = timed("tag;value;quality", "flow;31.8;0", "flow;253;1")
    with pytest.raises(WheeltapError, match="--good-quality"):
        read(*lines)
    assert columns(read(*lines, good_quality=("0",))) == {"flow": [31.8, BAD]}


@pytest.mark.parametrize("header", ["flow;flow_q;amps;amps quality", "flow;Quality;amps;Quality"])
def test_in_a_wide_table_a_quality_speaks_for_its_own_signal(read, header):
    dataset = read(*timed(header, "31.8;192;12.4;192", "253;0;12.5;192"))
    assert columns(dataset) == {"flow": [31.8, BAD], "amps": [12.4, 12.5]}


def test_measurements_are_signals_whatever_they_are_called(read):
    names = "quality;status;target;y;n;t;v;q;cycle time"
    dataset = read(
        *timed(names, "97.5;3;50;0.2;1450;21.5;230;12;4.5", "96.5;1;55;0.3;1440;21.6;231;11;4.6")
    )
    assert dataset.readings.names == tuple(names.split(";"))


def test_labels_and_row_ids_are_left_out_aloud_unless_kept(read):
    lines = timed("id;flow;is_anomaly", "7;31.8;0", "9;31.9;1")
    dataset = read(*lines)
    assert dataset.readings.names == ("flow",)
    assert "labels, 'is_anomaly'" in dataset.notes[0]
    assert "row ids, 'id'" in dataset.notes[1]
    assert read(*lines, keep=("is anomaly",)).readings.names == ("flow", "is_anomaly")


def test_ignoring_a_misspelled_column_is_an_error(read):
    lines = timed("flow;setpoint", "31.8;50")
    assert read(*lines, ignore=("Set*", "SETPOINT")).readings.names == ("flow",)
    with pytest.raises(WheeltapError, match="'setpont' but 'setpoint'"):
        read(*lines, ignore=("setpont",))


@pytest.mark.parametrize("key", ["machine", "line"])
def test_two_machines_in_one_table_are_never_mixed(read, key):
    rows = [
        f"2026-01-02 08:00:0{s},{m},{s}.5,{a}" for s in (0, 1) for m, a in [("p7", 7), ("p8", 8)]
    ]
    lines = [f"time,{key},flow,amps", *rows]
    assert columns(read(*lines))["p8/amps"] == [8, 8]
    assert columns(read(*lines, where={key: "p7"})) == {"flow": [0.5, 1.5], "amps": [7, 7]}


def test_of_two_values_at_one_time_the_first_stays_and_the_other_is_noted(read):
    dataset = read(
        "time,flow", *(f"2026-01-02 08:00:0{s},{v}" for s, v in [(0, 1), (0, 5), (1, 2), (1, 2)])
    )
    assert columns(dataset) == {"flow": [1, 2]}
    assert dataset.notes[0].startswith("Left out 1 value whose")


def test_a_long_table_too_large_to_spread_out_is_joined_on_a_grid(read, monkeypatch):
    monkeypatch.setattr(merging, "ROOMY_CELLS", 10)
    rows = [f"2026-01-02 08:00:0{s}.{tag + 1},tag{tag},{s}.5" for s in range(4) for tag in range(3)]
    dataset = read("time,tag,value", *rows)
    assert columns(dataset) == {f"tag{tag}": [0.5, 1.5, 2.5, 3.5] for tag in range(3)}
    assert "joined every 1s" in dataset.notes[0]


def test_names_under_groups_and_cells_with_quotes(read):
    dataset = read(
        ",Pump 7,,Pump 8,", "time,flow,note,flow,note", '2026-01-02 08:00,1.5,5" pipe,2.5, "a, b"'
    )
    assert columns(dataset) == {"Pump 7/flow": [1.5], "Pump 8/flow": [2.5]}


def test_a_labelled_table_is_records_in_the_order_of_the_file(read):
    dataset = read(
        "id,dur,service,src,attack_cat,label",
        *["3,0.5,-,192.168.100.200,Normal,0", "1,,http,10.0.0.1, DoS,1", "2,1.5,80,10.0.0.2,dos,1"],
        label="attack_cat",
    )
    records = dataset.readings
    assert isinstance(records, Records)
    assert (list(records.numbers), list(records.texts), records.times) == (
        ["dur"],
        ["service", "src"],
        None,
    )
    assert_array_equal(records.numbers["dur"], [0.5, np.nan, 1.5])
    assert records.texts["service"].tolist() == ["-", "http", "80"]
    assert dataset.labels.tolist() == ["Normal", "DoS", "DoS"]


def test_a_label_is_one_class_however_its_letters_are_encoded(read):
    labels = read("dur,class", "0.5,Störung", "1.5,sto\u0308rung", label="class").labels
    assert labels.tolist() == ["Störung"] * 2


def test_a_message_spells_a_tag_so_that_it_can_be_copied(read):
    with pytest.raises(WheeltapError) as error:
        read(r"time,\\PI\flow", "2026-01-22 08:00,1", label="flow")
    assert r"(nearest: '\\PI\flow')" in str(error.value)


def test_a_row_without_a_label_is_neither_normal_nor_faulty_where_others_say_normal(read):
    dataset = read("dur,class", "0.5,0", "1.5,", "2.5,102", label="class")
    assert dataset.is_normal().tolist() == [True, False, False]
    assert dataset.is_faulty().tolist() == [False, False, True]
    assert dataset.without_unlabelled_records().labels.tolist() == ["0", "102"]
    assert "1 row with nothing in 'class' as unlabelled" in dataset.notes[-1]


def test_a_flow_log_is_read_by_the_agents_decoder(read):
    flow = {"ts": 1767340800.25, "id.orig_h": "192.0.2.5", "id.resp_h": "192.0.2.20"}
    line = json.dumps(flow | {"proto": "tcp", "conn_state": "S0", "label": "scan"})
    dataset = read(line, "cut sho", line, label="label")
    assert dataset.readings.texts["source"].tolist() == ["192.0.2.5"] * 2
    assert (dataset.labels.tolist(), len(dataset.notes)) == (["scan"] * 2, 1)


def test_a_text_column_names_tags_only_if_they_run_side_by_side(read):
    taking_turns = timed("what;level", *(f"tank {row % 2};{row}.5" for row in range(10)))
    assert read(*taking_turns).readings.names == ("tank 0", "tank 1")
    in_succession = timed("batch;level", *(f"batch {row // 5};{row}.5" for row in range(10)))
    assert read(*in_succession).readings.names == ("level",)


def test_a_footer_is_no_record(read):
    dataset = read("dur,bytes,proto", "0.5,40,tcp", "1.5,60,udp", "End of report")
    assert (len(dataset.readings), dataset.notes[0]) == (2, "Left out the line 'End of report'.")
