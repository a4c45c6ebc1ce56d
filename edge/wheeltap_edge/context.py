"""What an agent's sources and sinks are built from, and the names that they are found by."""

from collections.abc import Callable
from dataclasses import dataclass

from wheeltap_edge.assets.registry import AssetRegistry
from wheeltap_edge.mqtt.connection import MqttConnection
from wheeltap_edge.sinks.sink import Sink
from wheeltap_edge.sources.source import Source
from wheeltap_edge.state.folder import State
from wheeltap_proto.registry import Registry
from wheeltap_proto.topics import Topics


@dataclass(frozen=True)
class Context:
    agent: str
    state: State
    assets: AssetRegistry
    broker: MqttConnection
    topics: Topics


SOURCES = Registry[Callable[[Context], Source]](
    "sources",
    {
        "mqtt": "wheeltap_edge.sources.mqtt:MqttSource",
        "log": "wheeltap_edge.sources.logs:LogSource",
    },
)
# Each is also given its address: what follows the colon in `--sink NAME:ADDRESS`.
SINKS = Registry[Callable[[Context, str], Sink]](
    "sinks", {"mqtt": "wheeltap_edge.sinks.mqtt:MqttSink"}
)
