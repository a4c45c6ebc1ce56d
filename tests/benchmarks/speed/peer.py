"""The fastest peer, as a program: paho, json and River's half-space trees. Or bare paho.

It only scores, with trees that it has filled beforehand, and prints a line when it is ready and
another when it has had all its rows.
"""

import json
import random
import sys

import paho.mqtt.client as mqtt


def main(kind, port, qos, signals, rows):
    left = int(rows)

    def count(done):
        nonlocal left
        left -= done
        if not left:
            print("done", flush=True)

    def score(_client, _data, message):
        body = json.loads(message.payload)
        samples = body if isinstance(body, list) else (body,)
        for sample in samples:
            del sample["time"]
            trees.score_one(sample)
        count(len(samples))

    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = lambda *_: count(1)
    if kind == "river":
        from river.anomaly import HalfSpaceTrees

        names = [f"signal_{number}" for number in range(int(signals))]
        trees = HalfSpaceTrees(limits=dict.fromkeys(names, (40, 60)), seed=0)
        for _ in range(500):
            trees.learn_one({name: random.gauss(50, 2) for name in names})
        client.on_message = score
    client.on_subscribe = lambda *_: print("ready", flush=True)
    client.connect("127.0.0.1", int(port))
    client.subscribe("plant/#", int(qos))
    client.loop_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
