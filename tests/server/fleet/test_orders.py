"""An order does what it was given for, once, or is refused. No model goes live unchecked."""

import asyncio

import numpy as np
import pytest
from msgspec.structs import replace

from tests.server.fleet.test_assets import apply, uploaded, view
from tests.support import history
from tests.support import staged_fleet as staged
from tests.support.console import ask
from tests.support.stand_in import health_of, state_of
from wheeltap_edge.readings import BAD, Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import NotFoundError, UpdateRefusedError, WheeltapError
from wheeltap_proto.incident import Evidence
from wheeltap_proto.model import Model
from wheeltap_proto.times import HOUR, SECOND, to_datetime
from wheeltap_server.api import operations as ops
from wheeltap_server.api.errors import ChangedError
from wheeltap_server.fleet.agents.health_reports import take_health
from wheeltap_server.fleet.incidents.intake import IncidentIntake


def at(seconds):
    return to_datetime(history.START + seconds * SECOND)


@pytest.fixture
def model():
    return history.pump_model()


@pytest.fixture
def trouble(fleet, model):
    """A watched pump, and the incident of its fault."""
    incident = staged.incident("pump", history.START + 300 * SECOND, lasted=60 * SECOND)
    with fleet.store.transaction():
        staged.connect_agent(fleet, "gateway", history.pump(seed=1, fault=slice(300, 360)))
        staged.add_asset(fleet, "pump", "gateway", model, latest=at(399), scored=400)
        staged.report(fleet, incident)
    return incident.id


def finish(fleet, job, model=None):
    return asyncio.run(staged.finish_job(fleet, job.id, model))


def imported(fleet, model, **options):
    async def content():
        yield model.to_bytes()

    upload = ops.UploadedFile(asyncio.run(fleet.uploads.receive(content())), "pump.wtm")
    return ask(fleet, ops.ImportModel("pump", upload, **options))


def judgement(fleet, incident):
    return fleet.incidents.get(incident).judgement


@pytest.mark.parametrize("names", [("a", "b", "c"), ("flow", "amps", "torque")])
def test_a_model_of_other_signals_goes_live_by_no_road_unless_forced(fleet, trouble, model, names):
    other, refusal = staged.renamed(model, *names), f"'{names[2]}', which pump does not send"
    job = finish(fleet, ask(fleet, ops.Train("pump", uploaded(fleet))), other)
    assert (job.was_refused, refusal in job.error) == (True, True)
    with pytest.raises(UpdateRefusedError, match=refusal):
        imported(fleet, other)
    assert imported(fleet, other, shadow=True) == 2
    with pytest.raises(UpdateRefusedError, match=refusal):
        ask(fleet, ops.Promote("pump"))
    ask(fleet, ops.Promote("pump", force=True))
    ask(fleet, ops.Promote("pump", 1))
    fleet.links.disconnect("gateway")  # then the live model says what is sent
    with pytest.raises(UpdateRefusedError, match=refusal):
        ask(fleet, ops.RollBack("pump"))
    assert view(fleet, "pump").model == 1


def test_a_model_that_names_signals_by_their_topics_passes(fleet, trouble, model):
    assert imported(fleet, staged.renamed(model, "pump/flow", "motor/Amps", "pressure")) == 2


def test_a_model_that_scores_none_of_the_recent_rows_is_refused(fleet, trouble, model):
    rows, broken = history.pump(), ("a", "b", "c")
    values = np.c_[rows.values, np.full((len(rows), 3), BAD)]
    staged.connect_agent(fleet, "gateway", Samples((*rows.names, *broken), rows.times, values))
    with pytest.raises(UpdateRefusedError, match="scores none of the recent rows"):
        imported(fleet, staged.renamed(model, *broken))


def test_a_fault_that_is_confirmed_while_a_job_runs_still_binds_it(fleet, trouble, model):
    job = ask(fleet, ops.Train("pump", uploaded(fleet)))
    ask(fleet, ops.ConfirmIncident(trouble))
    del fleet.links.states["pump"]  # so only the fault speaks against it
    assert "would miss confirmed fault 1" in finish(fleet, job, staged.renamed(model, *"abc")).error


def test_accepting_and_confirming_exclude_each_other(fleet, trouble, model):
    job = ask(fleet, ops.AcceptIncident(trouble), "ana")
    for command in (ops.ConfirmIncident(trouble), ops.ConfirmSpan("pump", ops.Span(at(310)))):
        with pytest.raises(UpdateRefusedError, match="ana has said that those rows are normal"):
            ask(fleet, command)
    finish(fleet, job, staged.taught(model, "high"))
    with pytest.raises(UpdateRefusedError, match="was accepted as normal"):
        ask(fleet, ops.ConfirmIncident(trouble))
    assert ask(fleet, ops.ListFaults("pump")) == []

    ask(fleet, ops.RollBack("pump"))
    assert judgement(fleet, trouble) is None
    ask(fleet, ops.ConfirmIncident(trouble))
    with pytest.raises(UpdateRefusedError, match="is a confirmed fault"):
        ask(fleet, ops.AcceptIncident(trouble, force=True))


