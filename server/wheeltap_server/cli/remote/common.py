"""The options and the ways of showing results that these commands share."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec
from typer import Argument, BadParameter, Option

from wheeltap_edge.cli.command import printable
from wheeltap_edge.cli.printing import show_table
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.api.operations import GetAsset
from wheeltap_server.api.views import JobView

if TYPE_CHECKING:
    from wheeltap_server.api.client import Client

T = TypeVar("T")

_DEPLOY_SECONDS = 120


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise BadParameter(f"write {text!r} like 2026-01-02T08:00") from None


Data = Annotated[
    Path | None,
    Option(
        "--data", metavar="DIR", help="The server's folder; by default ~/.local/share/wheeltap."
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Asset = Annotated[str, Argument(metavar="ASSET")]
From = Annotated[datetime | None, Option("--from", parser=_moment, metavar="TIME", help="Start.")]
To = Annotated[datetime | None, Option("--to", parser=_moment, metavar="TIME", help="End, or now.")]
Regime = Annotated[str | None, Option("--regime", help="The regime to add or extend.")]
Shadow = Annotated[bool, Option("--shadow", help="Run the result beside the live model.")]
Force = Annotated[bool, Option("--force", help="Deploy it whatever its verdict.")]
Wait = Annotated[bool, Option("--wait", help="Return once the agent runs the model.")]


def connect(data: Path | None) -> "Client":
    from wheeltap_server.api.client import Client

    return Client(DataFolder.at(data))


def tell(result: object, as_json: bool, *lines: str) -> None:
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(result)).decode())
    else:
        print(*map(printable, lines), sep="\n")


def tabulate(items: Sequence[T], as_json: bool, columns: dict[str, Callable[[T], object]]) -> None:
    if as_json:
        tell(items, as_json)
    else:
        rows = ([_cell(read(item)) for read in columns.values()] for item in items)
        show_table([list(columns), *rows])


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%S}Z"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, tuple):
        return "; ".join(value) or "-"
    return "-" if value is None else str(value)


def describe_job(job: JobView) -> str:
    outcome = f"version {job.version}" if job.version else job.error or job.stage
    state = "failed" if job.state == "failed" else f"is {job.state}"
    return f"job {job.id} ({job.action} {job.asset}) {state}{outcome and ': '}{outcome}"


def report_job(client: "Client", job: JobView, wait: bool, as_json: bool) -> None:
    if wait:
        [job] = wait_for_jobs(client, [job])
        require_success([job])
        wait_until_deployed(client, [job.asset])
    tell(job, as_json, describe_job(job))


def wait_for_jobs(client: "Client", jobs: Iterable[JobView]) -> list[JobView]:
    from wheeltap_server.cli.display import progress_bar
    from wheeltap_server.learn.progress import Advance

    with progress_bar() as progress:

        def show(job: JobView) -> None:
            if job.stage:
                progress(Advance(f"{job.asset}: {job.stage}", job.done, {}))

        return [client.follow(job, show) for job in jobs]


def require_success(jobs: Sequence[JobView]) -> None:
    if failed := [job for job in jobs if job.state != "done"]:
        kind = UpdateRefusedError if all(job.was_refused for job in failed) else WheeltapError
        raise kind("; ".join(map(describe_job, failed)))


def wait_until_deployed(client: "Client", assets: Iterable[str]) -> None:
    """Waits for a baseline as long as it takes, and for an agent only so long."""
    from wheeltap_server.api.client import POLL_SECONDS

    for name in assets:
        deadline, told = time.monotonic() + _DEPLOY_SECONDS, ""
        while not (asset := client.perform(GetAsset(name))).is_deployed:
            reasons = "; ".join(asset.problems) or asset.status
            if asset.is_training:
                deadline = time.monotonic() + _DEPLOY_SECONDS
            elif asset.status == "pattern" and not (asset.model or asset.problems):
                break  # each match will collect a baseline of its own
            elif asset.model is None or time.monotonic() > deadline:
                raise WheeltapError(f"{asset.agent} does not run a new model for {name}: {reasons}")
            if reasons != told and (asset.problems or asset.model is None):
                print(printable(f"{name}: {(told := reasons)}"), file=sys.stderr)
            time.sleep(POLL_SECONDS)
