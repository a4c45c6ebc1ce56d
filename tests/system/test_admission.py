"""Who is let in, and what each may see and say."""

import socket
import ssl
import time
from dataclasses import replace
from datetime import timedelta

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.processes import Agent, Server, error_line, run
from tests.support.stand_in import (
    StandIn,
    admitted,
    assign,
    dial,
    fleet_of,
    health_of,
    incident_of,
    join,
    refusal_of,
    request_for,
    state_of,
    token_for,
)
from tests.support.waiting import eventually
from wheeltap_proto.credentials import Credentials, new_key
from wheeltap_proto.model import Model
from wheeltap_proto.transport import CLIENT_OPTIONS
from wheeltap_proto.v1.control_pb2 import Chunk, Operation
from wheeltap_proto.v1.control_pb2_grpc import ControlStub
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.access.authority import Authority, Subject

LIST_AGENTS = Operation(name=ops.ListAgents.name())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("admission") / "server"
    with Server(folder, "--public-name", "wheeltap.plant.test", trains=False) as running:
        yield running


def issued_by(server, *subject, seconds=3600):
    """A certificate from the server's own CA that the server never gave out."""
    return Authority(server.data.authority).issue(Subject(*subject), timedelta(seconds=seconds))


def incidents(server, asset):
    return server.perform(ops.ListIncidents(asset=asset))


def test_an_unknown_agent_is_refused(server, tmp_path):
    known = admitted(server, "known")
    foreign = Authority(tmp_path / "other.pem").issue(Subject.of(known.certificate))
    assert "UNAVAILABLE" in refusal_of(lambda: StandIn(server, replace(foreign, ca=known.ca)))
    for subject in (("agent", "stranger"), ("agent", "known", "guessed")):
        stranger = issued_by(server, *subject)
        assert "PERMISSION_DENIED" in refusal_of(lambda: StandIn(server, stranger))  # noqa: B023
    with StandIn(server, known) as agent:
        assert agent.assets == []


def test_a_revoked_agent_is_cut_off_and_stays_out(server):
    token, key = token_for(server, "revoked"), new_key()
    own = join(server, token, key)
    with StandIn(server, own) as agent:
        server.perform(ops.RevokeAgent("revoked"))
        assert "revoked" in refusal_of(lambda: next(agent.call))
    assert "revoked" in refusal_of(lambda: fleet_of(server, own).Renew(request_for(new_key())))
    assert "revoked" in refusal_of(lambda: join(server, token, key))
    admitted(server, "revoked")
    assert "revoked or replaced" in refusal_of(lambda: StandIn(server, own))
    assert "refused the agent revoked at" in server.log


def test_a_token_admits_one_key(server):
    token, key = token_for(server, "once"), new_key()
    join(server, token, key)
    assert "used already" in refusal_of(lambda: join(server, token))
    assert join(server, token, key).name == "once"  # as when the first answer is lost
    audit = server.perform(ops.ListAudit(1000))
    assert [entry.action for entry in audit if entry.actor == "agent once"] == ["join"]


def test_a_token_is_good_for_joining_only_and_until_the_next(server):
    older, token = token_for(server, "eager"), token_for(server, "eager")
    assert "replaced" in refusal_of(lambda: join(server, older))
    assert "role is join" in refusal_of(lambda: StandIn(server, token))
    weak = ec.generate_private_key(ec.SECP192R1())
    assert "not valid" in refusal_of(lambda: join(server, token, weak))


def test_an_expired_token_is_refused_even_on_an_open_connection(server):
    token = token_for(server, "late", "3s")
    channel = fleet_of(server, token)
    assert "role is join" in refusal_of(lambda: channel.Renew(request_for(new_key())))
    eventually(lambda: token.has_expired)
    assert "expired" in refusal_of(lambda: channel.Join(request_for(new_key())))
    assert refusal_of(lambda: join(server, token))
    assert [a.status for a in server.perform(ops.ListAgents()) if a.name == "late"] == ["invited"]


def test_a_stream_ends_with_its_certificate(server):
    subject = Subject.of(admitted(server, "fading").certificate)
    with StandIn(server, issued_by(server, *subject, seconds=4)) as agent:
        assert "hung up" in refusal_of(lambda: next(agent.call))


def test_a_certificate_says_what_the_token_did_whatever_is_asked_for(server):
    token = token_for(server, "Pumpe Süd, O=x")
    own = join(server, token, subject=Subject("operator", "operator").to_name())
    assert Subject.of(own.certificate) == ("agent", "Pumpe Süd, O=x", token.grant)


