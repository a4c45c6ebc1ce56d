"""Confirming a fault with a name. A worker's part is run in this process."""

import asyncio

import pytest

from tests.support import history
from tests.support import staged_fleet as staged
from tests.support.console import ask
from tests.support.signal_models import incidents
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import SECOND, to_datetime
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.jobs.runner import Runner
from wheeltap_server.fleet.jobs.work import perform
from wheeltap_server.learn.progress import unreported


@pytest.fixture
def trouble(fleet):
    incident = staged.incident("pump", history.START + 301 * SECOND, lasted=60 * SECOND)
    rows = history.with_fault("amps", 2)
    rows.values[150:200, 2] += 2  # another fault, in the rows that warm the detector up
    with fleet.store.transaction():
        staged.connect_agent(fleet, "gateway", rows)
        latest = to_datetime(history.START + 399 * SECOND)
        staged.add_asset(fleet, "pump", "gateway", history.pump_model(), latest=latest)
        staged.report(fleet, incident)
    return incident.id


def live_after_jobs(fleet):
    async def on_a_worker(job, make_task, spool, note):
        return perform(await make_task(), 0, unreported, None)

    fleet.ray.run = on_a_worker
    for record in fleet.jobs.unfinished():
        asyncio.run(Runner(fleet)._run(record))
        assert fleet.jobs.view(record.view.id).error is None
    asset = fleet.assets.named("pump")
    return fleet.lineages.scoring_model(asset.lineage, asset.live)


def test_a_confirmed_incident_teaches_its_name_until_it_is_withdrawn(fleet, trouble):
    confirm = ops.ConfirmIncident(trouble, fault_name="rubbing")
    fault = ask(fleet, confirm)
    assert ask(fleet, confirm).job == fault.job
    model = live_after_jobs(fleet)
    [later] = incidents(model, history.with_fault("amps", 3, seed=2))
    assert (later.class_, later.earlier_case.incident) == ("rubbing", trouble)
    assert incidents(model, history.with_fault("pressure", 2))[0].class_ == "unknown"
    assert ask(fleet, confirm).job is None
    ask(fleet, ops.WithdrawFault(fault.id))
    assert live_after_jobs(fleet).faults == ()


def test_a_name_is_changed_taught_to_a_new_model_and_forgotten(fleet, trouble):
    ask(fleet, ops.ConfirmIncident(trouble))
    assert fleet.jobs.unfinished() == []
    for name in ("rubing", "rubbing"):
        ask(fleet, ops.ConfirmIncident(trouble, fault_name=name))
    assert live_after_jobs(fleet).faults == ("rubbing",)
    staged.connect_agent(fleet, "gateway", history.pump(seed=3))
    ask(fleet, ops.Train("pump", span=ops.Span(end=to_datetime(history.START + 250 * SECOND))))
    assert live_after_jobs(fleet).faults == ("rubbing",)
    assert ask(fleet, ops.ListVersions("pump"))[-1].step.action == "train"
    ask(fleet, ops.ForgetName("pump", "rubbing"))
    assert live_after_jobs(fleet).faults == ()
    assert [fault.name for fault in ask(fleet, ops.ListFaults("pump"))] == [None]


def test_names_that_came_from_files_outlast_a_new_training(fleet):
    with fleet.store.transaction():
        staged.connect_agent(fleet, "gateway", history.pump(seed=3))
        staged.add_asset(fleet, "pump", "gateway", history.named_model())
    ask(fleet, ops.Train("pump", span=ops.Span(end=to_datetime(history.START + 399 * SECOND))))
    model = live_after_jobs(fleet)
    assert [step.action for step in model.manifest.lineage] == ["train"]
    for by, name in ((2, "rubbing"), (-2, "dry running")):
        assert incidents(model, history.with_fault("amps", by))[0].class_ == name


def test_a_name_that_is_refused_changes_nothing(fleet, trouble):
    with pytest.raises(WheeltapError, match="no fault named 'leak'"):
        ask(fleet, ops.ForgetName("pump", "leak"))
    with pytest.raises(WheeltapError, match="choose another"):
        ask(fleet, ops.ConfirmIncident(trouble, fault_name="unknown"))
    assert ask(fleet, ops.ListFaults("pump")) == []
