"""The code that Ray runs on its workers."""

from pathlib import Path
from typing import Any

import msgspec
import ray

from wheeltap_server.fleet.jobs.task import News, Task
from wheeltap_server.learn.progress import Advance

_CHUNK_BYTES = 8 << 20


class Noticeboard:
    """An actor on the server's node. It holds tasks' progress, and hands them their files."""

    def __init__(self) -> None:
        self._news: list[News] = []

    def post(self, news: News) -> None:
        self._news.append(news)

    def collect(self) -> list[News]:
        news, self._news = self._news, []
        return news

    def read(self, path: str, offset: int) -> bytes:
        with Path(path).open("rb") as file:
            file.seek(offset)
            return file.read(_CHUNK_BYTES)


def run_task(job: int, content: bytes, noticeboard: Any) -> bytes:
    """It has no effect but its result, so it may be run again when a worker is lost."""
    from wheeltap_server.fleet.jobs.work import perform  # torch, which the driver does without

    def progress(advance: Advance) -> None:
        noticeboard.post.remote(News(job, advance.stage, advance.done, dict(advance.losses)))

    def fetch(upload: str, path: Path) -> None:
        with path.open("wb") as file:
            while chunk := ray.get(noticeboard.read.remote(upload, file.tell())):
                file.write(chunk)

    granted = ray.get_runtime_context().get_assigned_resources()  # type: ignore[no-untyped-call]
    task = msgspec.msgpack.decode(content, type=Task)
    outcome = perform(task, granted.get("GPU", 0.0), progress, fetch)
    return msgspec.msgpack.encode(outcome)
