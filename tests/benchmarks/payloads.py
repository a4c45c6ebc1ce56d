"""What each shape of payload costs a real agent, beside flat JSON."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.benchmarks.papers.results import print_table
from tests.benchmarks.speed.rig import cpu_seconds
from tests.support.firehose import Firehose, packets
from tests.support.history import plant
from tests.support.mosquitto import Mosquitto
from tests.support.payloads import decoder, message
from tests.support.processes import latest_state
from tests.support.shapes import agent_of_each_shape, payload_shapes
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import train

MESSAGES = 20_000
RATE, BURST = 10_000, 100  # messages a second, and at once
DECODED_TOGETHER = 50


def decoding_cost(topic_filter, sent, names):
    reader = decoder(topic_filter, names=names)
    messages = [message(payload, topic) for topic, payload in sent]
    started = time.process_time()
    for start in range(0, len(messages), DECODED_TOGETHER):
        reader.decode(messages[start : start + DECODED_TOGETHER])
    return (time.process_time() - started) / len(messages) * 1e6


def agent_cost(broker, agent, client, asset, sent):
    """CPU microseconds a message, and the rows that were scored."""
    load = list(packets(sent))
    latest_state(client, asset)
    with Firehose(broker.port) as hose:
        before = cpu_seconds(agent)
        hose.send_paced(load, RATE, BURST)
        state = latest_state(client, asset, received=len(load))
        return (cpu_seconds(agent) - before) / len(load) * 1e6, state["scored"]


def compare(signals, folder):
    model, samples = folder / "model.wtm", plant(MESSAGES, signals, seed=1)
    train([Dataset("plant", plant(2000, signals))], TrainOptions()).save(model)
    shapes, rows, flat = payload_shapes(samples), [], None
    with Mosquitto(folder / "broker") as broker:
        client = broker.client("wheeltap/assets/+/state")
        for name, (topic_filter, messages) in shapes.items():
            sent, place = messages[:MESSAGES], folder / name
            place.mkdir()
            with agent_of_each_shape(broker, model, {name: shapes[name]}, place) as agent:
                cost, scored = agent_cost(broker, agent, client, name, sent)
            flat = flat or cost
            decoding = decoding_cost(topic_filter, sent, samples.names)
            rows.append(
                [name, f"{decoding:.1f}", f"{cost:.1f}", f"{cost / flat:.2f}", f"{scored:,}"]
            )
    print_table([f"{signals} signals", "Decoding, us", "Agent, us", "Against flat", "Rows"], rows)


def main():
    argparse.ArgumentParser(description=__doc__).parse_known_args()  # `make bench` may pass --data
    for signals in (8, 42):
        with tempfile.TemporaryDirectory() as folder:
            compare(signals, Path(folder))


if __name__ == "__main__":
    main()
