"""The JSON of well-known gateways, as declarations for the mapper."""

from wheeltap_edge.names import matches
from wheeltap_proto.payloads import Dialect

PLAIN = Dialect(name="JSON")

BUILT_IN = (
    Dialect(name="Telegraf", when=("fields", "tags"), values="fields", source=("name", "tags")),
    Dialect(name="Telegraf", when=("fields", "name"), values="fields", source=("name",)),
    Dialect(name="OPC UA PubSub", when=("Messages",), samples="Messages"),
    Dialect(
        name="OPC UA PubSub",
        when=("Payload",),
        values="Payload",
        source=("DataSetWriterId",),
        hold=True,
    ),
    Dialect(
        name="Neuron",
        when=("values", "errors"),
        values="values",
        errors="errors",
        source=("node", "node_name", "group", "group_name"),
    ),
    Dialect(name="Kepware", when=("timestamp", "values.0.id"), tag="id", value="v", quality="q"),
    Dialect(
        name="Tasmota",
        topics=("tele/*", "*/tele/*"),
        skip_topics=("*/LWT", "*/INFO?", "*/RESULT"),
        ignore=("*Unit", "*.Id", "*StartTime", "Uptime*", "Heap", "Sleep*", "LoadAvg", "Wifi.*"),
    ),
    Dialect(
        name="Zigbee2MQTT",
        topics=("zigbee2mqtt/*",),
        skip_topics=("*/bridge/*", "*/set", "*/set/*", "*/get", "*/get/*", "*/availability"),
        ignore=("linkquality", "last_seen", "elapsed", "update.*", "update_available", "device.*"),
    ),
    Dialect(
        name="thin-edge.io",
        topics=("te/*/*/*/*",),
        skip_topics=tuple(
            f"te/*/*/*/*/{channel}"
            for channel in ("e/*", "a/*", "cmd/*", "status/*", "twin/*", "m/*/meta")
        ),
    ),
)


def dialects_for(topic: str, own: Dialect | None) -> tuple[Dialect, ...]:
    """The dialects that a topic may carry, in the order to try them."""
    candidates = (own, *BUILT_IN, PLAIN) if own else (*BUILT_IN, PLAIN)
    return tuple(d for d in candidates if not d.topics or matches(topic, d.topics))
