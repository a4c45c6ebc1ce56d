"""What a file says reaches the model that is trained on it, and that model's incidents."""

import asyncio
from contextlib import closing

import pytest

from tests.support.console import open_fleet
from tests.support.history import pump, pump_model
from tests.support.staged_fleet import add_asset
from wheeltap_edge.names import names_a_level
from wheeltap_proto.times import to_iso
from wheeltap_proto.training import TrainOptions
from wheeltap_server.api import operations as ops
from wheeltap_server.backtest import backtest
from wheeltap_server.fleet.jobs.ledger import Plan
from wheeltap_server.fleet.jobs.runner import Runner
from wheeltap_server.learn.training import train
from wheeltap_server.report.page import write_report
from wheeltap_server.tables.options import TableOptions


def export(samples, label=lambda row: 0):
    rows = (
        f"{to_iso(time)},{flow},{amps},{11_790_000 + 3 * at},{1000 + 3 * at},{label(at)}"
        for at, (time, (flow, amps, _)) in enumerate(
            zip(samples.times, samples.values, strict=True)
        )
    )
    return "time,flow,amps,P-TPT,meter,class", ",l/s,A,Pa,kWh,", *rows


def test_units_counters_and_unlabelled_rows(read, tmp_path):
    options = {"kind": "signals", "label": "class"}
    model = train([read(*export(pump()), **options)], TrainOptions())
    assert "Counters, judged by how fast they rise: 'meter'." in model.manifest.findings

    def label(row):
        return 0 if row < 50 else "" if row < 60 else 1

    faulty = read(*export(pump(90, seed=1, fault=slice(60, 90)), label), **options)
    result = backtest(model, faulty, explain=True)
    assert (result.figures.normal_rows, result.figures.faulty_rows) == (50, 30)
    assert any(" A, expected " in incident.summary for incident in result.incidents)
    write_report(tmp_path / "report.html", "pump", model, result)
    assert "Chart of amps (A)" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["P-TPT", "PT-101", "oilTemp", "Tank level", "head_bar"])
def test_a_name_that_rules_out_a_counter(name):
    assert names_a_level(name)
    assert not names_a_level(f"{name} total")


def test_labelled_history_for_an_asset_of_signals_stays_signals(tmp_path):
    fleet = open_fleet(tmp_path)
    with closing(fleet.store):
        add_asset(fleet, "pump", "gateway", pump_model())
        plan = Plan(
            action="train", files=ops.Files(uploads=(), options=TableOptions(label="class"))
        )
        job = fleet.jobs.add(fleet.assets.records["pump"], plan, "test")
        task = asyncio.run(Runner(fleet)._task(fleet.jobs.records[job.id], None))
    assert task.table.kind == "signals"
