"""`wheeltap agent`."""

from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app
from wheeltap_server.api import operations as ops
from wheeltap_server.cli.remote.common import Remote, remote_command

app = new_app("Invite, list and revoke agents.")

Agent = Annotated[str, Argument(metavar="AGENT")]


@remote_command(app)
def token(
    server: Remote,
    agent: Agent,
    valid_for: Annotated[str, Option(help="How long the token can be used.")] = "24h",
) -> None:
    """Print a one-time join token for an agent."""
    made = server.perform(ops.CreateToken(agent, valid_for))
    server.tell(made, made)


@remote_command(app, "list")
def list_(server: Remote) -> None:
    """List the agents and their health."""
    server.tabulate(
        server.perform(ops.ListAgents()),
        {
            "AGENT": lambda agent: agent.name,
            "STATUS": lambda agent: agent.status,
            "ASSETS": lambda agent: agent.assets,
            "LAST SEEN": lambda agent: agent.last_seen,
            "UNDELIVERED": lambda agent: agent.undelivered,
            "PROBLEMS": lambda agent: agent.problems,
        },
    )


@remote_command(app)
def revoke(server: Remote, agent: Agent) -> None:
    """Shut an agent out until it joins with a new token."""
    server.perform(ops.RevokeAgent(agent))
    server.tell(None, f"{agent} is revoked")
