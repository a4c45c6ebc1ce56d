"""`wheeltap agent` and `wheeltap job`."""

from wheeltap_edge.cli.command import App
from wheeltap_server.api import operations as ops
from wheeltap_server.cli.remote import waiting
from wheeltap_server.cli.remote.common import Remote, Wait, relay

agents = App("Invite, list and revoke agents.")
relay(agents, "token", ops.CreateToken, "{}")
relay(
    agents,
    "list",
    ops.ListAgents,
    {
        "AGENT": lambda agent: agent.name,
        "STATUS": lambda agent: agent.status,
        "ASSETS": lambda agent: agent.assets,
        "LAST SEEN": lambda agent: agent.last_seen,
        "UNDELIVERED": lambda agent: agent.undelivered,
        "PROBLEMS": lambda agent: agent.problems,
    },
)
relay(agents, "revoke", ops.RevokeAgent, "{agent} is revoked")

jobs = App("Follow and cancel training jobs.")
relay(
    jobs,
    "list",
    ops.ListJobs,
    {
        "JOB": lambda job: job.id,
        "ASSET": lambda job: job.asset,
        "ACTION": lambda job: job.action,
        "STATE": lambda job: job.state,
        "CREATED": lambda job: job.created,
        "VERSION": lambda job: job.version,
        "DEVICE": lambda job: job.device,
        "NOTE": lambda job: job.error or job.stage or None,
    },
)


@jobs.add
def show(server: Remote, query: ops.GetJob, wait: Wait = False) -> None:
    """Show one job."""
    waiting.report_job(server, query, wait)


@jobs.add
def cancel(server: Remote, command: ops.CancelJob) -> None:
    """Stop a job. The live model stays."""
    waiting.report_job(server, command)