def test_each_act_is_the_same_when_repeated_and_can_be_undone(fleet, trouble, model):
    assert [ask(fleet, ops.Acknowledge(trouble), n).acknowledged_by for n in "ab"] == ["a", "a"]
    assert ask(fleet, ops.Unacknowledge(trouble)).acknowledged_by is None

    assert [ask(fleet, ops.ConfirmIncident(trouble)).id for _ in "12"] == [1, 1]
    assert [ask(fleet, ops.ConfirmSpan("pump", ops.Span(at(9), at(99)))).id for _ in "12"] == [2, 2]
    for _ in "12":
        ask(fleet, ops.WithdrawFault(1))
    assert judgement(fleet, trouble) is None
    with pytest.raises(NotFoundError):
        ask(fleet, ops.WithdrawFault(3))

    first, second = (ask(fleet, ops.AcceptIncident(trouble)) for _ in "12")
    finish(fleet, first, lesson := staged.taught(model, "high"))
    assert first.id == second.id == ask(fleet, ops.AcceptIncident(trouble)).id
    forget = staged.taught(model, "high").manifest.lineage[-1]
    forgot = model.with_manifest(
        lineage=(*lesson.manifest.lineage, replace(forget, action="forget"))
    )
    first, second = (ask(fleet, ops.ForgetRegime("pump", "high")) for _ in "12")
    assert (first.id, judgement(fleet, trouble)) == (second.id, "normal")
    finish(fleet, first, forgot)
    assert judgement(fleet, trouble) is None


def test_a_rollback_goes_to_the_version_that_it_names_or_nowhere(fleet, trouble, model):
    for regime in "ab":
        imported(fleet, staged.taught(model, regime))
    assert [ask(fleet, ops.RollBack("pump", version=2)) for _ in "12"] == [["pump"], []]
    with pytest.raises(ChangedError):
        ask(fleet, ops.RollBack("pump", version=3))
    assert view(fleet, "pump").model == 2


def test_a_range_without_rows_is_no_fault(fleet, trouble):
    with pytest.raises(WheeltapError, match="keeps no rows of pump from that time"):
        ask(fleet, ops.ConfirmSpan("pump", ops.Span(at(450), at(500))))


def test_an_update_builds_on_the_live_version_while_an_older_one_is_in_shadow(
    fleet, trouble, model
):
    imported(fleet, second := staged.taught(model, "high"))
    ask(fleet, ops.SetShadow("pump", 1))
    job = ask(fleet, ops.AcceptRows("pump", uploaded(fleet)))
    assert finish(fleet, job, staged.taught(second, "low")).base == 2
    assert view(fleet, "pump").model == 3


def test_a_full_model_file_brings_the_weights_that_an_agents_copy_lacked(fleet, trouble, model):
    full = staged.taught(model, "high")
    for each in (full.for_agent(), full, full.for_agent()):
        imported(fleet, each)
    assert Model.from_bytes(ask(fleet, ops.ExportModel("pump"))).state == full.state != b""


def test_a_bad_file_does_not_end_a_baseline(fleet):
    staged.connect_agent(fleet, "gateway")
    apply(fleet, "pump", "t")
    full = health_of(state_of("pump", status="collecting", collected_seconds=1e6)).health_json
    job = ask(fleet, ops.Train("pump", uploaded(fleet)))
    take_health(fleet, "gateway", full)
    assert len(fleet.jobs.records) == 1
    assert finish(fleet, job).state == "failed"
    assert (view(fleet, "pump").is_training, view(fleet, "pump").problems) == (True, ())
    take_health(fleet, "gateway", full)
    assert fleet.jobs.view(2).actor == "baseline"


def test_what_a_pattern_found_stays_removed_and_frees_its_place(fleet, monkeypatch):
    monkeypatch.setattr("wheeltap_server.fleet.handlers.assets.MAX_ASSETS", 3)
    staged.connect_agent(fleet, "gateway")
    apply(fleet, "fan-{asset}", "fans/{asset}")
    found = health_of(*(state_of(f"fan-{n}", member_of=("fan-{asset}", n)) for n in "12"))
    take_health(fleet, "gateway", found.health_json)
    ask(fleet, ops.RemoveAsset("fan-1"))
    take_health(fleet, "gateway", found.health_json)
    apply(fleet, "pump", "t")
    assert sorted(fleet.assets.records) == ["fan-2", "fan-{asset}", "pump"]
    assert fleet.assets.assigned(fleet.assets.records["fan-{asset}"]).removed == ("1",)


