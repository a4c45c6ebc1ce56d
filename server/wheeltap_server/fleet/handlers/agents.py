"""Operations on agents, and on the server itself."""

from importlib.metadata import version

from wheeltap_edge.names import some_names
from wheeltap_proto.times import parse_duration
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import AgentView, AuditEntry, ServerView
from wheeltap_server.fleet.agents.status import view_of
from wheeltap_server.fleet.fleet import Fleet


def get_server(fleet: Fleet, query: ops.GetServer, actor: str) -> ServerView:
    outages = [each.outage for each in fleet.deliveries]
    outages += [each.outage for each in fleet.people.notifiers.values()]
    problems = [fleet.store.problem, fleet.ray.problem, *(each.problem for each in outages)]
    undecided = [name for name, agent in fleet.agents.records.items() if agent.awaits_approval]
    undecided += [name for name, link in fleet.links.open.items() if link.surplus]
    if undecided:
        problems.append(
            f"a person must decide about {some_names(undecided)}, as the server's records are "
            "older than theirs: see `wheeltap agent list`"
        )
    outdated = (name for name, link in fleet.links.open.items() if link.upgrade_notices)
    return ServerView(
        release=version("wheeltap"),
        can_write=fleet.store.failure is None,
        ray_is_up=fleet.ray.is_up,
        console=fleet.console_url,
        problems=tuple(filter(None, problems)),
        outdated_agents=tuple(sorted(outdated)),
        why_cpu=fleet.ray.why_cpu,
    )


def list_audit(fleet: Fleet, query: ops.ListAudit, actor: str) -> list[AuditEntry]:
    return fleet.audit.find(query)


def list_agents(fleet: Fleet, query: ops.ListAgents, actor: str) -> list[AgentView]:
    return [view_of(fleet, record) for _, record in sorted(fleet.agents.records.items())]


def create_token(fleet: Fleet, command: ops.CreateToken, actor: str) -> str:
    return fleet.agents.invite(command.agent, parse_duration(command.valid_for))


def revoke_agent(fleet: Fleet, command: ops.RevokeAgent, actor: str) -> None:
    fleet.agents.revoke(command.agent)
    fleet.links.disconnect(command.agent)
