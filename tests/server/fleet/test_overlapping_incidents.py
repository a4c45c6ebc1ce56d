"""What is said of one incident is not said of another that was open meanwhile."""

from dataclasses import replace

import pytest

from tests.server.fleet.test_naming import live_after_jobs
from tests.server.fleet.test_orders import finish, imported
from tests.support import staged_fleet as staged
from tests.support.console import ask
from tests.support.signal_models import (
    AMPS,
    FLOW,
    HEAD,
    HEAT,
    incidents,
    one_regime,
    pump,
    shifted,
    trained,
)
from wheeltap_proto.errors import UpdateRefusedError
from wheeltap_proto.times import to_datetime, to_micros
from wheeltap_server.api import operations as ops


def rubbing(seed=1):
    return shifted(pump(900, seed), AMPS, slice(700, 760), 2)


@pytest.fixture
def both(fleet):
    """The pump has long run hot, and then rubs for a minute."""
    rows = shifted(rubbing(), HEAT, slice(100, None), 6)
    found = incidents(one_regime(), rows)
    with fleet.store.transaction():
        staged.connect_agent(fleet, "gateway", rows)
        staged.add_asset(fleet, "pump", "gateway", one_regime(), latest=to_datetime(rows.times[-1]))
        staged.report(fleet, *found)
    return found


def test_accepting_an_incident_learns_no_row_of_another(fleet, both):
    hot, rubs = both
    with pytest.raises(UpdateRefusedError, match=f"incident {hot.id} .heat is"):
        ask(fleet, ops.AcceptIncident(rubs.id))
    assert fleet.incidents.get(rubs.id).acknowledged_by is None
    job = ask(fleet, ops.AcceptIncident(hot.id))
    assert fleet.jobs.records[job.id].plan.span == (to_micros(hot.start), to_micros(rubs.start) - 1)
    assert finish(fleet, job, staged.taught(one_regime(), "hot")).error is None
    assert ask(fleet, ops.AcceptIncident(rubs.id)).id == job.id + 1


def test_force_learns_all_the_rows(fleet, both):
    _, rubs = both
    job = ask(fleet, ops.AcceptIncident(rubs.id, force=True))
    assert fleet.jobs.records[job.id].plan.span == (to_micros(rubs.start), to_micros(rubs.end))


def test_a_name_is_taught_without_the_other_fault(fleet, both):
    _, rubs = both
    ask(fleet, ops.ConfirmIncident(rubs.id, fault_name="rubbing"))
    model = live_after_jobs(fleet)
    found = incidents(model, shifted(rubbing(seed=2), HEAT, slice(100, None), 6))
    assert [each.class_ for each in found] == ["unknown", "rubbing"]
    assert [each.class_ for each in incidents(model, rubbing(seed=3))] == ["rubbing"]


def test_catching_the_other_fault_does_not_pass_for_catching_the_confirmed_one(fleet, both):
    _, rubs = both
    ask(fleet, ops.ConfirmIncident(rubs.id))
    rows = pump(600)
    without_amps = replace(rows, names=(FLOW, HEAD, HEAT), values=rows.values[:, [0, 1, 3]])
    with pytest.raises(UpdateRefusedError, match="would miss confirmed fault 1"):
        imported(fleet, trained(without_amps))


def test_a_confirmed_fault_does_not_keep_the_other_from_being_learned(fleet, both):
    hot, rubs = both
    ask(fleet, ops.ConfirmIncident(rubs.id))
    ask(fleet, ops.AcceptIncident(hot.id))
    later = shifted(rubbing(seed=2), HEAT, slice(None), 6)
    [incident] = incidents(live_after_jobs(fleet), later)
    assert incident.signals[0].name == AMPS
