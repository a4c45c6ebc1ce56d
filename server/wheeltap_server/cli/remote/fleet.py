"""`wheeltap agent`, `wheeltap recipient` and `wheeltap job`."""

from wheeltap_edge.cli.command import App
from wheeltap_server.api import operations as ops
from wheeltap_server.api.recipients import (
    AddRecipient,
    ListRecipients,
    RemoveRecipient,
    TryRecipient,
)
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
relay(agents, "approve", ops.ApproveAgents, "approved: {}")
relay(agents, "keep", ops.KeepSurplus, "kept from {agent}: {}")
relay(agents, "discard", ops.DiscardSurplus, "discarded on {agent}: {}")

recipients = App("Tell people of incidents by e-mail, Teams, Slack or SMS.")
relay(recipients, "add", AddRecipient, "added {recipient}: try it with `wheeltap recipient test`")
relay(
    recipients,
    "list",
    ListRecipients,
    {
        "RECIPIENT": lambda each: each.name,
        "SERVICE": lambda each: each.service,
        "FROM": lambda each: each.severity,
        "ASSETS": lambda each: each.assets or "all",
        "AFTER": lambda each: each.after,
        "WAITING": lambda each: each.waiting,
        "PROBLEM": lambda each: each.problem,
    },
)
relay(recipients, "test", TryRecipient, "the service has taken a test for {recipient}")
relay(recipients, "remove", RemoveRecipient, "{recipient} is removed")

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
