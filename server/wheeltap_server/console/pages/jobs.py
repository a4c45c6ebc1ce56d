"""Training jobs."""

from collections import defaultdict

from starlette.responses import Response

from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import JobView, Series
from wheeltap_server.charts.drawing import Plot, evenly, series_plot
from wheeltap_server.console.visit import Visit, page


@page
async def list_page(visit: Visit) -> Response:
    return visit.show("jobs", jobs=await visit.ask(ops.ListJobs()))


@page
async def job_page(visit: Visit) -> Response:
    job = await visit.ask(ops.GetJob(visit.request.path_params["job"]))
    is_known = job.asset in visit.fleet.assets.records
    versions = await visit.ask(ops.ListVersions(job.asset)) if is_known else []
    version = next((each for each in versions if each.job == job.id), None)
    return visit.show("job", job=job, version=version, stages=_loss_curves(job))


def _loss_curves(job: JobView) -> dict[str, list[Plot]]:
    curves: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for stage, losses in job.losses:
        for name, loss in losses.items():
            curves[stage, name].append(loss)
    stages = defaultdict(list)
    for (stage, name), curve in curves.items():
        series = Series(name=name, low=tuple(curve), high=tuple(curve))
        stages[stage].append(series_plot(evenly(len(curve)), series))
    return stages
