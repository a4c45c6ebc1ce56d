"""A real agent's certificate over time, with a life of seconds."""

import stat

import pytest

from tests.support.processes import Agent, Server, latest_state
from tests.support.pump import new_pump, send, with_faults
from tests.support.relay import Relay
from tests.support.stand_in import assign
from tests.support.waiting import eventually
from wheeltap_proto.credentials import Credentials
from wheeltap_server.api import operations as ops


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("renewal") / "server"
    folder.mkdir(0o755)
    with Server(folder, "--certificate-life", "12s", trains=False) as running:
        yield running


def identity_of(agent):
    path = agent.folder / "identity.pem"
    eventually(path.exists)
    return Credentials.from_pem(path.read_bytes())


def view_of(server, name):
    return next(agent for agent in server.perform(ops.ListAgents()) if agent.name == name)


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")]
    return [path for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]


def test_a_certificate_renews_itself_and_no_secret_leaks(server, broker, tmp_path):
    agent = server.agent("steady", tmp_path, broker.url)
    agent.folder.mkdir(0o755)
    token = agent.command[-1]
    with agent:
        first = identity_of(agent)
        agent.wait_for_log("renewed the certificate")
        agent.stop()
        (agent.folder / "identity.pem").chmod(0o644)
        agent.start()  # with the token that it has spent
        eventually(lambda: first.has_expired and view_of(server, "steady").status == "up")
        latest = identity_of(agent)
    assert latest.key.public_key() != first.key.public_key()
    assert "warning" not in agent.log
    assert open_to_others(agent.folder) + open_to_others(server.data.root) == []
    written = agent.log + server.log + str(server.perform(ops.ListAudit()))
    assert token[:30] not in written
    assert "PRIVATE KEY" not in written


def test_a_failed_renewal_is_reported_and_the_valid_certificate_serves(server, broker, tmp_path):
    with server.agent("cramped", tmp_path, broker.url) as agent:
        eventually(lambda: view_of(server, "cramped").status == "up")
        (agent.folder / "next-key.pem").mkdir()  # so that the next key cannot be written
        eventually(lambda: "cannot write" in str(view_of(server, "cramped").problems))
        (agent.folder / "next-key.pem").rmdir()
        agent.wait_for_log("renewed the certificate")


def test_an_old_token_does_not_shut_out_an_agent_that_has_joined(server, broker, tmp_path):
    stale = server.agent("reset", tmp_path, broker.url)
    with server.agent("reset", tmp_path, broker.url) as agent:
        identity_of(agent)
    with stale:
        stale.wait_for_log("ignoring the token")
        eventually(lambda: view_of(server, "reset").status == "up")


def test_an_agent_away_past_its_certificate_returns_with_its_outbox(
    server, broker, pump_model, tmp_path
):
    assign(server, "pump", "away", pump_model)
    client, query = broker.client("wheeltap/#"), ops.ListIncidents(kind="process")
    with Relay(server.port) as link:
        with server.agent("away", tmp_path, broker.url, port=link.port) as agent:
            server.wait_until_deployed("pump")
            link.cut()
            send(client, with_faults(new_pump()))
            eventually(
                lambda: "closed" in [each["state"] for each in client.json("+/+/+/incident")]
            )
            agent.wait_for_log("this agent's certificate expired")
            latest_state(client, "pump", status="normal")
        link.mend()
        assert server.perform(query) == []
        (tmp_path / "token").write_text(server.attempt("agent", "token", "away").stdout)
        options = "--server", f"127.0.0.1:{link.port}", "--token-file", tmp_path / "token"
        with Agent(agent.folder, broker.url, *options):
            delivered = eventually(lambda: server.perform(query))
    published = {each["id"] for each in client.json("+/+/+/incident") if each["kind"] == "process"}
    assert {incident.id for incident in delivered} == published
