"""Showing and cancelling jobs."""

from itertools import islice

from msgspec.structs import replace

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import JobView
from wheeltap_server.fleet.fleet import Fleet


def list_jobs(fleet: Fleet, query: ops.ListJobs, actor: str) -> list[JobView]:
    views = map(fleet.jobs.view, sorted(fleet.jobs.records, reverse=True))
    wanted = (view for view in views if query.asset in (None, view.asset))
    return [replace(view, losses=()) for view in islice(wanted, query.limit)]


def get_job(fleet: Fleet, query: ops.GetJob, actor: str) -> JobView:
    return fleet.jobs.view(query.job)


def cancel_job(fleet: Fleet, command: ops.CancelJob, actor: str) -> JobView:
    if (job := fleet.jobs.view(command.job)).is_over:
        raise WheeltapError(f"job {job.id} is {job.state} already: there is nothing to cancel")
    fleet.jobs.finish(job.id, state="cancelled")
    return fleet.jobs.view(job.id)
