"""A case in a sentence: who did what to whom, and why that is odd."""

from collections.abc import Iterable

from wheeltap_edge.families.records import addresses
from wheeltap_edge.families.records.baseline import DYNAMIC
from wheeltap_edge.families.records.cases import MAX_MEMBERS, Case
from wheeltap_edge.formats.flow_fields import NO_SERVICE
from wheeltap_edge.names import counted
from wheeltap_proto.times import format_duration
from wheeltap_proto.traffic import (
    BEACON,
    CHANGES,
    DEVICE_DOWN,
    FLOOD,
    INDUSTRIAL_PORTS,
    PROGRAM_TRANSFER,
    SCAN,
    UNKNOWN,
)

_NAMED = 3  # hosts or services; the others are counted
_VAGUE = ("", NO_SERVICE, "cotp", "dnp3_tcp", "dnp3_udp")  # a port says more than these services


def service_name(protocol: str, port: int, service: str = "") -> str:
    number = "dynamic ports" if port == DYNAMIC else str(port or "")
    place = "/".join(filter(None, (protocol, number))) if protocol else number and f"port {number}"
    name = INDUSTRIAL_PORTS.get(port, "") if service in _VAGUE else service
    return f"{name} ({place})" if name and place else place or name


def summary(case: Case) -> str:
    label = f", named {case.class_}" if case.class_ != case.behaviour else ""
    if not case.lead[0]:
        return counted(case.count, "record") + (
            label or f", unlike any normal traffic{_oddest(case)}"
        )
    keys = [*case.members] if case.behaviour == SCAN else [case.lead, *case.members]
    is_full = len(case.members) >= MAX_MEMBERS
    sources = _some((key[0] for key in keys), "host", is_full)
    targets = _some((key[1] for key in keys), "host", is_full)
    services = {key[2:]: member.service for key, member in reversed(case.members.items())}
    names = (service_name(*key[2:], services.get(key[2:], "")) for key in keys)
    on = _some(names, "service", is_full)
    on = on and f" on {on}"
    if case.behaviour == DEVICE_DOWN:
        if case.subject == case.lead[1]:
            return f"{targets} stopped answering {sources}{on}: {case.why}"
        return f"{sources} stopped talking to {targets}{on}: {case.why}"
    counts = (case.count - case.requests, "flow"), (case.requests, "request")
    rows = " and ".join(counted(*each) for each in counts if each[0])
    if case.is_on_target and case.severity != "low" and case.behaviour != UNKNOWN:
        return f"{sources} {_verb(case)} {targets}{on}, {rows}{label}: none did so before"
    reasons = ", and ".join(filter(None, (case.why + _oddest(case), case.pattern)))
    why = "" if label and case.behaviour == UNKNOWN else f": {reasons}"
    return f"{sources} {_verb(case)} {targets or 'others'}{on}{_detail(case)}, {rows}{label}{why}"


def _oddest(case: Case) -> str:
    """Where it is the networks that object, the field that they object to most."""
    first = case.evidence[0] if case.evidence else None
    if first is None or first.share is None or first.observed is None or first.expected is None:
        return ""
    seen, usual = (
        v if isinstance(v, str) else f"{float(f'{v:.4g}'):,.10g}"
        for v in (first.observed, first.expected)
    )
    return f" ({first.name} {seen}, usually {usual})"


def _verb(case: Case) -> str:
    if addresses.reach(*case.lead[:2]) == "broadcast":
        return "broadcast to"
    if case.asked and case.behaviour != SCAN:
        return (
            "sent a request to" if case.behaviour not in CHANGES else f"sent a {case.behaviour} to"
        )
    verbs = {
        PROGRAM_TRANSFER: "sent what may be a program to",
        SCAN: "probed",
        FLOOD: "flooded",
        BEACON: "called",
    }
    return verbs.get(case.behaviour, "tried to reach" if case.is_probing else "talked to")


def _detail(case: Case) -> str:
    if case.behaviour == BEACON and (member := case.members.get(case.lead)):
        return f" about every {format_duration(float(f'{member.gap:.2g}'))}"
    return case.asked and f" [{case.asked}]"


def _some(names: Iterable[str], noun: str, is_full: bool) -> str:
    found = [name for name in dict.fromkeys(names) if name]
    if len(found) <= _NAMED:
        return " and ".join(filter(None, (", ".join(found[:-1]), *found[-1:])))
    others = counted(len(found) - _NAMED + 1, f"other {noun}")
    return f"{', '.join(found[: _NAMED - 1])} and {'at least ' * is_full}{others}"
