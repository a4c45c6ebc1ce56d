"""`wheeltap job`."""

from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app
from wheeltap_server.api import operations as ops
from wheeltap_server.cli.remote import waiting
from wheeltap_server.cli.remote.common import Data, Json, Wait, connect, tabulate

app = new_app("Follow and cancel training jobs.")

Job = Annotated[int, Argument(metavar="JOB")]


@app.command("list")
def list_(
    asset: Annotated[str | None, Option(help="Only this asset's.")] = None,
    limit: Annotated[int, Option(help="How many of the latest.")] = 100,
    data: Data = None,
    json: Json = False,
) -> None:
    """List the latest jobs."""
    tabulate(
        connect(data).perform(ops.ListJobs(asset, limit)),
        json,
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


@app.command()
def show(job: Job, wait: Wait = False, data: Data = None, json: Json = False) -> None:
    """Show one job."""
    client = connect(data)
    waiting.report_job(client, client.perform(ops.GetJob(job)), wait, json)


@app.command()
def cancel(job: Job, data: Data = None, json: Json = False) -> None:
    """Stop a job. The live model stays."""
    client = connect(data)
    waiting.report_job(client, client.perform(ops.CancelJob(job)), False, json)
