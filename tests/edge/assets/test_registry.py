from contextlib import closing
from unittest.mock import Mock

import msgspec
import pytest

from tests.support.gateway import Gateway
from tests.support.payloads import MILLIS, NOW, message
from tests.support.signal_models import FLOW, NAMES, one_regime, pump, shifted, two_regimes
from tests.support.traffic import unlabelled_model
from wheeltap_edge.uplink.client import ServerClient
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload
from wheeltap_proto.v1.fleet_pb2 import ToAgent

DOUBLE = 10


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    with closing(gateway.state):
        yield gateway


@pytest.fixture
def alarmed(gateway):
    gateway.assign([gateway.assigned(one_regime())])
    samples = shifted(pump(150), FLOW, slice(100, None), 30)
    rows = [
        dict(zip(NAMES, values, strict=True), time=time)
        for time, values in zip(samples.times.tolist(), samples.values.tolist(), strict=True)
    ]
    gateway.take(*(message(msgspec.json.encode(row), "plant/pump") for row in rows))
    assert {report.state for report in gateway.reports} == {"open"}
    return gateway


def assert_closed(reports):
    *_, before, last = reports
    assert (last.id, last.state, last.revision) == (before.id, "closed", before.revision + 1)


def test_an_asset_that_leaves_closes_its_incident(alarmed):
    alarmed.assign([])
    assert_closed(alarmed.reports)


def test_an_asset_that_left_while_the_agent_was_down_is_closed_and_forgotten(alarmed):
    alarmed.restart()
    alarmed.assign([alarmed.assigned(name="fan")])
    assert_closed(alarmed.reports)
    assert alarmed.state.history.assets() == {"fan"}


def test_a_model_of_another_kind_closes_the_incident(alarmed):
    alarmed.assign([alarmed.assigned(unlabelled_model())])
    assert_closed(alarmed.reports)


def test_a_kill_and_another_model_close_the_incident(alarmed):
    alarmed.restart()
    alarmed.assign([alarmed.assigned(two_regimes())])
    assert_closed(alarmed.reports)


def test_an_incident_goes_on_through_a_kill_and_then_an_update(alarmed):
    alarmed.restart()
    alarmed.assign([alarmed.assigned(one_regime())])
    alarmed.assign([alarmed.assigned(two_regimes())])
    assert (alarmed.reports[-1].state, alarmed.describe()[0].status) == ("open", "anomaly")


def test_an_asset_that_was_added_again_unheard_starts_from_nothing(alarmed):
    # It is never started, so it dials nothing.
    context = Mock(state=alarmed.state, assets=alarmed.assets)
    server = ServerClient(context, "127.0.0.1:1", Mock(), alarmed.assign)
    again = msgspec.json.encode([alarmed.assigned()])
    server._stream.events.append(ToAgent(assignment_json=again))
    server.poll(NOW)
    assert (alarmed.describe()[0].model, alarmed.describe()[0].status) == (None, "waiting")
    assert alarmed.state.history.page("pump", 0, 2**62, 0)[0] == []


def test_sparkplug_aliases_outlive_the_first_model(gateway):
    def sent(kind, second, **metric):
        metrics = [Metric(alias=1, double_value=30, **metric)]
        payload = Payload(timestamp=MILLIS + 1000 * second, metrics=metrics)
        return message(payload.SerializeToString(), f"spBv1.0/Mill/{kind}/gw1/pump7")

    gateway.assign([gateway.assigned(topic="spBv1.0/Mill/#")])
    gateway.take(sent("DBIRTH", 0, name=b"flow", datatype=DOUBLE))
    gateway.assign([gateway.assigned(one_regime(), topic="spBv1.0/Mill/#")])
    gateway.take(sent("DDATA", 1))
    assert gateway.describe()[0].reasons == {}


def test_a_match_whose_name_is_taken_is_not_ignored_in_silence(gateway):
    kinds = "pumps", "fans"
    gateway.assign([gateway.assigned(topic=f"{kind}/{{asset}}", name=kind) for kind in kinds])
    assert gateway.assets.route("pumps/1", NOW)
    assert not gateway.assets.problems
    assert not gateway.assets.route("fans/1", NOW)
    assert "ignoring 'fans/1'" in gateway.assets.problems[0]
