import asyncio
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock

import msgspec
import pytest

from tests.server.fleet.test_assets import apply, uploaded, view
from tests.support.console import open_fleet
from tests.support.staged_fleet import add_asset, add_version, connect_agent, incident
from tests.support.stand_in import TODAY, health_of, state_of
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.compatibility import read_assignment
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.agents.health_reports import take_health
from wheeltap_server.fleet.handlers.dispatch import perform
from wheeltap_server.fleet.housekeeping import prune
from wheeltap_server.fleet.incidents.intake import IncidentIntake
from wheeltap_server.fleet.models.lineages import KEPT_VERSIONS

OLD = replace(Model.load(Path(__file__).parents[2] / "formats/1/signals.wtm"), state=b"")
NEW = OLD.with_manifest()
UPGRADE = "the gateway gateway needs an upgrade to "


@pytest.fixture
def fleet(tmp_path):
    fleet = open_fleet(tmp_path)
    with closing(fleet.store):
        connect_agent(fleet, "gateway", capabilities=None)
        yield fleet


def ask(fleet, operation):
    return asyncio.run(perform(fleet, operation, "test"))


def deploy(fleet, asset, model, shadow=False):
    number = add_version(fleet, asset, model)
    fleet.assets.deploy([fleet.assets.records[asset]], number, shadow=shadow)


def sent(fleet):
    link = fleet.links.open["gateway"]
    link.send = AsyncMock()
    asyncio.run(link.push(fleet.assets, fleet.lineages))
    assignment, _ = read_assignment(link.send.call_args.args[0].assignment_json)
    return {each.config.name: (each.model, each.shadow) for each in assignment}


def test_it_keeps_its_model_through_any_number_of_new_ones_until_it_is_upgraded(fleet):
    add_asset(fleet, "pump", "gateway", OLD)
    for _ in range(KEPT_VERSIONS + 2):
        deploy(fleet, "pump", NEW)
    deploy(fleet, "pump", NEW, shadow=True)
    prune(fleet)
    assert sent(fleet) == {"pump": (OLD.version, None)}
    assert view(fleet, "pump").problems == (
        f"{UPGRADE}run version {KEPT_VERSIONS + 3}; until then it keeps version 1",
        f"{UPGRADE}run version {KEPT_VERSIONS + 4} in shadow",
    )
    connect_agent(fleet, "gateway")
    assert sent(fleet) == {"pump": (NEW.version, NEW.version)}
    assert not view(fleet, "pump").problems


def test_a_rollback_does_not_take_its_only_model_away(fleet):
    add_asset(fleet, "pump", "gateway", NEW)
    assert sent(fleet) == {"pump": (None, None)}
    assert "until then nothing scores this asset" in view(fleet, "pump").problems[0]
    deploy(fleet, "pump", OLD)
    ask(fleet, ops.RollBack("pump"))
    assert sent(fleet) == {"pump": (OLD.version, None)}


@pytest.mark.parametrize("change", [{"pipeline": TODAY.pipeline + 1}, {"kind": "sound"}])
def test_a_later_pipeline_or_another_family_is_held_back_too(fleet, change):
    connect_agent(fleet, "gateway")
    add_asset(fleet, "pump", "gateway", NEW)
    deploy(fleet, "pump", NEW.with_manifest(**change))
    assert sent(fleet) == {"pump": (NEW.version, None)}


def test_assets_that_share_a_model_share_its_fallback(fleet):
    add_asset(fleet, "fans", "gateway", OLD, topic="fans/{asset}")
    deploy(fleet, "fans", NEW)
    found = health_of(state_of("f1", member_of=("fans", "f1")))
    take_health(fleet, "gateway", found.health_json)
    entry = ops.AssetEntry(AssetConfig(name="spare", topics=("t",)), "gateway", model_of="fans")
    ask(fleet, ops.ApplyAssets((entry,)))
    assert sent(fleet) == dict.fromkeys(("fans", "f1", "spare"), (OLD.version, None))
    assert not view(fleet, "fans").is_deployed


def test_the_asset_names_a_setting_that_its_agent_lacks(fleet):
    connect_agent(fleet, "gateway", capabilities=msgspec.structs.replace(TODAY, families={"x"}))
    apply(fleet, "pump", "t", kind="signals")
    assert sent(fleet) == {"pump": (None, None)}
    notice = f"{UPGRADE}use the setting kind = signals, which has no effect until then"
    assert view(fleet, "pump").problems == (notice,)


def test_reports_of_a_newer_agent_are_taken(fleet):
    apply(fleet, "pump", "t")
    health = json.loads(health_of(state_of("pump", scored=7)).health_json) | {"new": 1}
    health["assets"][0]["new"] = [1]
    take_health(fleet, "gateway", json.dumps(health).encode())
    report = msgspec.to_builtins(incident("pump")) | {"new": {"a": 1}}
    asyncio.run(IncidentIntake(fleet).take("gateway", [json.dumps(report).encode()]))
    assert (view(fleet, "pump").state.scored, view(fleet, "pump").open_incidents) == (7, 1)


def test_a_misspelt_kind_is_refused_at_once(fleet):
    refusal = r"'signal' is not among the families installed here \(signals, records"
    with pytest.raises(WheeltapError, match=refusal):
        apply(fleet, "pump", "t", kind="signal")
    apply(fleet, "pump", "t")
    with pytest.raises(WheeltapError, match=refusal):
        ask(fleet, ops.Train("pump", uploaded(fleet, kind="signal")))
