import asyncio
from contextlib import closing

import msgspec
import pytest

from tests.support.console import open_fleet
from tests.support.signal_models import FAST, one_regime, pump, two_regimes
from tests.support.staged_fleet import add_asset, add_version, connect_agent, incident, report
from tests.support.stand_in import health_of, state_of
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Step
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.times import wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.agents.health_reports import take_health
from wheeltap_server.fleet.handlers.assets import apply_assets, get_asset
from wheeltap_server.fleet.handlers.feedback import accept_incident, train
from wheeltap_server.fleet.handlers.incidents import close_incident
from wheeltap_server.fleet.handlers.jobs import cancel_job
from wheeltap_server.fleet.handlers.rollout import set_shadow
from wheeltap_server.fleet.incidents.intake import IncidentIntake
from wheeltap_server.fleet.incidents.search import find
from wheeltap_server.fleet.jobs.runner import Runner
from wheeltap_server.fleet.jobs.task import Trained
from wheeltap_server.fleet.jobs.work import _regime_of
from wheeltap_server.fleet.models.lineages import Packaged
from wheeltap_server.tables.options import TableOptions


@pytest.fixture
def fleet(tmp_path):
    fleet = open_fleet(tmp_path)
    with closing(fleet.store):
        connect_agent(fleet, "gateway")
        yield fleet


def apply(fleet, name, topic, agent="gateway", **config):
    entry = ops.AssetEntry(AssetConfig(name=name, topics=(topic,), **config), agent)
    apply_assets(fleet, ops.ApplyAssets((entry,)), "test")


def view(fleet, name):
    return get_asset(fleet, ops.GetAsset(name), "test")


def uploaded(fleet, **options):
    async def content():
        yield b"time,flow"

    upload = ops.UploadedFile(asyncio.run(fleet.uploads.receive(content())), "march.csv")
    return ops.Files((upload,), TableOptions(**options))


def test_an_asset_can_be_added_again_only_after_its_history_failed(fleet):
    def add():
        entry = ops.AssetEntry(AssetConfig(name="pump", topics=("t",)), "gateway", uploaded(fleet))
        return apply_assets(fleet, ops.ApplyAssets((entry,), only_new=True), "test")

    [job] = add()
    with pytest.raises(WheeltapError, match="an asset pump already"):
        add()
    fleet.jobs.finish(job.id, state="failed", error="it is not utf-8 text")
    assert [each.state for each in add()] == ["queued"]


def test_a_refused_change_gives_an_agent_no_right_to_an_asset(fleet):
    sound, unsound = (AssetConfig(name=n, topics=(t,)) for n, t in (("a", "t"), ("b", "#/t")))
    entries = ops.AssetEntry(sound, "gateway"), ops.AssetEntry(unsound, "gateway")
    with pytest.raises(WheeltapError, match="not a topic filter"), fleet.store.transaction():
        apply_assets(fleet, ops.ApplyAssets(entries), "test")
    assert not fleet.assets.ever_on("gateway")


def test_matches_follow_their_pattern_unless_changed_by_name(fleet):
    apply(fleet, "fan-{asset}", "fans/{asset}/#")
    found = [state_of(f"fan-{level}", member_of=("fan-{asset}", level)) for level in "12"]
    take_health(fleet, "gateway", health_of(*found).health_json)
    apply(fleet, "fan-2", "fans/2/#", baseline="1h")
    apply(fleet, "fan-{asset}", "hall/fans/{asset}/#", agent="other")
    moved, kept = view(fleet, "fan-1"), view(fleet, "fan-2")
    assert (moved.agent, moved.config.topics) == ("other", ("hall/fans/1/#",))
    assert (kept.agent, kept.config.topics) == ("gateway", ("fans/2/#",))


def test_nobody_waits_for_the_baseline_of_a_pattern(fleet):
    apply(fleet, "fan-{asset}", "fans/{asset}/#")
    pattern = view(fleet, "fan-{asset}")
    assert (pattern.is_training, pattern.problems) == (False, ())


def test_an_asset_whose_first_training_was_cancelled_says_so(fleet):
    entry = ops.AssetEntry(AssetConfig(name="pump", topics=("t",)), "gateway", uploaded(fleet))
    [job] = apply_assets(fleet, ops.ApplyAssets((entry,)), "test")
    assert view(fleet, "pump").problems == ()
    cancel_job(fleet, ops.CancelJob(job.id), "test")
    assert "none is on its way" in view(fleet, "pump").problems[0]


def test_later_files_are_read_as_the_assets_messages_are(fleet):
    payload = PayloadOptions(timezone="Europe/Berlin", rename={"FT1": "flow"})
    apply(fleet, "pump", "pump", payload=payload)
    job = train(fleet, ops.Train("pump", uploaded(fleet, ignore=("id",))), "ana")
    task = asyncio.run(Runner(fleet)._task(fleet.jobs.records[job.id], None))
    assert task.table == TableOptions(
        timezone="Europe/Berlin", rename={"FT1": "flow"}, ignore=("id",)
    )


def test_accepting_an_open_incident_says_nothing_of_later_rows(fleet):
    add_asset(fleet, "pump", "gateway", one_regime())
    report(fleet, trouble := incident("pump"))
    job = accept_incident(fleet, ops.AcceptIncident(trouble.id), "test")
    assert fleet.jobs.records[job.id].plan.span[1] <= wall_time()


def test_an_update_on_top_of_another_assets_candidate_is_a_candidate(fleet):
    lineage = add_asset(fleet, "first", "gateway", one_regime())
    add_asset(fleet, "second", "gateway", lineage=lineage)
    set_shadow(fleet, ops.SetShadow("first", add_version(fleet, "first", two_regimes())), "test")
    report(fleet, trouble := incident("second"))
    job = accept_incident(fleet, ops.AcceptIncident(trouble.id), "test")
    content = two_regimes().to_bytes()
    outcome = Packaged.from_bytes(content), Trained(content, (), "cpu", 0)
    Runner(fleet)._deploy(fleet.jobs.records[job.id], 2, *outcome)
    assert (view(fleet, "second").model, view(fleet, "second").shadow) == (1, 3)


def test_only_the_incidents_that_an_agent_still_knows_stay_open(fleet):
    add_asset(fleet, "pump", "gateway", one_regime())
    add_asset(fleet, "fan", "other", one_regime())
    intake, known = IncidentIntake(fleet), incident("pump", 1)
    fleet.incidents.record("other", msgspec.structs.replace(known, asset="fan"))  # the same id
    asyncio.run(intake.take("gateway", list(map(msgspec.json.encode, (known, incident("pump"))))))
    intake.reconcile("gateway", {known.id: "pump"})
    still_open = find(fleet.store, ops.ListIncidents(state="open"))
    assert sorted((each.asset, each.start) for each in still_open) == [
        ("fan", known.start),
        ("pump", known.start),
    ]


def test_an_operator_closes_the_incident_of_an_agent_that_is_gone(fleet):
    add_asset(fleet, "pump", "gateway", one_regime())
    report(fleet, trouble := incident("pump"))
    fleet.links.disconnect("gateway")
    closed = close_incident(fleet, ops.CloseIncident(trouble.id), "ana")
    assert (closed.state, closed.revision) == ("closed", 2)
    assert closed.summary.endswith("(closed by ana)")


def test_check_rows_are_filed_under_the_regime_that_their_file_joined():
    model = two_regimes().with_manifest(lineage=(Step(action="train", regimes=("slow", "fast")),))
    assert _regime_of(model, "slow again", pump(200)) == "slow"
    assert _regime_of(model, "fast again", pump(200, speed=FAST)) == "fast"
