"""Publishing a file's rows as the JSON messages that an agent reads."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from paho.mqtt.client import MQTTMessageInfo

from wheeltap_edge.mqtt.broker import BrokerOptions, connected
from wheeltap_edge.readings import Readings, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import to_iso
from wheeltap_server.learn.progress import Advance, Progress, unreported

_BLOCK_ROWS = 4096
_UNCONFIRMED_MESSAGES = 200
_CONFIRM_SECONDS = 30


def replay(
    readings: Readings,
    broker: BrokerOptions,
    topic: str,
    rate: float,
    progress: Progress = unreported,
) -> None:
    """Each row is one message at QoS 1, with its own time. `rate` is in rows a second; 0 is any."""
    if not topic or "+" in topic or "#" in topic:
        raise WheeltapError(f"cannot publish on {topic!r}: give --topic one without + or #")
    unconfirmed: deque[MQTTMessageInfo] = deque()
    with connected(broker) as client:
        started = time.monotonic()
        for sent, payload in enumerate(payloads(readings)):
            if rate and (early := started + sent / rate - time.monotonic()) > 0:
                time.sleep(early)
            unconfirmed.append(client.publish(topic, payload, qos=1))
            if len(unconfirmed) > _UNCONFIRMED_MESSAGES:
                _await(unconfirmed.popleft(), broker)
            progress(Advance("publishing", (sent + 1) / len(readings), {}))
        for message in unconfirmed:
            _await(message, broker)


def payloads(readings: Readings) -> Iterator[bytes]:
    """A bad value is null, and one that is absent from a sample is left out."""
    for start in range(0, len(readings), _BLOCK_ROWS):
        part = readings.take(slice(start, start + _BLOCK_ROWS))
        if isinstance(part, Samples):
            names, rows = part.names, part.values.tolist()
        else:
            columns = part.numbers | part.texts
            names, rows = (
                tuple(columns),
                list(zip(*(c.tolist() for c in columns.values()), strict=True)),
            )
        key = "timestamp" if "time" in names else "time"
        stamps = [{}] * len(part) if part.times is None else [{key: to_iso(t)} for t in part.times]
        for stamp, row in zip(stamps, rows, strict=True):
            values: Iterator[tuple[str, Any]] = zip(names, row, strict=True)
            if isinstance(part, Samples):
                values = ((name, value) for name, value in values if not math.isnan(value))
            yield msgspec.json.encode(stamp | dict(values))  # it writes inf and NaN as null


def _await(message: MQTTMessageInfo, broker: BrokerOptions) -> None:
    with suppress(RuntimeError):  # how paho says that the connection is lost
        message.wait_for_publish(_CONFIRM_SECONDS)
        if message.is_published():
            return
    raise WheeltapError(f"the broker {broker} stopped taking messages: check that it runs")
