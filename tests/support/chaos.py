"""A pump and a network under QoS 1 load, while their agent, server, broker and links are abused."""

import json
import random
import time
from contextlib import ExitStack
from itertools import islice, takewhile

from tests.support.mosquitto import Mosquitto
from tests.support.processes import Agent, Server, latest_state
from tests.support.pump import FAULT, assert_same_scores, file_scores, new_pump, with_faults
from tests.support.relay import Relay
from tests.support.waiting import eventually
from wheeltap_proto.times import SECOND
from wheeltap_server.demo.flows import Network, merge
from wheeltap_server.demo.pump import write_csv

ASSETS = ("pump", "network")


class Load:
    """Messages in order of time, with faults and scans that have all ended by the last of them."""

    def __init__(self, faults):
        pump = new_pump()
        start = pump.time / SECOND
        # One fault that kept returning would be held in one incident.
        self.samples = with_faults(pump, faults, healthy=400, kinds=(FAULT, {"amps": 3}))
        network, end = Network(seed=2), pump.time / SECOND
        scans = (
            islice(network.scan(start + 100 + 450 * n, f"198.51.100.{n + 1}"), 120)
            for n in range(faults - 1)
        )
        flows = merge(takewhile(lambda flow: flow["ts"] < end, network.normal(start)), *scans)
        timed = [(start + n, "plant/pump", json.dumps(s)) for n, s in enumerate(self.samples)]
        while lines := list(islice(flows, 20)):
            timed.append((lines[-1]["ts"], "plant/network", "\n".join(map(json.dumps, lines))))
        self.messages = [message[1:] for message in sorted(timed)]


class Site:
    def __init__(self, folder, models, with_server):
        folder.mkdir()
        with ExitStack() as stack:
            self._start(stack, folder, models, with_server)
            self._stack = stack.pop_all()

    def _start(self, stack, folder, models, with_server):
        self.broker = stack.enter_context(Mosquitto(folder / "mosquitto"))
        self.plant = self.broker.client("wheeltap/#")
        self.links = [stack.enter_context(Relay(self.broker.port))]
        url = f"mqtt://127.0.0.1:{self.links[0].port}"
        self.server = (
            stack.enter_context(Server(folder / "server", trains=False)) if with_server else None
        )
        if self.server:
            self.links.append(stack.enter_context(Relay(self.server.port)))
            agent = self.server.agent("gw", folder, url, port=self.links[1].port)
            self.agent = stack.enter_context(agent)
            for asset, model in zip(ASSETS, models, strict=True):
                scores = ["--publish-scores"] * (asset == "pump")
                self.server.add_asset(asset, "gw", *scores)
                self.server.ask("model", "import", asset, model, "--wait")
        else:
            (folder / "agent.toml").write_text(
                "".join(
                    f'[[assets]]\nname = "{asset}"\ntopics = ["plant/{asset}"]\nmodel = "{model}"\n'
                    f"publish_scores = {json.dumps(asset == 'pump')}\n"
                    for asset, model in zip(ASSETS, models, strict=True)
                )
            )
            options = "--config", folder / "agent.toml"
            self.agent = stack.enter_context(Agent(folder / "gw", url, *options))
        latest_state(self.plant, "pump")

    def play(self, load, troubles, seed=0):
        """Send the load in as many parts as there are troubles, each struck while it is scored."""
        chance = random.Random(seed)
        size = len(load.messages) // (len(troubles) + 1) + 1
        for part, trouble in enumerate([*troubles, None]):
            scored = len(self.plant.messages)
            sent = [self.plant.publish(*m) for m in load.messages[part * size : (part + 1) * size]]
            eventually(lambda n=scored: len(self.plant.messages) > n + 5)
            time.sleep(chance.uniform(0, 0.03))
            if trouble == "restart broker":  # or the plant itself would send some flows twice
                eventually(sent[-1].is_published)
            if trouble:
                self._strike(trouble)
        eventually(lambda: len(self.pump_scores()) == len(load.samples), timeout=120)
        eventually(lambda: all(each[-1] == "closed" for each in self.published()))

    def _strike(self, trouble):
        if trouble == "restart broker":
            self.broker.stop()
            self.broker.start()
            eventually(self.plant.paho.is_connected)
        elif trouble == "cut links":
            for link in self.links:
                link.cut()
            time.sleep(1)
            for link in self.links:
                link.mend()
        else:
            victim = self.server if trouble == "kill server" and self.server else self.agent
            victim.kill()
            victim.start()

    def pump_scores(self):
        rows = {row["time"]: row for row in self.plant.json("wheeltap/assets/pump/score")}
        return [rows[time] for time in sorted(rows)]

    def published(self):
        reports = sorted(self.plant.json("wheeltap/assets/+/incident"), key=lambda r: r["revision"])
        return outline({report["id"]: report for report in reports}.values())

    def stored(self):
        return outline(self.server.ask("incident", "list"))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        return self._stack.__exit__(*failure)


def outline(incidents):
    keys = "id", "asset", "start", "end", "class", "revision", "state"
    return sorted(tuple(each[key] for key in keys) for each in incidents if each["kind"] != "data")


def check_nothing_is_lost(folder, models, troubles, with_server, faults):
    """Returns how many incidents were compared."""
    load = Load(faults)
    with Site(folder / "calm", models, with_server=False) as site:
        site.play(load, [])
        undisturbed = site.published()
    assert {asset for _, asset, *_ in undisturbed} == set(ASSETS)
    from_file = file_scores(models[0], write_csv(folder / "pump.csv", load.samples), folder)
    with Site(folder / "abused", models, with_server) as site:
        site.play(load, troubles)
        eventually(lambda: len(site.published()) >= len(undisturbed))
        assert site.published() == undisturbed
        if with_server:
            eventually(lambda: site.stored() == undisturbed)
        assert_same_scores(site.pump_scores(), from_file)
    return len(undisturbed)
