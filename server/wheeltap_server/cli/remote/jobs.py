"""`wheeltap job`."""

from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app
from wheeltap_server.api import operations as ops
from wheeltap_server.cli.remote import waiting
from wheeltap_server.cli.remote.common import Remote, Wait, remote_command

app = new_app("Follow and cancel training jobs.")

Job = Annotated[int, Argument(metavar="JOB")]


@remote_command(app, "list")
def list_(
    server: Remote,
    asset: Annotated[str | None, Option(help="Only this asset's.")] = None,
    limit: Annotated[int, Option(help="How many of the latest.")] = 100,
) -> None:
    """List the latest jobs."""
    server.tabulate(
        server.perform(ops.ListJobs(asset, limit)),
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


@remote_command(app)
def show(server: Remote, job: Job, wait: Wait = False) -> None:
    """Show one job."""
    waiting.report_job(server, server.perform(ops.GetJob(job)), wait)


@remote_command(app)
def cancel(server: Remote, job: Job) -> None:
    """Stop a job. The live model stays."""
    waiting.report_job(server, server.perform(ops.CancelJob(job)))
