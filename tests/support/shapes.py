"""One set of samples in each shape of payload that plants send."""

import json

from tests.support.processes import Agent, latest_state
from tests.support.waiting import eventually
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload
from wheeltap_proto.times import to_iso

DOUBLE = 10


def _escaped(name):
    return name.replace(" ", "\\ ")


def _opc_ua(time, values):
    fields = {
        name: {"Value": value, "SourceTimestamp": to_iso(time)} for name, value in values.items()
    }
    sample = {"DataSetWriterId": 4, "SequenceNumber": time % 65536, "Payload": fields}
    return {"MessageId": str(time), "MessageType": "ua-data", "Messages": [sample]}


def _kepware(time, values):
    tags = [
        {"id": name, "v": value, "q": True, "t": time // 1000} for name, value in values.items()
    ]
    return {"timestamp": time // 1000 + 40, "values": tags}


def _line(time, values):
    fields = ",".join(f"{_escaped(name)}={value}" for name, value in values.items())
    return f"pump,asset=pump7 {fields} {time * 1000}"


# The topic, and the payload of a time and its values.
_ONE_MESSAGE = {
    "flat": ("plant/flat", lambda t, v: {"time": to_iso(t), **v}),
    "nested": ("plant/nested", lambda t, v: {"device": {"id": "p7"}, "ts": t / 1e6, "data": v}),
    "kepware": ("iotgateway/pump7", _kepware),
    "telegraf": (
        "telegraf/pump7",
        lambda t, v: {"fields": v, "name": "pump", "tags": {"host": "gw"}, "timestamp": t // 1000},
    ),
    "line-protocol": ("influx/pump7", _line),
    "opc-ua": ("opcua/json/data/plc1", _opc_ua),
    "neuron": (
        "neuron/plc1",
        lambda t, v: {
            "timestamp": t // 1000,
            "node": "plc1",
            "group": "g",
            "values": v,
            "errors": {},
        },
    ),
    "tasmota": ("tele/pump7/SENSOR", lambda t, v: {"Time": to_iso(t)[:-1], **v, "TempUnit": "C"}),
    "zigbee2mqtt": ("zigbee2mqtt/pump7", lambda t, v: {**v, "linkquality": t % 251}),
    "thin-edge": ("te/device/pump7///m/process", lambda t, v: {"time": to_iso(t), **v}),
}


def _sparkplug(rows):
    """A birth, and then only what changed, by alias."""
    before = None
    for sequence, (time, values) in enumerate(rows):
        metrics = [
            Metric(alias=alias, timestamp=time // 1000, double_value=value)
            if before
            else Metric(name=name.encode(), alias=alias, datatype=DOUBLE, double_value=value)
            for alias, (name, value) in enumerate(values.items())
            if not before or before[name] != value
        ]
        payload = Payload(timestamp=time // 1000, seq=sequence % 256, metrics=metrics)
        yield (
            f"spBv1.0/Mill/{'DDATA' if before else 'DBIRTH'}/gw1/pump7",
            payload.SerializeToString(),
        )
        before = values


def payload_shapes(samples):
    """For each shape, its topic filter and its messages as topics and bytes."""
    values = (dict(zip(samples.names, row, strict=True)) for row in samples.values.tolist())
    rows = list(zip(samples.times.tolist(), values, strict=True))
    cells = [(time, *pair) for time, row in rows for pair in row.items()]
    flat = [{"time": to_iso(time), **row} for time, row in rows]
    shapes = {
        name: (topic, [(topic, make(*row)) for row in rows])
        for name, (topic, make) in _ONE_MESSAGE.items()
    }
    shapes |= {
        "arrays": (
            "plant/arrays",
            [("plant/arrays", flat[at : at + 100]) for at in range(0, len(flat), 100)],
        ),
        "bare": ("plant/bare/#", [(f"plant/bare/{name}", value) for _, name, value in cells]),
        "wrapped": (
            "plant/wrapped/+",
            [
                (
                    f"plant/wrapped/{name}",
                    {"value": value, "timestamp": time // 1000, "quality": "GOOD"},
                )
                for time, name, value in cells
            ],
        ),
        "sparkplug": ("spBv1.0/Mill/+/gw1/pump7", list(_sparkplug(rows))),
    }
    return {
        name: (wanted, [(topic, _as_bytes(payload)) for topic, payload in messages])
        for name, (wanted, messages) in shapes.items()
    }


def agent_of_each_shape(broker, model, shapes, folder, *options):
    """An agent, not yet started, with an asset named after each shape."""
    tables = (
        f'[[assets]]\nname = "{name}"\ntopics = ["{topic}"]\n'
        for name, (topic, _) in shapes.items()
    )
    (folder / "assets.toml").write_text("".join(tables))
    return Agent(
        folder / "agent", broker.url, "--config", folder / "assets.toml", "--model", model, *options
    )


def scores_through_each_shape(broker, model, samples, folder):
    shapes, plant, scores = payload_shapes(samples), broker.client("wheeltap/assets/+/state"), {}
    with agent_of_each_shape(broker, model, shapes, folder, "--publish-scores"):
        for name, (_, messages) in shapes.items():
            latest_state(plant, name)
            listener = broker.client(f"wheeltap/assets/{name}/score")
            for topic, payload in messages:
                plant.publish(topic, payload)
            eventually(lambda heard=listener.messages: len(heard) >= len(samples))
            scores[name] = listener.json()
    return scores


def _as_bytes(payload):
    if isinstance(payload, bytes):
        return payload
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode()
