"""An asset's limits and budget change with its settings, and a backtest helps to choose."""

import re

import pytest
from msgspec.structs import replace

from tests.support import staged_fleet as staged
from tests.support.history import pump, pump_model
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import to_datetime
from wheeltap_proto.training import TrainOptions, Tuning
from wheeltap_server.api import operations as ops
from wheeltap_server.api.tuning import BacktestModel, TuneModel
from wheeltap_server.fleet.jobs.runner import Runner
from wheeltap_server.learn.signals.tuning import format_budget, limits_in, signals_of

ROWS = pump(600, seed=1, fault=slice(300, 360))


@pytest.fixture
def console(console):
    console.run(staged.connect_agent, "gateway", ROWS)
    console.run(staged.add_asset, "pump", "gateway", pump_model())
    return console


def live(console, name="pump"):
    """Once its jobs are done, which need no Ray."""

    async def settled(fleet):
        for job in fleet.jobs.unfinished():
            await Runner(fleet)._run(job)
        asset = fleet.assets.named(name)
        return fleet.lineages.scoring_model(asset.lineage, asset.live).manifest

    manifest = console.wait_for(settled)
    return format_budget(signals_of(manifest).budget), [e.condition for e in limits_in(manifest)]


def apply(console, **training):
    config = console.fleet.assets.records["pump"].config
    entry = ops.AssetEntry(replace(config, training=TrainOptions(**training)), "gateway")
    return console.perform(ops.ApplyAssets((entry,)))


def test_the_model_follows_the_asset_file(console):
    apply(console, limit=["AMPS<30", "flow > 2"], budget="1/day")
    assert live(console) == ("1/day", ["amps < 30", "flow > 2"])
    assert apply(console, limit=["AMPS<30", "flow > 2"], budget="1/day") == []
    apply(console, limit="flow > 3")
    assert live(console) == ("1/week", ["flow > 3"])
    with pytest.raises(WheeltapError, match="nearest: 'flow'"):
        apply(console, limit="flw > 3")


def test_a_version_that_lacks_a_limit_is_a_problem_until_that_is_put_right(console):
    console.perform(TuneModel("pump", Tuning(limit=("amps < 30",))))
    assert live(console)[1] == ["amps < 30"]
    assert console.perform(ops.GetAsset("pump")).problems == ()
    console.perform(ops.RollBack("pump"))
    [problem] = console.perform(ops.GetAsset("pump")).problems
    assert "does not watch 'amps < 30'" in problem
    apply(console, limit="amps < 30")
    assert live(console)[1] == ["amps < 30"]


def test_tuning_a_pattern_reaches_its_members_but_for_those_with_settings_of_their_own(console):
    def add(fleet):
        lineage = staged.add_asset(fleet, "{asset}", "gateway", pump_model(), topic="p/{asset}")
        staged.add_asset(fleet, "shares", "gateway", topic="p/shares", lineage=lineage)
        staged.add_asset(fleet, "learned", "gateway", pump_model(), topic="p/learned")
        staged.add_asset(fleet, "moved", "gateway", topic="q/moved", lineage=lineage)

    def limits():
        return [live(console, name)[1] for name in ("{asset}", "shares", "learned", "moved")]

    console.run(add)
    console.perform(TuneModel("{asset}", Tuning(limit=("amps < 30 while running",))))
    assert limits() == [["amps < 30 while running"]] * 3 + [[]]
    config = console.fleet.assets.records["{asset}"].config
    entry = ops.AssetEntry(replace(config, training=TrainOptions(limit="flow > 2")), "gateway")
    console.perform(ops.ApplyAssets((entry,)))
    assert limits() == [["flow > 2"]] * 3 + [[]]


def test_the_backtest_takes_confirmed_faults_as_events_and_a_budget_can_be_chosen(console):
    assert console.perform(BacktestModel("pump")).results[1].false_incidents == 1
    span = ops.Span(*map(to_datetime, ROWS.times[[320, 360]]))
    console.perform(ops.ConfirmSpan("pump", span))
    visitor = console.signed_in("operator")
    page = visitor.get("/assets/pump/backtest", budgets="2/day, 1/month").text
    rows = [re.findall(r"<td>(?:<strong>)?([^<\n]+)", row) for row in page.split("<tr>")[2:5]]
    assert [row[:4] for row in rows] == [
        [budget, "1 of 1", "19s early", "0"] for budget in ("1/month", "1/week (now)", "2/day")
    ]
    visitor.submit("/do/tune-model", {"asset": "pump", "tuning.budget": "2/day"})
    assert (
        live(console)[0] == console.fleet.assets.records["pump"].config.training.budget == "2/day"
    )
    assert (
        "Events caught" not in visitor.request("GET", "/assets/pump/backtest", X_Refresh="1").text
    )
    assert "is not a budget" in visitor.get("/assets/pump/backtest", budgets="often").text
