"""Operations on agents, and on the server itself."""

from importlib.metadata import version

from wheeltap_proto.times import parse_duration, to_datetime
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AgentStatus, AgentView, AuditEntry, ServerView
from wheeltap_server.fleet.agents.registry import AgentRecord
from wheeltap_server.fleet.fleet import Fleet


def get_server(fleet: Fleet, query: ops.GetServer, actor: str) -> ServerView:
    problems = fleet.ray.problem, *(each.outage.problem for each in fleet.deliveries)
    outdated = (name for name, link in fleet.links.open.items() if link.upgrade_notices)
    return ServerView(
        release=version("wheeltap"),
        ray_is_up=fleet.ray.is_up,
        console=fleet.console_url,
        problems=tuple(filter(None, problems)),
        outdated_agents=tuple(sorted(outdated)),
    )


def list_audit(fleet: Fleet, query: ops.ListAudit, actor: str) -> list[AuditEntry]:
    return fleet.audit.latest(query.limit)


def list_agents(fleet: Fleet, query: ops.ListAgents, actor: str) -> list[AgentView]:
    return [_view(fleet, record) for _, record in sorted(fleet.agents.records.items())]


def create_token(fleet: Fleet, command: ops.CreateToken, actor: str) -> str:
    return fleet.agents.invite(command.agent, parse_duration(command.valid_for))


def revoke_agent(fleet: Fleet, command: ops.RevokeAgent, actor: str) -> None:
    fleet.agents.revoke(command.agent)
    fleet.links.disconnect(command.agent)


def status_of(fleet: Fleet, record: AgentRecord) -> AgentStatus:
    if record.is_revoked:
        return "revoked"
    if not record.has_joined:
        return "invited"
    return "up" if fleet.links.is_answering(record.name) else "down"


def problems_of(fleet: Fleet, record: AgentRecord) -> tuple[str, ...]:
    name, health = record.name, fleet.links.health.get(record.name)
    match status_of(fleet, record):
        case "invited":
            return (f"the agent {name} has not joined: start it with a token",)
        case "revoked":
            return (f"the agent {name} is revoked: give it a new token, or move its assets",)
        case "down":
            return (f"the agent {name} is not answering: check its machine and network",)
    problems = list(health.problems if health else ())
    if refused := fleet.links.refused[name]:
        problems.append(f"{refused} reports of the agent {name} were malformed or not its own")
    return tuple(problems)


def _view(fleet: Fleet, record: AgentRecord) -> AgentView:
    health, last_seen = fleet.links.health.get(record.name), fleet.links.last_seen(record.name)
    return AgentView(
        name=record.name,
        status=status_of(fleet, record),
        assets=len(fleet.assets.of_agent(record.name)),
        last_seen=to_datetime(last_seen) if last_seen else None,
        certificate_expires=record.certificate_expires,
        release=health.release if health else None,
        undelivered=health.undelivered if health else 0,
        problems=problems_of(fleet, record),
    )
