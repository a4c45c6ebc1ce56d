"""Showing and cancelling jobs, and trying out how their files would be read."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from itertools import islice

import msgspec
from msgspec.structs import replace

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import JobView
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.jobs.task import File, Reading

_PREVIEW_SECONDS = 600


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
        reader = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "wheeltap_server.preview"),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        )
        try:
            async with asyncio.timeout(_PREVIEW_SECONDS):
                shown, complaint = await reader.communicate(msgspec.msgpack.encode(reading))
        except TimeoutError as error:
            raise WheeltapError(
                f"reading took over {_PREVIEW_SECONDS} s: give fewer rows"
            ) from error
        finally:
            with suppress(ProcessLookupError):
                reader.kill()
    if reader.returncode:
        last_words = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise WheeltapError(
            last_words or "the server ran out of memory reading that: give fewer rows"
        )
    return shown.decode()
