"""Teaching a model further conversations, and models that have only those."""

from functools import cache

import pytest

from tests.support.site import (
    EVENT,
    HMI,
    HOUR,
    LAPTOP,
    LATER,
    NEW,
    OTHER_PLC,
    PLC,
    flow,
    incidents_of,
    logged,
    request,
    usual,
)
from tests.support.traffic import START
from wheeltap_edge.families.records.rows import are_involved
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.families.trial import try_model
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.training import TrainOptions
from wheeltap_server.fleet.incidents.approval import conversations_of
from wheeltap_server.inventory import inventory_of
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import forget, learn, train

ASSET = AssetConfig(name="net")
DAY = usual(end=EVENT + 300)


@cache
def plant():
    """From a conn log and a modbus log."""
    lines = usual(START, START + HOUR)
    logs = ([line for line in lines if ("func" in line) == asks] for asks in (False, True))
    return train([Dataset("plant", logged(log)) for log in logs], TrainOptions())


def accepted(incident, lines):
    records, ends = logged(lines), RecordSpec.of(plant().manifest).endpoints
    lesson = records.take(are_involved(records, ends, conversations_of(incident)))
    return learn(plant(), [Dataset("approved", lesson)], TrainOptions())


def test_of_several_logs_only_those_not_yet_learned_count():
    old, new = (Dataset(host, logged([flow(EVENT, host, PLC, 22)])) for host in (NEW, LAPTOP))
    model = learn(plant(), [old], TrainOptions(), regime="visits")
    model = learn(model, [old, new, new], TrainOptions(), regime="visits")
    assert model.manifest.regimes[-1].rows == 2
    assert model.manifest.findings[0] == f"Left out, as learned already: '{NEW}'."


def test_accepting_one_flow_approves_its_conversation_and_no_other():
    visit = [
        flow(EVENT, NEW, PLC, 22, sent=90_000),
        request(EVENT + 1, NEW, func="WRITE_SINGLE_COIL"),
    ]
    visitor, write = incidents_of(plant(), DAY + visit)
    model = accepted(visitor, DAY + visit)
    assert model.graph == plant().graph
    again = [flow(time, NEW, PLC, 22, sent=90_000) for time in range(int(LATER), int(EVENT), 20)]
    assert incidents_of(model, DAY + again) == []
    assert [i.id for i in incidents_of(model, DAY + visit)] == [write.id]
    assert len(incidents_of(model, [*DAY, flow(EVENT, NEW, OTHER_PLC, 22, sent=90_000)])) == 1
    assert len(incidents_of(forget(model, "approved"), DAY + visit)) == 2

    old, new = open_detector(plant(), ASSET), open_detector(model, ASSET)
    old.feed(logged(DAY + visit))
    new.restore(old.snapshot())
    ended = new.feed(logged(usual(EVENT + 300, EVENT + 360))).incidents
    assert [(i.id, i.state) for i in ended] == [(visitor.id, "closed")]


def test_accepting_a_write_approves_just_that_address():
    def written(address):
        return [*DAY, request(EVENT, func="WRITE_SINGLE_REGISTER", address=address, quantity=1)]

    [write] = incidents_of(plant(), written(4))
    model = accepted(write, written(4))
    assert [len(incidents_of(model, written(address))) for address in (4, 5)] == [0, 1]


def test_accepting_a_request_leaves_its_conversations_flows_watched():
    lines = [*DAY, request(EVENT, target=PLC, func="WRITE_SINGLE_COIL")]
    model = accepted(*incidents_of(plant(), lines), lines)
    [incident] = incidents_of(model, [*DAY, flow(EVENT, HMI, PLC, sent=500_000)])
    assert "unlike any normal traffic (sent_" in incident.summary


def test_a_silence_or_a_whole_scan_cannot_be_accepted():
    scan = [flow(EVENT + port, NEW, PLC, port, received=0) for port in range(50)]
    quiet = [line for line in DAY if line["ts"] < EVENT or line["id.resp_h"] != PLC]
    for lines in (DAY + scan, quiet):
        [incident] = incidents_of(plant(), lines)
        with pytest.raises(WheeltapError, match="allow rule"):
            conversations_of(incident)


def test_training_names_the_writes_that_it_takes_for_normal_and_each_hosts_role():
    assert f"Check that a write is normal from {HMI} to {OTHER_PLC}." in plant().manifest.findings
    hosts = inventory_of(RecordSpec.of(plant().manifest).baselines.values()).hosts
    roles = [host.role for host in hosts]
    assert roles == ["server", "master", "client", "controller", "controller"]


def test_a_model_of_requests_alone_runs_and_gains_networks_once_there_are_flows():
    requests = Dataset("polls", logged([line for line in DAY if "func" in line]))
    model = train([requests], TrainOptions())
    try_model(model, ASSET)
    assert {i.traffic.source for i in incidents_of(model, DAY)} == {HMI, LAPTOP}
    model = learn(model, [Dataset("flows", logged(DAY))], TrainOptions())
    assert (bool(model.graph), incidents_of(model, DAY)) == (True, [])
    assert forget(model, "flows").graph == b""
