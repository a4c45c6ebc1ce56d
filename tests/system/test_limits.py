"""One broken agent cannot fill the server, or get in the way of others."""

import sqlite3
import time
from contextlib import ExitStack, closing
from datetime import datetime
from queue import SimpleQueue

import msgspec
import psutil
import pytest

from tests.support.processes import Server
from tests.support.stand_in import (
    StandIn,
    admitted,
    assign,
    fleet_of,
    health_of,
    incident_of,
    refusal_of,
    request_for,
    state_of,
)
from tests.support.waiting import eventually
from wheeltap_proto.credentials import new_key
from wheeltap_proto.incident import Evidence
from wheeltap_proto.transport import MAX_MESSAGE_BYTES
from wheeltap_proto.v1.fleet_pb2 import FromAgent
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.agents.rate_limiter import MOST_CALLS
from wheeltap_server.fleet.incidents.intake import MAX_BATCH, MAX_INCIDENT_BYTES

MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits") / "server"
    with Server(folder, "--incidents-per-agent", 100, trains=False) as running:
        yield running


def agent_of(server, name, then=()):
    assign(server, name, name)
    return StandIn(server, admitted(server, name), then)


def stored(server, agent):
    """How many incidents, and the bytes of the largest."""
    query = "SELECT count(*), max(length(report)) FROM incidents WHERE agent = ?"
    with closing(sqlite3.connect(server.data.database)) as database:
        return database.execute(query, (agent,)).fetchone()


def test_an_agent_pushes_out_only_its_own_incidents(server):
    with agent_of(server, "calm") as calm, agent_of(server, "noisy") as noisy:
        calm.report(incident_of("calm"))
        noisy.report(*(incident_of("noisy", second, state="closed") for second in range(MAX_BATCH)))
    assert stored(server, "calm")[0] == 1
    assert 100 <= stored(server, "noisy")[0] <= 102


def test_a_huge_incident_arrives_without_its_evidence(server):
    huge = "\x00" * 100_000  # six bytes each in JSON
    texts = dict.fromkeys(("summary", "class_", "model", "regime"), huge)
    with agent_of(server, "wordy") as agent:
        agent.report(incident_of("wordy", signals=(Evidence(huge, 1, 2),), **texts))
    count, size = stored(server, "wordy")
    assert count == 1
    assert size <= MAX_INCIDENT_BYTES


def test_malformed_reports_are_counted_and_hold_nothing_up(server):
    sound = msgspec.json.encode(incident_of("odd"))
    malformed = [
        b"\xff",
        b"[]",
        sound.replace(b'"odd"', b'"\xff"'),
        b'{"deep":' + b"[" * 100_000,
        incident_of("odd", id="../x"),
        incident_of("odd", revision=2**63),
        incident_of("odd", start=datetime.fromisoformat("0001-01-01T00:00+05:00")),
    ]
    with agent_of(server, "odd") as agent:
        agent.send(FromAgent(health_json=b"{"))
        agent.send(health_of(state_of("odd", received=10**400)))
        agent.report(*malformed, sound)
        [view] = [each for each in server.perform(ops.ListAgents()) if each.name == "odd"]
    assert stored(server, "odd")[0] == 1
    assert view.problems == ("9 reports of the agent odd were malformed, too many or not its own",)
    assert server.log.count("refusing reports from odd") == 1


def test_a_message_or_batch_past_its_limit_ends_the_stream(server):
    with agent_of(server, "large") as agent:
        assert refusal_of(lambda: agent.send(FromAgent(health_json=bytes(MAX_MESSAGE_BYTES))))
    with agent_of(server, "many") as agent:
        assert "at once" in refusal_of(lambda: agent.report(*[b""] * (MAX_BATCH + 1)))


def test_only_the_latest_health_is_kept(server):
    assign(server, "second", "first")
    with agent_of(server, "first") as agent:
        agent.send(health_of(state_of("first", score=1)))
        agent.send(health_of(state_of("second", score=2)))
        first, second = (server.perform(ops.GetAsset(name)).state for name in ("first", "second"))
    assert (first, second.score) == (None, 2)


def test_an_agent_has_few_calls_open_however_many_connections_it_makes(server):
    own, silence = admitted(server, "greedy"), SimpleQueue()
    fleets = [fleet_of(server, own) for _ in range(MOST_CALLS + 3)]
    with ExitStack() as stack:
        calls = [fleet.Connect(iter(silence.get, None)) for fleet in fleets]
        for call in calls:
            stack.callback(silence.put, None)
            stack.callback(call.cancel)
        eventually(lambda: sum(call.done() for call in calls) == 3)
        assert "too many" in refusal_of(lambda: fleets[0].Renew(request_for(new_key())))


def test_a_flood_waits_at_its_sender_while_others_are_served(server):
    message, sent = health_of(state_of("flood", problems=("x" * MEGABYTE,))), []

    def flood():
        while True:
            sent.append(message)
            yield message

    process = psutil.Process(server.popen.pid)
    before, started = process.memory_info().rss, time.monotonic()
    with agent_of(server, "flood", flood()), agent_of(server, "bystander") as bystander:
        for second in range(30):
            bystander.report(incident_of("bystander", second))
            time.sleep(0.1)
        grown, seconds = process.memory_info().rss - before, time.monotonic() - started
    assert stored(server, "bystander")[0] == 30
    assert len(sent) < seconds + 30  # a megabyte a second, the burst, and what TCP and gRPC hold
    assert grown < 100 * MEGABYTE
