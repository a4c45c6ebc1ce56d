"""What each shape of payload costs a real agent, beside flat JSON."""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.papers.results import print_table
from tests.support.history import plant
from tests.support.mosquitto import Mosquitto
from tests.support.payloads import decoder, message
from tests.support.processes import latest_state
from tests.support.shapes import agent_of_each_shape, payload_shapes
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import train

MESSAGES = 20_000
BURST = 100  # messages, every 10 ms
DECODED_TOGETHER = 50


def decoding_cost(topic_filter, sent, names):
    reader = decoder(topic_filter, names=names)
    messages = [message(payload, topic) for topic, payload in sent]
    started = time.process_time()
    for start in range(0, len(messages), DECODED_TOGETHER):
        reader.decode(messages[start : start + DECODED_TOGETHER])
    return (time.process_time() - started) / len(messages) * 1e6


def agent_cost(agent, client, asset, sent):
    """CPU microseconds a message, and the rows that were scored."""
    process = psutil.Process(agent.popen.pid)
    latest_state(client, asset)
    started = sum(process.cpu_times()[:2])
    for start in range(0, len(sent), BURST):
        for topic, payload in sent[start : start + BURST]:
            client.publish(topic, payload, qos=0)
        time.sleep(0.01)
    state = latest_state(client, asset, received=len(sent))
    return (sum(process.cpu_times()[:2]) - started) / len(sent) * 1e6, state["scored"]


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
                cost, scored = agent_cost(agent, client, name, sent)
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
