"""What a message costs an agent, beside the fastest peer."""

import json
import time
from itertools import islice

import numpy as np

from tests.benchmarks.speed.rig import cpu_seconds, flat, readings, samples, state_of
from tests.support.firehose import Firehose, packets
from tests.support.pump import START, train_on_network
from wheeltap_edge.readings import Samples
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND
from wheeltap_server.backtest import backtest
from wheeltap_server.demo.flows import Network
from wheeltap_server.learn.dataset import Dataset

SEEDS = (1, 2, 3)


def _beside_river(rig, title, signals, rows, *, rate, burst, qos=0, per_message=1):
    runs = []
    for seed in SEEDS:
        bodies = samples(readings(signals, rows, seed))
        if per_message > 1:
            bodies = [bodies[i : i + per_message] for i in range(0, rows, per_message)]
        messages = flat(bodies)
        ours, state = rig.agent_cost(rig.model(signals), messages, rate, burst, qos)
        assert state["scored"] == rows, state
        river = rig.peer_cost("river", signals, messages, rows, rate, burst, qos)
        bare = rig.peer_cost("bare", signals, messages, len(messages), rate, burst, qos)
        runs.append((ours, river, bare, river / ours))
    ours, river, bare, ratio = np.median(runs, 0)
    low, *_, high = sorted(run[-1] for run in runs)
    print(
        f"{title}, {signals} signals: {ours:.1f} µs a message, River {river:.1f}, bare paho "
        f"{bare:.1f}: {ratio:.2f} times as fast ({low:.2f} to {high:.2f})",
        flush=True,
    )


def bursts(rig):
    for signals in (8, 42):
        _beside_river(rig, "10,000 a second in bursts", signals, 45_000, rate=10_000, burst=100)


def qos1(rig):
    for signals in (8, 42):
        _beside_river(rig, "The same at QoS 1", signals, 45_000, rate=10_000, burst=100, qos=1)


def steady(rig):
    for signals in (8, 42):
        _beside_river(rig, "A steady 1,000 a second", signals, 4500, rate=1000, burst=1)


def arrays(rig):
    _beside_river(rig, "100 samples a message", 42, 80_000, rate=200, burst=2, per_message=100)


def flows(rig):
    model, log = train_on_network(rig.folder), rig.folder / "conn.log"
    for count in (50_000, 500_000):
        lines = [json.dumps(flow) for flow in islice(Network(seed=1).normal(START / SECOND), count)]
        log.write_text("")
        options = "--model", model, "--follow", log, "--asset", "a"
        with rig.new_agent(*options) as agent, rig.listening_to(agent) as heard:
            state_of(agent, heard, "a")
            before = cpu_seconds(agent)
            with log.open("a") as file:
                print(*lines, sep="\n", file=file)
            state_of(agent, heard, "a", scored=count)
            print(
                f"A followed log of {count:,} flows: "
                f"{count / (cpu_seconds(agent) - before):,.0f} a CPU second"
            )


def latency(rig):
    """The deciding sample is the first that `anomaly` marks, which a backtest tells."""
    values = readings(8, 30_000, seed=1)
    values[np.arange(len(values)) % 150 >= 135, 0] += 8
    names = tuple(f"signal_{number}" for number in range(8))
    rows = Samples(names, START + np.arange(len(values)) * SECOND, values)
    anomaly = backtest(Model.load(rig.model(8)), Dataset("faults", rows)).scores.anomaly
    deciding = np.flatnonzero(np.diff(anomaly.astype(int)) > 0) + 1
    load = list(packets(flat(samples(values))))
    with rig.agent(rig.model(8)) as (_, heard), Firehose(rig.broker.port) as hose:
        departures = np.array(hose.send_paced(load, rate=1000))
        time.sleep(1)
    reports = [m for m in heard.messages if m.topic.endswith("/incident")]
    arrivals = [m.timestamp for m in reports if json.loads(m.payload)["revision"] == 1]
    median, p99 = np.percentile(np.array(arrivals) - departures[deciding], [50, 99]) * 1000
    print(f"Sample to incident, {len(arrivals)} times: median {median:.1f} ms, p99 {p99:.1f} ms")
