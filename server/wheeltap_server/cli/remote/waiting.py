"""Following jobs to their end, and their models to the agent, for `--wait`."""

import sys
import time
from collections.abc import Iterable, Sequence

from wheeltap_edge.cli.command import printable
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_server.api.operations import GetAsset, Operation
from wheeltap_server.api.views import JobView
from wheeltap_server.cli.remote.common import Remote

_DEPLOY_SECONDS = 120


def describe_job(job: JobView) -> str:
    outcome = f"version {job.version}" if job.version else job.error or job.stage
    state = "failed" if job.state == "failed" else f"is {job.state}"
    return f"job {job.id} ({job.action} {job.asset}) {state}{outcome and ': '}{outcome}"


def report_job(server: Remote, operation: Operation[JobView], wait: bool = False) -> None:
    job = job_after(server, operation, wait)
    server.tell(job, describe_job(job), *job.notes)


def job_after(server: Remote, operation: Operation[JobView], wait: bool) -> JobView:
    job = server.perform(operation)
    if wait:
        [job] = wait_for_jobs(server, [job])
        require_success([job])
        wait_until_deployed(server, [job.asset])
    return job


def wait_for_jobs(server: Remote, jobs: Iterable[JobView]) -> list[JobView]:
    from wheeltap_server.cli.display import progress_bar
    from wheeltap_server.learn.progress import Advance

    with progress_bar() as progress:

        def show(job: JobView) -> None:
            if job.stage:
                progress(Advance(f"{job.asset}: {job.stage}", job.done, {}))

        return [server.client.follow(job, show) for job in jobs]


def require_success(jobs: Sequence[JobView]) -> None:
    if failed := [job for job in jobs if job.state != "done"]:
        kind = UpdateRefusedError if all(job.was_refused for job in failed) else WheeltapError
        raise kind("; ".join(map(describe_job, failed)))


def wait_until_deployed(server: Remote, assets: Iterable[str]) -> None:
    """Waits for a baseline as long as it takes, and for an agent only so long."""
    from wheeltap_server.api.client import POLL_SECONDS

    for name in assets:
        deadline, told = time.monotonic() + _DEPLOY_SECONDS, ""
        while not (asset := server.perform(GetAsset(name))).is_deployed:
            reasons = "; ".join(asset.problems) or asset.status
            if asset.is_training:
                deadline = time.monotonic() + _DEPLOY_SECONDS
            elif asset.status == "pattern" and not (asset.model or asset.problems):
                break  # each match will collect a baseline of its own
            elif asset.model is None or time.monotonic() > deadline:
                raise WheeltapError(f"{asset.agent} does not run a new model for {name}: {reasons}")
            if reasons != told and (asset.problems or asset.model is None):
                told = reasons
                print(printable(f"{name}: {reasons}"), file=sys.stderr)
            time.sleep(POLL_SECONDS)
