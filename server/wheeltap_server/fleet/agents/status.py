"""How agents are doing."""

from wheeltap_edge.names import some_names
from wheeltap_proto.times import to_datetime
from wheeltap_server.api.views import AgentStatus, AgentView
from wheeltap_server.fleet.agents.registry import AgentRecord
from wheeltap_server.fleet.fleet import Fleet

_NOT_UP = {
    "invited": "has not joined: start it with a token",
    "revoked": "is revoked: give it a new token, or move its assets",
    "unapproved": "is shut out since the restore: unless it was revoked after the backup, approve "
    "it with `wheeltap agent approve`",
    "down": "is not answering: check its machine and network",
}


def status_of(fleet: Fleet, record: AgentRecord) -> AgentStatus:
    if record.is_revoked:
        return "revoked"
    if not record.has_joined:
        return "invited"
    if record.awaits_approval:
        return "unapproved"
    return "up" if fleet.links.is_answering(record.name) else "down"


def problems_of(fleet: Fleet, record: AgentRecord) -> tuple[str, ...]:
    name, health = record.name, fleet.links.health.get(record.name)
    if trouble := _NOT_UP.get(status_of(fleet, record)):
        return (f"the agent {name} {trouble}",)
    problems = list(health.problems if health else ())
    if refused := fleet.links.refused[name]:
        problems.append(
            f"{refused} reports of the agent {name} were malformed, too many or not its own"
        )
    if surplus := fleet.links.open[name].surplus:
        problems.append(
            f"the agent {name} runs {some_names(list(surplus.values()), str)}, so it is sent no "
            "changes: choose with `wheeltap agent keep` or `wheeltap agent discard`"
        )
    return tuple(problems)


def view_of(fleet: Fleet, record: AgentRecord) -> AgentView:
    health, last_seen = fleet.links.health.get(record.name), fleet.links.last_seen(record.name)
    link = fleet.links.open.get(record.name)
    return AgentView(
        name=record.name,
        status=status_of(fleet, record),
        assets=fleet.assets.count_on(record.name),
        last_seen=to_datetime(last_seen) if last_seen else None,
        certificate_expires=record.certificate_expires,
        release=health.release if health else None,
        undelivered=health.undelivered if health else 0,
        problems=problems_of(fleet, record),
        surplus=tuple(link.surplus.values()) if link else (),
    )
