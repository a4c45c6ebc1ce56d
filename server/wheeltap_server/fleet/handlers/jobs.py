"""Showing and cancelling jobs, and trying out how their files would be read."""

from itertools import islice

from msgspec.structs import replace

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import JobView
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.jobs.previewing import read_apart
from wheeltap_server.fleet.jobs.task import File, Reading
from wheeltap_server.fleet.models.gate import require_any_sent


def list_jobs(fleet: Fleet, query: ops.ListJobs, actor: str) -> list[JobView]:
    asset = fleet.assets.records.get(query.asset or "")
    wanted = (
        fleet.jobs.view(number)
        for number, job in reversed(list(fleet.jobs.records.items()))
        if query.asset in (None, job.view.asset) and (not asset or job.identity == asset.identity)
    )
    return [replace(view, losses=()) for view in islice(wanted, query.limit)]


def get_job(fleet: Fleet, query: ops.GetJob, actor: str) -> JobView:
    return fleet.jobs.view(query.job)


def cancel_job(fleet: Fleet, command: ops.CancelJob, actor: str) -> JobView:
    if (job := fleet.jobs.view(command.job)).state == "cancelled":
        return job
    if job.is_over:
        raise WheeltapError(f"job {job.id} is {job.state} already: there is nothing to cancel")
    fleet.jobs.finish(job.id, state="cancelled")
    return fleet.jobs.view(job.id)


async def preview_files(fleet: Fleet, query: ops.PreviewFiles, actor: str) -> str:
    asset = fleet.assets.named(query.asset) if query.asset else None
    head = fleet.lineages.records[asset.lineage].head if asset and query.as_update else None
    base = fleet.lineages.scoring_model(asset.lineage, head) if asset else None
    reading = Reading(
        tuple(File(each.name, str(fleet.uploads.path(each))) for each in query.files.uploads),
        query.files.options.for_asset(asset.config) if asset else query.files.options,
        base.manifest if base else None,
    )
    async with fleet.previewing:
        preview = await read_apart(reading)
    if asset and query.must_fit:
        await require_any_sent(fleet, asset, preview.names)
    return preview.text
