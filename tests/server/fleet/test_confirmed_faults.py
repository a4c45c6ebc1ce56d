"""A model that would miss a confirmed fault goes live by no road, whatever its family."""

from functools import cache

import pytest
from msgspec.structs import replace

from tests.server.fleet.test_assets import uploaded, view
from tests.server.fleet.test_orders import finish, imported
from tests.support import history, site
from tests.support import staged_fleet as staged
from tests.support.console import ask
from wheeltap_proto.errors import UpdateRefusedError
from wheeltap_proto.times import SECOND, to_datetime
from wheeltap_server.api import operations as ops

REFUSAL = "would miss confirmed fault 1"


def in_signals():
    """The rows of a fault, a model that catches it, and one that does not."""
    model = history.pump_model()
    dull = model.with_manifest(spec=model.manifest.spec | {"threshold": 1e6})
    return history.pump(seed=1, fault=slice(300, 360)), model, dull


def in_traffic(*lines):
    """The HMI's polls are missing from the rows, so both models say that it is down."""
    day = site.usual(site.START, site.LATER)
    others = [line for line in site.usual() if line["id.orig_h"] != site.HMI]
    return site.logged([*others, *lines]), site.model_of(day), site.model_of([*day, lines[0]])


VISIT = site.flow(site.EVENT, site.LAPTOP, site.PLC, 22)
CHATTER = site.flow(site.EVENT, site.LAPTOP, "192.0.2.255", 137, proto="udp", received=0)


def outage(is_down, seconds=900, start=site.LATER):
    """Three hours, with a silence after the first ten minutes."""
    during = range(int(start) + 600, int(start) + 600 + seconds)
    lines = site.usual(start, start + 3 * site.HOUR)
    return [line for line in lines if not (is_down(line) and int(line["ts"]) in during)]


def hmi(line):
    return line["id.orig_h"] == site.HMI


def plc(line):
    return line["id.resp_h"] == site.PLC


def used_to(is_down, seconds):
    return site.model_of(outage(is_down, seconds, site.START))


FAULTS = {
    "a device down": cache(lambda: (site.logged(outage(plc)), used_to(plc, 0), used_to(plc, 600))),
    "signals": in_signals,
    "an attack beside routine news": cache(lambda: in_traffic(VISIT, CHATTER)),
    "a low incident": cache(lambda: in_traffic(CHATTER)),
}


@pytest.fixture(params=FAULTS)
def blind(request, fleet):
    """The asset runs version 2, with a confirmed fault that version 1, this model, misses."""
    rows, sharp, blind = FAULTS[request.param]()
    with fleet.store.transaction():
        staged.connect_agent(fleet, "gateway", rows)
        staged.add_asset(fleet, "pump", "gateway", blind)
    imported(fleet, sharp)
    span = ops.Span(to_datetime(rows.times.min()), to_datetime(rows.times.max() + SECOND))
    ask(fleet, ops.ConfirmSpan("pump", span))
    return blind


def test_no_job_may_lose_the_fault(fleet, blind):
    for order in (
        ops.Train("pump", uploaded(fleet)),
        ops.AcceptRows("pump", files=uploaded(fleet)),
        ops.ForgetRegime("pump", blind.manifest.regimes[0].name),
    ):
        job = finish(fleet, ask(fleet, order), blind)
        assert (job.was_refused, REFUSAL in job.error) == (True, True)
    assert view(fleet, "pump").model == 2


def test_nor_may_an_import_a_promotion_or_a_rollback(fleet, blind):
    with pytest.raises(UpdateRefusedError, match=REFUSAL):
        imported(fleet, blind)
    imported(fleet, blind, shadow=True)
    for order in (ops.Promote("pump"), ops.Promote("pump", 1), ops.RollBack("pump")):
        with pytest.raises(UpdateRefusedError, match=REFUSAL):
            ask(fleet, order)
    assert view(fleet, "pump").model == 2

    ask(fleet, ops.WithdrawFault(1))
    ask(fleet, ops.RollBack("pump"))
    assert view(fleet, "pump").model == 1


@pytest.mark.parametrize("is_down", [plc, hmi])
def test_a_confirmed_outage_binds_a_model_to_that_silence_alone(fleet, is_down):
    """The visit is the repair, and may well be taught."""
    sharp, lines = used_to(is_down, 0), [*outage(is_down), VISIT]
    [down] = [each for each in site.incidents_of(sharp, lines) if each.class_ == "device down"]
    during = [line for line in lines if down.start.timestamp() <= line["ts"] < site.EVENT + 900]
    with fleet.store.transaction():
        staged.connect_agent(fleet, "gateway", site.logged(during))
        staged.add_asset(fleet, "pump", "gateway", sharp)
        staged.report(fleet, replace(down, asset="pump"))
    assert ask(fleet, ops.ConfirmIncident(down.id)).kept == "the outage"
    with pytest.raises(UpdateRefusedError, match=REFUSAL):
        imported(fleet, used_to(is_down, 600))
    imported(fleet, site.model_of([*outage(is_down, 100, site.START), VISIT]))
    assert view(fleet, "pump").model == 2
