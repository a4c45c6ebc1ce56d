"""Many pumps on many agents and one server, under QoS 1 load and random kills."""

import json
import random
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from typing import NamedTuple

import msgspec
import numpy as np
import psutil

from tests.support.chaos import outline
from tests.support.firehose import Firehose, packets
from tests.support.mosquitto import Mosquitto
from tests.support.payloads import decoder, message
from tests.support.processes import Server, latest_state
from tests.support.pump import FAULT, new_pump, with_faults
from tests.support.waiting import eventually
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.readings import join_samples, unpack
from wheeltap_edge.state.folder import State
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.model import Model
from wheeltap_server.api import operations as ops

ROUND = 10  # rows of each asset that are sent at once
PATIENCE = 600  # seconds, on a machine with far fewer cores than agents
MOST_GROWTH = 1.1  # of a process's memory, over the second half of the run


class Size(NamedTuple):
    assets: int
    agents: int
    rows: int  # of each asset


class Stream:
    """One pump's messages. It has two faults, at times that differ with the seed."""

    def __init__(self, rows, seed):
        pump, healthy = new_pump(seed + 1), rows // 4 - seed
        samples = with_faults(pump, 2, healthy, rows // 20, kinds=(FAULT, {"amps": 3}))
        samples += pump.samples(rows - len(samples))
        self.payloads = [json.dumps(sample).encode() for sample in samples]
        self.samples = decoder().decode(list(map(message, self.payloads))).readings


class Plant:
    """The first asset of each agent publishes its scores, which also show how far it has got."""

    def __init__(self, folder, model, size):
        self._folder, self._model, self._size = folder, model, size
        streams = [Stream(size.rows, seed) for seed in range(10)]
        self.streams = {f"pump-{n}": streams[n % len(streams)] for n in range(size.assets)}
        self.scores = {asset: {} for asset in list(self.streams)[: size.agents]}  # by time
        self.memory = defaultdict(list)  # megabytes, after each tenth of the load

    def start(self, stack):
        self.broker = stack.enter_context(Mosquitto(self._folder / "mosquitto"))
        self.server = stack.enter_context(Server(self._folder / "server"))
        self.agents = [
            stack.enter_context(self.server.agent(f"gw-{n}", self._folder, self.broker.url))
            for n in range(self._size.agents)
        ]
        self.incidents = self.broker.client("wheeltap/assets/+/incident")
        self.broker.client("wheeltap/assets/+/score").paho.on_message = self._note_score
        self.server.perform(ops.ApplyAssets(tuple(map(self._entry, enumerate(self.streams)))))
        self.server.perform(ops.ImportModel("pump-0", self.server.client.upload(self._model)))
        eventually(self._is_deployed, PATIENCE)
        for asset in self.scores:  # the broker has an agent's subscriptions before its state
            latest_state(states := self.broker.client(f"wheeltap/assets/{asset}/state"), asset)
            states.close()

    def play(self, kills, chance):
        """Only every second agent is killed, and the server only early, so that leaks can show."""
        rounds = self._size.rows // ROUND
        victims = defaultdict(list)
        for number in range(kills):
            if number % 5:
                victims[chance.randrange(rounds)].append(chance.choice(self.agents[1::2]))
            else:
                victims[chance.randrange(rounds // 3)].append(self.server)
        with Firehose(self.broker.port) as hose:
            for number in range(rounds):
                rows = range(number * ROUND, (number + 1) * ROUND)
                hose.send(packets((m for row in rows for m in self._messages(row)), qos=1))
                for victim in victims[number]:
                    time.sleep(
                        chance.uniform(0, self._size.assets * ROUND * 2e-5)
                    )  # within the round
                    victim.kill()
                    victim.start()
                self._wait_for(rows.stop)
                if (number + 1) % (rounds // 10) == 0:
                    self._note_memory()

    def published(self):
        reports = sorted(self.incidents.json(), key=lambda report: report["revision"])
        return outline({report["id"]: report for report in reports}.values())

    def stored(self):
        return _outline_of(self.server.client.incidents(ops.ListIncidents(kind="process")))

    def histories(self):
        """Each asset's samples, as its agent gave them to the detector. It stops the agents."""
        for agent in self.agents:
            assert agent.stop() == 0
            with closing(State(agent.folder, 1 << 40, now=0)) as state:
                for asset in state.history.assets():
                    yield asset, join_samples(list(_whole_history(state.history, asset)))

    def _entry(self, numbered):
        number, asset = numbered
        config = AssetConfig(
            name=asset, topics=(f"plant/{asset}",), publish_scores=asset in self.scores
        )
        agent = f"gw-{number % self._size.agents}"
        return ops.AssetEntry(config, agent, model_of="pump-0" if number else None)

    def _is_deployed(self):
        time.sleep(1)  # listing them all is dear
        return all(asset.is_deployed for asset in self.server.perform(ops.ListAssets()))

    def _messages(self, row):
        """Those that publish their scores come last, so that the others' have been read by then."""
        return [(f"plant/{a}", each.payloads[row]) for a, each in reversed(self.streams.items())]

    def _note_score(self, _client, _data, heard):
        row = json.loads(heard.payload)
        self.scores[heard.topic.split("/")[2]][row["time"]] = row["score"]

    def _wait_for(self, rows):
        eventually(lambda: min(map(len, self.scores.values())) >= rows, PATIENCE)

    def _note_memory(self):
        for name, processes in (("server", [self.server]), ("agent", self.agents[::2])):
            sizes = (psutil.Process(each.popen.pid).memory_info().rss for each in processes)
            self.memory[name].append(max(sizes) / 1e6)


def _outline_of(incidents):
    return outline(msgspec.to_builtins(list({each.id: each for each in incidents}.values())))


def _whole_history(history, asset):
    after = 0
    while (page := history.page(asset, 0, 1 << 62, after))[0]:
        contents, after = page
        yield from map(unpack, contents)


def check_a_whole_plant(folder, model_path, size, kills, seed):
    """Returns how many incidents were compared, and the memory of server and largest agent."""
    plant, model, reports, scores = Plant(folder, model_path, size), Model.load(model_path), [], {}
    for asset, stream in plant.streams.items():
        detection = open_detector(model, AssetConfig(name=asset)).feed(stream.samples)
        reports += detection.incidents
        scores[asset] = detection.scores.score
    undisturbed = _outline_of(reports)
    assert {asset for _, asset, *_ in undisturbed} == plant.streams.keys()
    with ExitStack() as stack:
        plant.start(stack)
        plant.play(kills, random.Random(seed))
        eventually(lambda: plant.published() == undisturbed)
        eventually(lambda: plant.stored() == undisturbed)
        histories = dict(plant.histories())
    for asset, heard in plant.scores.items():
        live = np.array([heard[time] for time in sorted(heard)], float)
        np.testing.assert_allclose(live, scores[asset], rtol=1e-3, atol=1e-4)
    for asset, stream in plant.streams.items():
        np.testing.assert_array_equal(histories[asset].times, stream.samples.times)
        np.testing.assert_array_equal(histories[asset].values, stream.samples.values)
    for name, sizes in plant.memory.items():
        assert sizes[-1] <= MOST_GROWTH * sizes[len(sizes) // 2 - 1], (name, sizes)
    return len(undisturbed), plant.memory
