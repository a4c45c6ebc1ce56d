"""What an agent takes of its machine."""

import json
import time

import numpy as np
import onnx

from tests.benchmarks.speed.rig import (
    asset_table,
    cpu_seconds,
    flat,
    megabytes,
    readings,
    samples,
    state_of,
)
from tests.support.firehose import Firehose, packets
from tests.support.pump import START
from tests.support.waiting import eventually
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND


def one_asset(rig):
    load = list(packets(flat(samples(readings(8, 300, seed=1)))))
    options = "--model", rig.model(8), "--topic", "plant/a", "--asset", "a", "--publish-scores"
    agent = rig.new_agent(*options)
    with rig.listening_to(agent) as heard, Firehose(rig.broker.port) as hose:
        started = time.monotonic()
        with agent:
            hose.send_paced(load, rate=100)
            first = next(m.timestamp for m in heard.messages if m.topic.endswith("/score"))
            before = cpu_seconds(agent)
            time.sleep(10)
            idle = (cpu_seconds(agent) - before) / 10
            print(
                f"One asset: {megabytes(agent):.0f} MB, {idle:.2%} of a core when idle, "
                f"first score after {first - started:.2f} s"
            )
    rig.forget_sessions()


def many_assets(rig):
    """Each with a model of its own, as if trained on its own history."""
    for count in (50, 500):
        config = rig.folder / "assets.toml"
        config.write_text("".join(_asset(rig, number) for number in range(count)))
        rows = samples(readings(8, 40, seed=1))
        load = list(
            packets(m for row in rows for n in range(count) for m in flat([row], f"plant/{n}"))
        )
        with rig.new_agent("--config", config) as agent, Firehose(rig.broker.port) as hose:
            with rig.listening_to(agent) as heard:
                state_of(agent, heard, count - 1)
            before, started = cpu_seconds(agent), time.monotonic()
            hose.send_paced(load, rate=count)
            share = (cpu_seconds(agent) - before) / (time.monotonic() - started)
            with rig.listening_to(agent) as heard:
                state_of(agent, heard, count - 1, scored=len(rows))
            print(
                f"{count} assets at 1 Hz: {megabytes(agent):.0f} MB, {share:.1%} of a core, "
                f"{before:.1f} s of CPU to start"
            )
        rig.forget_sessions()


def _asset(rig, number):
    model, path = Model.load(rig.model(8)), rig.folder / f"own-{number}.wtm"
    graph = onnx.load_from_string(model.graph)
    for tensor in graph.graph.initializer:
        weights = onnx.numpy_helper.to_array(tensor) * np.float32(1 + number * 1e-6)
        tensor.raw_data = weights.tobytes()
    Model.build(model.manifest, graph.SerializeToString()).save(path)
    return asset_table(number, path)


def soak(rig, million=10):
    rows = samples(readings(8, 100_000, seed=1))
    bodies = [json.dumps(row | {"time": 0}).encode().replace(b": 0,", b": %d,", 1) for row in rows]
    sizes, sent = [], 0
    with rig.agent(rig.model(8)) as (agent, heard), Firehose(rig.broker.port) as hose:
        for _ in range(million):
            for _ in range(1_000_000 // len(bodies)):
                times = range(START // SECOND + sent, START // SECOND + sent + len(bodies))
                hose.send(packets(("plant/a", b % t) for b, t in zip(bodies, times, strict=True)))
                sent += len(bodies)
                eventually(lambda n=sent: state_of(agent, heard, "a")["scored"] > n - 600_000)
            sizes.append(megabytes(agent))
        state_of(agent, heard, "a", scored=sent)
    print("MB after each million messages:", *(f"{size:.0f}" for size in sizes))
