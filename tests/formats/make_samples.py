"""Make the samples of a new format, in a folder of their own. Older folders are never changed.

    python -m tests.formats.make_samples tests/formats/2

All the data is simulated.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

from tests.support.mosquitto import Mosquitto
from tests.support.processes import WHEELTAP, Server, latest_state, run
from tests.support.pump import FAULT, START, new_pump, send, trained, with_faults
from tests.support.waiting import eventually
from wheeltap_proto.times import SECOND
from wheeltap_server.api import operations as ops
from wheeltap_server.demo.flows import Network
from wheeltap_server.demo.pump import HIGH_FLOW, Pump, write_csv


def write_flows(path, flows):
    path.write_text("".join(f"{json.dumps(flow)}\n" for flow in flows))
    return path


def make_models(samples, scratch):
    pump = Pump(START)
    usual = write_csv(scratch / "usual.csv", pump.samples(1000))
    pump.mode = HIGH_FLOW
    high = write_csv(scratch / "high.csv", pump.samples(500))
    run(*WHEELTAP, "learn", trained(usual, "one"), high, "--out", samples / "signals.wtm")
    write_csv(samples / "signals.csv", with_faults(new_pump(), healthy=60, faulty=20))

    flows = write_flows(scratch / "flows.log", Network(labelled=True).history(START / SECOND, 1500))
    shutil.copy(trained(flows, "flows", "--label", "label"), samples / "records.wtm")
    network, start = Network(seed=1), START / SECOND
    seen = [*islice(network.normal(start), 60), *islice(network.scan(start + 10), 20)]
    write_flows(samples / "records.log", seen)
    for model, rows in (("signals", "signals.csv"), ("records", "records.log")):
        out = samples / f"{model}-scores.csv"
        run(*WHEELTAP, "score", samples / f"{model}.wtm", samples / rows, "--out", out)


def make_server_and_agent(samples, scratch):
    """The server holds a confirmed fault. The agent holds an open incident, undelivered."""
    pump = new_pump()
    with Mosquitto(scratch / "mosquitto") as broker, Server(scratch / "server") as server:
        plant = broker.client("wheeltap/#")
        with server.agent("gw", scratch, broker.url) as agent:
            server.add_asset("pump", "gw")
            server.ask("model", "import", "pump", samples / "signals.wtm", "--wait")
            send(plant, with_faults(pump, healthy=100))
            [closed] = eventually(lambda: server.perform(ops.ListIncidents(state="closed")))
            server.ask("incident", "confirm", closed.id)
            server.ask("model", "forget", "pump", "--regime", "high", "--shadow", "--wait")
            (samples / "listings.json").write_text(json.dumps(listings(server), indent=1))
            server.stop()
            pump.offsets = FAULT
            send(plant, pump.samples(30))
            latest_state(plant, "pump", status="anomaly", received=290)
    pump.offsets = {}
    write_csv(samples / "recovery.csv", pump.samples(60))
    with closing(sqlite3.connect(server.data.database)) as database:
        database.execute("VACUUM INTO ?", (str(samples / "server.db"),))
    keys = shutil.ignore_patterns("*.pem", "used-token")
    shutil.copytree(agent.folder, samples / "agent", ignore=keys)


def listings(server):
    commands = "incident list", "fault list pump", "job list", "audit"
    versions = [version["model"] for version in server.ask("model", "list", "pump")]
    return {command: server.ask(*command.split()) for command in commands} | {"versions": versions}


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        make_models(folder, Path(temporary))
        make_server_and_agent(folder, Path(temporary))
