"""An incident in the two formats that SIEMs parse without being taught: CEF and ECS."""

import re
from collections.abc import Callable
from datetime import datetime
from importlib.metadata import version
from typing import Any

import msgspec

from wheeltap_edge.families.records.allow_list import parse_address
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import to_micros
from wheeltap_proto.traffic import Involved

_ECS_VERSION = "8.11.0"
_CEF_SEVERITY = {"low": 3, "medium": 6, "high": 8}  # of 10
_ECS_SEVERITY = {"low": 21, "medium": 47, "high": 73}  # as Elastic's own rules have them
_CEF_NAME, _CEF_MESSAGE = 512, 1023  # characters at most
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_RELEASE = version("wheeltap")


def cef(incident: Incident) -> bytes:
    """ArcSight's Common Event Format."""
    traffic, only = incident.traffic, _only_conversation(incident)
    class_ = incident.class_ or incident.kind
    head = "wheeltap", "wheeltap", _RELEASE, class_, incident.summary[:_CEF_NAME]
    fields: dict[str, object] = {
        "externalId": incident.id,
        "cat": incident.kind,
        "start": _millis(incident.start),
        "end": incident.end and _millis(incident.end),
        "cnt": traffic and traffic.count,
        "proto": only and only.protocol,
        "dpt": only and only.port,
        "msg": incident.summary[:_CEF_MESSAGE],
    }
    source, destination = _addresses(incident)
    labelled = {
        "cs1": ("asset", incident.asset),
        "cs2": ("state", incident.state),
        "cs3": ("technique", traffic and traffic.technique),
        "cn1": ("revision", incident.revision),
        "cfp1": ("peakScore", incident.peak_score),
    }
    for key, key_for_ipv6, label, address in (
        ("src", "c6a2", "Source IPv6 Address", source),
        ("dst", "c6a3", "Destination IPv6 Address", destination),
    ):
        if address and ":" in address:
            labelled[key_for_ipv6] = label, address
        else:
            fields[key] = address
    for key, (label, value) in labelled.items():
        fields |= {f"{key}Label": label, key: value} if value else {}
    header = "|".join(_escaped(part, "|") for part in head)
    extension = " ".join(f"{key}={_escaped(value, '=')}" for key, value in fields.items() if value)
    return f"CEF:0|{header}|{_CEF_SEVERITY[incident.severity]}|{extension}".encode()


def ecs(incident: Incident) -> bytes:
    """The Elastic Common Schema. The incident itself, less its samples, is under `wheeltap`."""
    traffic, only = incident.traffic, _only_conversation(incident)
    source, destination = _addresses(incident)
    whole = msgspec.to_builtins(incident)
    del whole["signals"]  # whose values are now numbers and now text, which an index refuses
    (whole["traffic"] or {}).pop("samples", None)
    document = {
        "@timestamp": incident.end or incident.start,
        "ecs": {"version": _ECS_VERSION},
        "message": incident.summary,
        "event": {
            "kind": "alert",
            "category": ["network", "intrusion_detection"] if traffic else None,
            "id": incident.id,
            "sequence": incident.revision,
            "action": incident.state,
            "dataset": f"wheeltap.{incident.kind}",
            "severity": _ECS_SEVERITY[incident.severity],
            "start": incident.start,
            "end": incident.end,
        },
        "observer": {"vendor": "wheeltap", "product": "wheeltap", "version": _RELEASE},
        "rule": {"name": incident.class_},
        "source": {"ip": source},
        "destination": {"ip": destination, "port": only and (only.port or None)},
        "network": {"transport": only and (only.protocol.lower() or None)},
        "threat": traffic and traffic.technique and _threat(traffic.technique),
        "wheeltap": whole,
    }
    return msgspec.json.encode(_without_gaps(document))


FORMATS: dict[str, Callable[[Incident], bytes]] = {"cef": cef, "ecs": ecs}


def _threat(technique: str) -> dict[str, Any]:
    """ECS files a sub-technique, such as T1692.001, under its technique."""
    parent = technique.partition(".")[0]
    sub = {"id": [technique]} if technique != parent else None
    return {"framework": "MITRE ATT&CK", "technique": {"id": [parent], "subtechnique": sub}}


def _only_conversation(incident: Incident) -> Involved | None:
    involved = incident.traffic.conversations if incident.traffic else ()
    return involved[0] if len(involved) == 1 else None


def _addresses(incident: Incident) -> list[str | None]:
    """A SIEM refuses a whole event whose address is none, as a table's may be."""
    traffic = incident.traffic
    ends = (traffic.source, traffic.destination) if traffic else (None, None)
    return [end if end and parse_address(end) else None for end in ends]


def _millis(time: datetime) -> int:
    return to_micros(time) // 1000


def _escaped(value: object, separator: str) -> str:
    return _CONTROL.sub(" ", str(value)).replace("\\", "\\\\").replace(separator, f"\\{separator}")


def _without_gaps(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    inner = {key: _without_gaps(item) for key, item in value.items()}
    return {key: item for key, item in inner.items() if item not in (None, {})}
