"""Nothing is lost to a wrong clock, a noisy asset, a full disk or a restore."""

import asyncio
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support import staged_fleet as staged
from tests.support.console import ask, open_fleet
from tests.support.stand_in import health_of, state_of
from tests.support.waiting import eventually
from wheeltap_proto.assets import AssetConfig, Assigned
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, HOUR, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.api.errors import StoreError
from wheeltap_server.fleet import housekeeping
from wheeltap_server.fleet.agents.health_reports import take_health
from wheeltap_server.fleet.agents.holdings import surplus_of
from wheeltap_server.fleet.incidents.retention import Retention


def keep_house_once(fleet):
    with suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(housekeeping.keep_house(fleet), 0.01))


def assets_with_incidents(fleet):
    return [(each.asset, each.state) for each in ask(fleet, ops.ListIncidents(limit=999))]


def test_a_wrong_date_deletes_nothing_and_leaves_maintenance_quiet(tmp_path, monkeypatch):
    with closing((fleet := open_fleet(tmp_path)).store), fleet.store.transaction():
        staged.report(fleet, staged.incident("pump", 1, lasted=1))
    with monkeypatch.context() as later:
        for module in ("housekeeping", "incidents.repository"):
            later.setattr(
                f"wheeltap_server.fleet.{module}.wall_time", lambda: wall_time() + 999 * DAY
            )
        with closing((fleet := open_fleet(tmp_path)).store):
            staged.report(fleet, staged.incident("fan", 2))
            keep_house_once(fleet)
    fleet = open_fleet(tmp_path)
    cursor = fleet.incidents.last_change
    staged.report(fleet, staged.incident("mill", 3), quiet_until=wall_time() + HOUR)
    assert fleet.incidents.news(cursor, 9)[0] == []
    assert len(assets_with_incidents(fleet)) == 3

    fleet.uptime._at_start += 2 * DAY  # of running, past the one day that they are kept
    keep_house_once(fleet)
    assert assets_with_incidents(fleet) == [("mill", "open"), ("fan", "open")]


def test_a_noisy_asset_pushes_out_only_its_own_closed_incidents(fleet):
    fleet.incidents.retention = Retention(fleet.store, 100)
    staged.report(fleet, staged.incident("calm", 1, lasted=1), staged.incident("noisy", 2))
    staged.report(fleet, *(staged.incident("noisy", 10 + n, lasted=1) for n in range(300)))
    kept = assets_with_incidents(fleet)
    assert kept[-2:] == [("noisy", "open"), ("calm", "closed")]
    assert 100 <= len(kept) <= 102

    flood = [fleet.incidents.record("gateway", staged.incident("noisy", -n)) for n in range(300)]
    assert sum(flood) <= 102
    assert fleet.incidents.record("gateway", staged.incident("calm", 3))


def test_a_failed_write_shows_until_writes_succeed_again(fleet, monkeypatch):
    def fill():
        with fleet.store.transaction():
            staged.report(fleet, *(staged.incident("pump", n) for n in range(200)))

    fleet.store.execute("PRAGMA max_page_count = 1")  # it stays at the pages that it has
    with pytest.raises(StoreError):
        fill()
    server = ask(fleet, ops.GetServer())
    assert (server.can_write, "disk is full" in server.problems[0]) == (False, True)
    fleet.store.execute("PRAGMA max_page_count = 100000")
    monkeypatch.setattr("wheeltap_server.fleet.storage.store._SOUND_SECONDS", 0)
    fill()
    assert ask(fleet, ops.GetServer()).can_write


def test_only_what_the_server_did_not_remove_itself_is_put_to_a_person(fleet):
    staged.connect_agent(fleet, "gateway")
    for name in ("removed", "kept"):
        staged.add_asset(fleet, name, "gateway")
    ask(fleet, ops.RemoveAsset("removed"))
    link, models = fleet.links.open["gateway"], {"removed": None, "kept": "0" * 12, "newer": None}
    link.holdings = {n: Assigned(config=AssetConfig(name=n), model=m) for n, m in models.items()}
    assert surplus_of(fleet, link) == {
        "kept": "a model of kept that the server lacks",
        "newer": "the asset newer",
    }


def test_a_copy_of_a_running_gateway_follows_the_server_at_once(fleet):
    for agent in ("gateway", "copy"):
        staged.connect_agent(fleet, agent)
    staged.add_asset(fleet, "pump", "gateway")
    link = fleet.links.open["copy"]
    link.holdings = {"pump": Assigned(config=AssetConfig(name="pump"))}
    assert surplus_of(fleet, link) == {}
    del fleet.links.open["gateway"]  # then the folder may have been moved, and be the only one
    assert list(surplus_of(fleet, link)) == ["pump"]


def test_a_first_release_agent_tells_what_it_has_by_its_health(fleet):
    staged.connect_agent(fleet, "gateway", capabilities=None)
    link = fleet.links.open["gateway"]
    link.is_held = True
    take_health(fleet, "gateway", health_of(state_of("mill")).health_json)
    link.surplus = surplus_of(fleet, link)
    assert ask(fleet, ops.ListAgents())[0].surplus == ("the asset mill",)
    with pytest.raises(WheeltapError, match="too old to hand over"):
        ask(fleet, ops.KeepSurplus("gateway"))
    assert (ask(fleet, ops.DiscardSurplus("gateway")), link.is_held) == (["mill"], False)


def test_rows_in_a_scratch_folder_go_when_their_process_is_killed():
    script = """
import os
from wheeltap_server.fleet.jobs.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "rows.csv").write_text("1")
    print(folder, flush=True)
    os.kill(os.getpid(), 9)
"""
    killed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (killed.returncode, "wheeltap-rows" in killed.stdout) == (-9, True)
    eventually(lambda: not Path(killed.stdout.strip()).exists())


def test_in_maintenance_only_the_end_of_an_earlier_incident_is_news(fleet):
    staged.report(fleet, first := staged.incident("pump"))
    cursor, heard = fleet.incidents.last_change, []
    for changes in ({"revision": 2}, {"revision": 3, "state": "closed"}):
        staged.report(fleet, replace(first, **changes), quiet_until=wall_time() + HOUR)
        heard += [each.state for _, each in fleet.incidents.news(cursor, 9)[0]]
    assert heard == ["closed"]
