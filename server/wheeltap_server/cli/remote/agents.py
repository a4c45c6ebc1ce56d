"""`wheeltap agent`."""

from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app
from wheeltap_server.api import operations as ops
from wheeltap_server.cli.remote.common import Data, Json, connect, tabulate, tell

app = new_app("Invite, list and revoke agents.")

Agent = Annotated[str, Argument(metavar="AGENT")]


@app.command()
def token(
    agent: Agent,
    valid_for: Annotated[str, Option(help="How long the token can be used.")] = "24h",
    data: Data = None,
    json: Json = False,
) -> None:
    """Print a one-time join token for an agent."""
    made = connect(data).perform(ops.CreateToken(agent, valid_for))
    tell(made, json, made)


@app.command("list")
def list_(data: Data = None, json: Json = False) -> None:
    """List the agents and their health."""
    tabulate(
        connect(data).perform(ops.ListAgents()),
        json,
        {
            "AGENT": lambda agent: agent.name,
            "STATUS": lambda agent: agent.status,
            "ASSETS": lambda agent: agent.assets,
            "LAST SEEN": lambda agent: agent.last_seen,
            "UNDELIVERED": lambda agent: agent.undelivered,
            "PROBLEMS": lambda agent: agent.problems,
        },
    )


@app.command()
def revoke(agent: Agent, data: Data = None, json: Json = False) -> None:
    """Shut an agent out until it joins with a new token."""
    connect(data).perform(ops.RevokeAgent(agent))
    tell(None, json, f"{agent} is revoked")
