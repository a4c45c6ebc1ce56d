"""Decoding payloads as an agent would."""

import json

import numpy as np

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.opening import open_decoder
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.payloads import PayloadOptions

ISO = "2026-01-02T08:00:00.250Z"
MILLIS = 1767340800250
TIME = MILLIS * 1000
NOW = TIME + 7_000_000
TOPIC = "plant/pump7"


def decoder(*topics, kind="signals", names=(), **options):
    asset = AssetConfig(name="pump7", topics=topics or (TOPIC,), payload=PayloadOptions(**options))
    return open_decoder(asset, kind, names)


def message(payload, topic=TOPIC, received=NOW, retained=False):
    if not isinstance(payload, bytes | str):
        payload = json.dumps(payload)
    return Message(
        topic, payload.encode() if isinstance(payload, str) else payload, received, retained
    )


def rows(decoded):
    """Each sample as its time and the values that it holds."""
    samples = decoded.readings
    if samples is None:
        return []
    return [
        (time, {n: v for n, v in zip(samples.names, row, strict=True) if not np.isnan(v)})
        for time, row in zip(samples.times.tolist(), samples.values.tolist(), strict=True)
    ]


def read(payload, topic=TOPIC, **options):
    return rows(decoder(topic, **options).decode([message(payload, topic)]))
