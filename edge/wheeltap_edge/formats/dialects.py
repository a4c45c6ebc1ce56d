"""The JSON of well-known gateways, as declarations for the mapper."""

from msgspec.structs import replace

from wheeltap_edge.names import matches
from wheeltap_proto.payloads import Dialect

PLAIN = Dialect(name="JSON")

_DATA_SET = Dialect(name="OPC UA PubSub", values="Payload", source=("DataSetWriterId",), hold=True)

BUILT_IN = (
    Dialect(name="Telegraf", when=("fields", "tags"), values="fields", source=("name", "tags")),
    Dialect(name="Telegraf", when=("fields", "name"), values="fields", source=("name",)),
    Dialect(name="OPC UA PubSub", when=("Messages",), samples="Messages"),
    replace(_DATA_SET, when=("Payload",)),
    replace(_DATA_SET, when=("MessageType=ua-keepalive",)),
    replace(_DATA_SET, when=("MessageType=ua-*",), hold=False),  # metadata, or a publisher's status
    replace(_DATA_SET, when=("DataSetWriterId",)),  # before 1.05, a keep-alive names no type
    Dialect(
        name="Neuron",
        when=("values", "errors"),
        values="values",
        errors="errors",
        source=("node", "node_name", "group", "group_name"),
    ),
    Dialect(
        name="Kepware",
        when=("values.0.id", "timestamp"),
        tag="id",
        value="v",
        quality="q",
        hold=True,
    ),
    Dialect(name="Siemens Industrial Edge", when=("records.0.vals",), samples="records"),
    Dialect(
        name="Siemens Industrial Edge",
        when=("vals.0.id",),
        skip_topics=("ie/m/j/*", "ie/s/j/*", "ie/d/j/*/dp/w/*"),  # metadata, status and writes
        values="vals",
        hold=True,
    ),
    Dialect(
        name="The Things Stack",
        when=("end_device_ids",),
        values="uplink_message.decoded_payload",
        time="received_at",
        source=("end_device_ids.device_id",),
    ),
    Dialect(
        name="ChirpStack",
        when=("deviceInfo.devEui", "deviceInfo.tenantId"),
        values="object",
        source=("deviceInfo.deviceName",),
    ),
    Dialect(
        name="Tasmota",
        topics=("tele/*", "*/tele/*"),
        skip_topics=("*/LWT", "*/INFO?", "*/RESULT"),
        ignore=(
            *("*Unit", "*.Id", "*StartTime"),
            *("Uptime*", "Heap", "Sleep*", "LoadAvg", "MqttCount", "Wifi.*", "Berry.*"),
        ),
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
