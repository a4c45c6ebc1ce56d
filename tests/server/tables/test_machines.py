"""Tables of like machines."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

import wheeltap
from tests.support import like_machines as like
from tests.support.signal_models import shifted
from wheeltap_edge.readings import Machine
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import HOUR, SECOND
from wheeltap_server.cli import files
from wheeltap_server.fleet.jobs.work import _hold_back
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import combine, read_frame

RUNS = [f"{unit} {cycle} {600 + unit + cycle / 8}  " for unit in (7, 2) for cycle in range(1, 21)]


def values_of(dataset):
    return {name: own.readings.values.tolist() for name, own in dataset.by_machine().items()}


@pytest.mark.parametrize(
    "lines",
    [
        ["time,Unit,t", "08:01,b,3", "08:00,a,1", "08:00,b,2.5", "08:01,a,4"],
        ["t,unit", "2.5,b", "1,a", "4,a", "3,b"],
        ["time,unit,tag,value", "08:01,b,t,3", "08:00,a,t,1", "08:00,b,t,2.5", "08:01,a,t,4"],
    ],
    ids=["wide", "without times", "long"],
)
def test_each_machine_has_its_own_rows_in_time_order(read, lines):
    dataset = read(*lines, asset_column="unit")
    assert dataset.readings.names == ("t",)
    assert values_of(dataset) == {"b": [[2.5], [3]], "a": [[1], [4]]}


@pytest.mark.parametrize("column", ["column 1", "1"])
def test_runs_without_a_header_are_read_by_the_option_that_a_note_names(read, column):
    assert "--asset-column 'column 1'" in read(*RUNS).notes[-1]
    dataset = read(*RUNS, asset_column=column)
    assert dataset.readings.names == ("column 3",)
    assert dataset.machines.tolist() == ["7"] * 20 + ["2"] * 20
    assert (dataset.readings.times // SECOND).tolist() == [*range(1, 21)] * 2


def test_the_hour_that_comes_twice_is_told_apart_for_each_machine(read):
    hours = [f"2025-10-26 0{hour}:00" for hour in (1, 2, 2, 3)]
    rows = [f"{time},{unit},{at}" for at, time in enumerate(hours) for unit in "ab"]
    dataset = read("time,unit,t", *rows, asset_column="unit", timezone="Europe/Berlin")
    for own in dataset.by_machine().values():
        assert np.diff(own.readings.times).tolist() == [HOUR] * 3


def test_several_files_are_joined_machine_by_machine_with_their_labels(read):
    options = {"asset_column": "unit", "label": "y"}
    late = read("time,unit,t,y", "08:01,a,3,1", "08:01,b,4,0", **options)
    early = read("time,unit,t,y", "08:00,b,2,0", "08:00,a,1,0", **options)
    both = combine([late, early])
    assert values_of(both) == {"a": [[1], [3]], "b": [[2], [4]]}
    assert both.labels.tolist() == ["0", "1", "0", "0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"asset_column": "units"}, r"no column 'units' \(nearest: 'unit'\): check --asset-column"),
        ({"asset_column": "unit"}, "no machine is named in 1 row"),
        ({"asset_column": "unit", "kind": "records"}, "is for signals"),
    ],
)
def test_what_is_unclear_is_refused(read, options, message):
    with pytest.raises(WheeltapError, match=message):
        read("time,unit,t", "08:00,a,1", "08:01,,2", **options)


@pytest.mark.parametrize(
    ("column", "message"), [("unit", "names 1 machine"), ("heat", "100 machines of about 1 row")]
)
def test_a_column_that_cannot_show_how_machines_differ_is_refused(column, message):
    options = wheeltap.TrainOptions(asset_column=column)
    with pytest.raises(WheeltapError, match=message):
        wheeltap.train(like.table({1: like.pump(1, 100)}), options=options)


@pytest.mark.parametrize(("name", "machine"), [("3", Machine("3")), ("today", None)])
def test_a_file_without_the_column_may_be_named_after_a_known_machine(name, machine):
    frame = like.table({3: like.pump(3, 5)}).drop("unit")
    assert (
        read_frame(frame, name, TableOptions(), like.model().manifest).readings.machine == machine
    )


def test_a_job_holds_back_rows_of_one_machine_and_says_whose():
    dataset = like.dataset({"a": like.pump(1, 500), "b": like.pump(2, 600)})
    rest, held = _hold_back(
        dataset, SimpleNamespace(options=wheeltap.TrainOptions(), check_rows=999)
    )
    assert {name: len(own.readings) for name, own in rest.by_machine().items()} == {
        "a": 500,
        "b": 540,
    }
    assert (held.machine.name, held.values.tolist()) == (
        "b",
        dataset.readings.values[-60:].tolist(),
    )


def test_scores_and_incidents_name_the_machine_without_the_option(tmp_path, capsys):
    table = like.table(
        {"p9": like.pump(9, 150), 2: shifted(like.pump(2, 150), "heat", slice(99), 3)}
    )
    model, data, out, listed = (tmp_path / name for name in ("m", "a.csv", "s.csv", "i.csv"))
    like.model().save(model)
    table.write_csv(data)
    files.score(model, [data], out, TableOptions(), incidents=listed)
    scores, incidents = (list(csv.DictReader(p.read_text().splitlines())) for p in (out, listed))
    assert [row["asset"] for row in scores] == ["p9"] * 150 + ["2"] * 150
    assert {row["asset"] for row in scores if row["anomaly"] == "1"} == {"2"}
    assert [row["asset"] for row in incidents] == ["2"]
    assert "from 2 machines" in capsys.readouterr().out
    in_notebook = wheeltap.score(like.model(), table).scores
    assert in_notebook["asset"].to_list() == [row["asset"] for row in scores]