def test_an_asset_that_takes_a_removed_ones_name_starts_afresh(fleet, trouble, model):
    finish(fleet, ask(fleet, ops.Train("pump", uploaded(fleet))))
    revision = view(fleet, "pump").revision
    ask(fleet, ops.RemoveAsset("pump"))
    entry = ops.AssetEntry(AssetConfig(name=" pump ", topics=(" plant/x ",)), "gateway")
    ask(fleet, ops.ApplyAssets((entry,)))
    assert (ask(fleet, ops.ListJobs("pump")), view(fleet, "pump").problems) == ([], ())
    assert view(fleet, "pump").config.topics == ("plant/x",)
    for command in (ops.RemoveAsset("pump", revision), ops.ConfirmIncident(trouble)):
        with pytest.raises(ChangedError):
            ask(fleet, command)


@pytest.mark.parametrize("how", ["by a revision", "by its list"])
def test_an_incident_reopens_if_its_agent_still_has_it_open(fleet, how):
    staged.add_asset(fleet, "pump", "gateway")
    staged.report(fleet, lasting := staged.incident("pump"))
    assert ask(fleet, ops.CloseIncident(lasting.id)).revision == 2
    staged.report(fleet, lasting)  # sent again, which says nothing of now
    assert fleet.incidents.get(lasting.id).state == "closed"
    if how == "by a revision":
        staged.report(fleet, replace(lasting, revision=2))
    else:
        IncidentIntake(fleet).reconcile("gateway", {lasting.id: "pump"})
    reopened = fleet.incidents.get(lasting.id)
    assert (reopened.state, reopened.revision, reopened.summary) == ("open", 3, lasting.summary)
    staged.report(fleet, replace(lasting, revision=3, state="closed"))
    assert fleet.incidents.get(lasting.id).revision == 4


def test_a_new_culprit_ends_shelving_and_refuses_orders_given_before_it(fleet):
    def blame(revision, *names):
        signals = tuple(Evidence(name, 1, 2) for name in names)
        staged.report(fleet, replace(first, revision=revision, signals=signals))
        return fleet.incidents.get(first.id)

    staged.report(fleet, first := staged.incident("pump"))
    ask(fleet, ops.Shelve(first.id))
    ask(fleet, ops.Acknowledge(first.id))
    cursor = fleet.incidents.last_change
    assert blame(2, "amps").is_shelved
    assert blame(3, "flow").is_shelved  # it was named at first
    assert fleet.incidents.news(cursor, 9)[0] == []
    worse = blame(4, "amps", "heat")
    assert (worse.is_quiet, worse.acknowledged_by) == (False, None)
    assert [each.revision for _, each in fleet.incidents.news(cursor, 9)[0]] == [4]
    with pytest.raises(ChangedError, match="has grown worse"):
        ask(fleet, ops.Shelve(first.id, revision=3))
    assert ask(fleet, ops.Shelve(first.id, revision=4)).is_shelved


def test_a_range_finds_each_incident_that_touches_it_once_on_any_page(fleet):
    hours = [(start, lasted) for start in range(0, 12, 2) for lasted in (0.1, 0.9, 3, None)]
    incidents = [
        staged.incident(f"p{n}", start * HOUR + n, lasted=lasted and int(lasted * HOUR))
        for n, (start, lasted) in enumerate(hours)
    ]
    staged.report(fleet, *incidents)
    since, until = to_datetime(int(6.5 * HOUR)), to_datetime(9 * HOUR)
    touching = [i.id for i in incidents if i.start < until and (i.end or until) >= since]
    for oldest_first in (True, False):
        query, found = ops.ListIncidents(since=since, until=until, limit=3), []
        while page := ask(fleet, replace(query, oldest_first=oldest_first)):
            found, query = found + [each.id for each in page], replace(query, before=page[-1].id)
        assert found == (touching if oldest_first else touching[::-1])


def test_a_range_is_learned_once_until_a_new_model_lacks_it(fleet, trouble, model):
    command = ops.AcceptRows("pump", span=ops.Span(at(290), at(370)))
    finish(fleet, job := ask(fleet, command), staged.taught(model, "high"))
    assert ask(fleet, command).id == ask(fleet, ops.AcceptIncident(trouble)).id == job.id
    finish(fleet, ask(fleet, ops.Train("pump", uploaded(fleet))), model)
    assert ask(fleet, ops.AcceptIncident(trouble)).state == "queued"
