"""The code that Ray runs on its workers."""

from typing import Any

import msgspec
import ray

from wheeltap_server.fleet.jobs.task import News, Task
from wheeltap_server.learn.progress import Advance


class Noticeboard:
    """An actor that holds the progress of tasks until the driver collects it."""

    def __init__(self) -> None:
        self._news: list[News] = []

    def post(self, news: News) -> None:
        self._news.append(news)

    def collect(self) -> list[News]:
        news, self._news = self._news, []
        return news


def run_task(job: int, content: bytes, noticeboard: Any) -> bytes:
    """It has no effect but its result, so Ray may run it again when a worker is lost."""
    from wheeltap_server.fleet.jobs.work import perform  # torch, which the driver does without

    def progress(advance: Advance) -> None:
        noticeboard.post.remote(News(job, advance.stage, advance.done, dict(advance.losses)))

    granted = ray.get_runtime_context().get_assigned_resources()  # type: ignore[no-untyped-call]
    outcome = perform(msgspec.msgpack.decode(content, type=Task), granted.get("GPU", 0.0), progress)
    return msgspec.msgpack.encode(outcome)
