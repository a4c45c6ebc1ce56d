"""What a message costs an agent, beside the fastest peer."""

import json
import time

import numpy as np

from tests.benchmarks.speed.rig import asset_table, flat, readings, samples, state_of
from tests.support.firehose import Firehose, packets
from tests.support.pump import START
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Samples
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset

SEEDS = (1, 2, 3)


def _beside_river(rig, title, signals, rows, *, rate, burst, qos=0, per_message=1, fault=0):
    runs = []
    for seed in SEEDS:
        values = readings(signals, rows, seed)
        values[:, 0] += fault
        bodies = samples(values.round(3))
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


def in_alarm(rig):
    _beside_river(rig, "Bursts, with one sensor off", 8, 45_000, rate=10_000, burst=100, fault=10)


def latency(rig):
    for assets, options in ((100, ()), (1, ()), (1, ("--gather", 3))):
        delays = _delays(rig, assets, options)
        median, p99 = np.percentile(delays, [50, 99]) * 1000
        print(
            f"Sample to incident, {assets} assets, options {options}, {len(delays)} times: "
            f"median {median:.1f} ms, p99 {p99:.1f} ms",
            flush=True,
        )


def _delays(rig, assets, options):
    """At 1,000 messages a second, which the assets share. Each has a fault every 150 rows."""
    model, rows = Model.load(rig.model(8)), 30_000 // assets
    streams = [_faulty_stream(model, rows, number) for number in range(assets)]
    load = list(packets(messages[row] for row in range(rows) for messages, _ in streams))
    config = rig.folder / "latency.toml"
    config.write_text("".join(asset_table(number, rig.model(8)) for number in range(assets)))
    with rig.new_agent("--config", config, *options) as agent, rig.listening_to(agent) as heard:
        state_of(agent, heard, assets - 1)
        with Firehose(rig.broker.port) as hose:
            departures = np.reshape(hose.send_paced(load, rate=1000), (rows, assets))
        time.sleep(1)
    rig.forget_sessions()
    delays = []
    for number, (_, deciding) in enumerate(streams):
        reports = [m for m in heard.messages if m.topic.endswith(f"/{number}/incident")]
        arrivals = [m.timestamp for m in reports if json.loads(m.payload)["revision"] == 1]
        delays += list(np.array(arrivals) - departures[deciding, number])
    return delays


def _faulty_stream(model, rows, number):
    """Its messages, and the deciding ones: the first of each stretch that a backtest marks."""
    values = readings(8, rows, seed=1 + number)
    turn, place = np.divmod(np.arange(rows) + number, 150)
    # Of another signal each time, since one that kept returning would be held in one incident.
    values[place >= 135, turn[place >= 135] % 8] += 8
    stream = Samples(SignalSpec.of(model.manifest).names, START + np.arange(rows) * SECOND, values)
    anomaly = backtest(model, Dataset("faults", stream)).scores.anomaly
    return flat(samples(values), f"plant/{number}"), np.flatnonzero(np.diff(anomaly * 1) > 0) + 1
