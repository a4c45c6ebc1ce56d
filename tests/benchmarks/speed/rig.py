"""What the speed benchmarks share: a simulated machine, its models, and a broker to load."""

import functools
import json
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import psutil

from tests.support.firehose import Firehose, packets
from tests.support.processes import Agent, Process, latest_state
from tests.support.pump import START, trained
from tests.support.waiting import eventually
from wheeltap_proto.times import SECOND, to_iso
from wheeltap_server.demo.pump import write_csv


def readings(signals, rows, seed):
    """Signals around 50 that follow three hidden causes."""
    mixing = np.random.default_rng(signals).normal(size=(3, signals))
    chance = np.random.default_rng(seed)
    noise = 0.3 * chance.normal(size=(rows, signals))
    return (50 + chance.normal(size=(rows, 3)) @ mixing + noise).round(3)


def samples(values, first_row=0):
    names = [f"signal_{number}" for number in range(values.shape[1])]
    return [
        {"time": to_iso(START + row * SECOND), **dict(zip(names, each, strict=True))}
        for row, each in enumerate(values.tolist(), first_row)
    ]


def flat(bodies, topic="plant/a"):
    return [(topic, json.dumps(body).encode()) for body in bodies]


def cpu_seconds(process):
    """Of all its threads, from the scheduler: finer than the clock ticks that psutil counts."""
    tasks = Path(f"/proc/{process.popen.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def megabytes(process):
    return psutil.Process(process.popen.pid).memory_info().rss / 1e6


class Rig:
    def __init__(self, folder, broker, data=None):
        self.data = data
        self.folder = folder
        self.broker = broker
        self.model = functools.cache(self._train)
        self._names = (f"run-{number}" for number in count())

    def _train(self, signals):
        history = write_csv(self.folder / "history.csv", samples(readings(signals, 20_000, seed=0)))
        return trained(history, f"{signals}-signals")

    def new_agent(self, *options):
        """With a prefix of its own, so that no earlier run's retained state is taken for its."""
        name = next(self._names)
        return Agent(self.folder / name, self.broker.url, "--prefix", name, *options)

    @contextmanager
    def agent(self, model, topic="plant/#"):
        agent = self.new_agent("--model", model, "--topic", topic, "--asset", "a")
        with agent, self.listening_to(agent) as heard:
            state_of(agent, heard, "a")
            yield agent, heard
        self.forget_sessions()

    @contextmanager
    def listening_to(self, agent):
        heard = self.broker.client(f"{agent.folder.name}/#")
        yield heard
        heard.close()

    def forget_sessions(self):
        """Or the broker would queue each later run's messages for the agents of earlier ones."""
        self.broker.stop()
        (self.broker.folder / "mosquitto.db").unlink()
        self.broker.start()

    def agent_cost(self, model, messages, rate, burst, qos=0):
        """CPU microseconds a message, and the agent's last state."""
        load = list(packets(messages, qos))
        with self.agent(model) as (agent, heard), Firehose(self.broker.port) as hose:
            before = cpu_seconds(agent)
            hose.send_paced(load, rate, burst)
            state = state_of(agent, heard, "a", received=len(load))
            return (cpu_seconds(agent) - before) / len(load) * 1e6, state

    def peer_cost(self, kind, signals, messages, rows, rate, burst, qos=0):
        load = list(packets(messages, qos))
        command = sys.executable, Path(__file__).with_name("peer.py"), kind, self.broker.port
        log = self.folder / f"{next(self._names)}.log"
        with Process(log, *command, qos, signals, rows) as peer, Firehose(self.broker.port) as hose:
            peer.wait_for_log("ready")
            before = cpu_seconds(peer)
            hose.send_paced(load, rate, burst)
            eventually(lambda: "done" in peer.log)
            return (cpu_seconds(peer) - before) / len(load) * 1e6


def state_of(agent, heard, asset, **wanted):
    return latest_state(heard, asset, prefix=agent.folder.name, **wanted)


def asset_table(number, model):
    return f'[[assets]]\nname = "{number}"\ntopics = ["plant/{number}"]\nmodel = "{model}"\n'