def test_an_agent_gets_and_reports_only_its_own_assets(server, pump_model, network_model):
    assign(server, "mine", "north", pump_model)
    assign(server, "theirs", "south", network_model)
    assign(server, "their-{asset}", "south", topic="south/{asset}")
    with StandIn(server, admitted(server, "north")) as north:
        assert (north.assets, north.models) == (["mine"], {Model.load(pump_model).version})
        north.report(incident_of("mine"), incident_of("theirs"), incident_of("nobody's"))
        found = state_of("their-x", member_of=("their-{asset}", "x"))
        north.send(health_of(state_of("mine", score=7), state_of("theirs", score=7), found))
        assets = {asset.name: asset for asset in server.perform(ops.ListAssets())}
    assert (assets["mine"].state.score, assets["mine"].state.agent) == (7, "north")
    assert assets["theirs"].state is None
    assert "their-x" not in assets
    assert [len(incidents(server, name)) for name in ("mine", "theirs", "nobody's")] == [1, 0, 0]


def test_an_agent_cannot_hide_or_close_the_incident_of_another(server):
    assign(server, "moved", "former")
    assign(server, "other", "former")
    assign(server, "moved", "present")
    first, second = incident_of("moved", 1), incident_of("moved", 2)
    with (
        StandIn(server, admitted(server, "former")) as former,
        StandIn(server, admitted(server, "present")) as present,
    ):
        former.report(incident_of("other", id=first.id, revision=99))
        present.report(first, first, second)
        former.report(incident_of("moved", 2, revision=99, state="closed"))
    still_open = server.perform(ops.ListIncidents(asset="moved", state="open"))
    assert [incident.start for incident in still_open] == [second.start, first.start]


def test_two_machines_with_one_certificate_are_told(server):
    own = admitted(server, "cloned")
    with StandIn(server, own) as first, StandIn(server, own):
        assert "another machine connected" in refusal_of(lambda: next(first.call))


def test_only_the_operator_of_this_run_may_operate(server):
    address, own = f"127.0.0.1:{server.port}", admitted(server, "ambitious")
    nameless = grpc.ssl_channel_credentials(own.ca_pem)
    for code, channel in (
        ("UNAVAILABLE", grpc.insecure_channel(address, CLIENT_OPTIONS)),
        ("UNAVAILABLE", grpc.secure_channel(address, nameless, CLIENT_OPTIONS)),
        ("PERMISSION_DENIED", dial(server, own)),
        ("PERMISSION_DENIED", dial(server, token_for(server, "ambitious"))),
        ("UNAUTHENTICATED", dial(server, issued_by(server, "operator", "operator"))),
    ):
        with channel:
            control = ControlStub(channel)
            assert code in refusal_of(lambda: list(control.Perform(LIST_AGENTS)))  # noqa: B023
            assert code in refusal_of(lambda: control.Upload(iter([Chunk()])))  # noqa: B023
    with dial(server, Credentials.from_pem(server.data.operator.read_bytes())) as channel:
        assert b"ambitious" in next(ControlStub(channel).Perform(LIST_AGENTS)).data


def test_an_agent_does_not_talk_to_a_server_with_another_ca(server, broker, tmp_path):
    token = Authority(tmp_path / "other.pem").issue(Subject("join", "lost")).to_token()
    options = "--server", f"127.0.0.1:{server.port}", "--token", token
    with Agent(tmp_path / "lost", broker.url, *options) as agent:
        agent.wait_for_log("is not the one that made this agent's token")
    assert not (agent.folder / "identity.pem").exists()


def test_an_agent_with_a_spent_or_expired_token_says_so_and_exits(server, broker, tmp_path):
    spent, expired = token_for(server, "spent"), token_for(server, "expired", "0s")
    join(server, spent)
    time.sleep(1)  # certificates count whole seconds
    for token, cause in ((spent, "used already"), (expired, "the join token expired")):
        options = "--server", f"127.0.0.1:{server.port}", "--token", token.to_token()
        result = run(*Agent(tmp_path / token.name, broker.url, *options).command)
        result.stderr = result.stderr.splitlines()[-1]
        assert cause in error_line(result)


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "wheeltap.plant.test"])
def test_any_tls_client_finds_the_certificate_right_for_the_address(server, name):
    ca = Credentials.from_pem(server.data.operator.read_bytes()).ca_pem.decode()
    context = ssl.create_default_context(cadata=ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2"])
    with (
        socket.create_connection(("127.0.0.1", server.port)) as plain,
        context.wrap_socket(plain, server_hostname=name) as secured,
    ):
        assert secured.version() == "TLSv1.3"
