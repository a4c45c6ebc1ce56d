"""The code that Ray runs on its workers."""

from functools import partial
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


class Trainer:
    """An actor that takes one batch of jobs after another, with torch and CUDA loaded once."""

    def __init__(self, noticeboard: Any, gpus: float) -> None:
        self._noticeboard = noticeboard
        self._gpus = gpus

    def answer(self) -> None:
        """Shows that it is alive."""

    def train(self, tasks: dict[int, bytes]) -> dict[int, bytes]:
        """Outcomes by job. A job of a batch that meets an error has none; one alone raises it.

        It has no effect but its result, so it may be run again when a worker is lost.
        """
        from wheeltap_server.learn.together import together  # torch, which the driver does without

        if len(tasks) <= 1:
            return {job: self._perform(job, content) for job, content in tasks.items()}
        ended = together([partial(self._perform, *task) for task in tasks.items()])
        return {
            job: each.result()
            for job, each in zip(tasks, ended, strict=True)
            if not each.exception()
        }

    def _perform(self, job: int, content: bytes) -> bytes:
        from wheeltap_server.fleet.jobs.work import perform

        task = msgspec.msgpack.decode(content, type=Task)
        outcome = perform(task, self._gpus, partial(self._post, job), self._fetch)
        return msgspec.msgpack.encode(outcome)

    def _post(self, job: int, advance: Advance) -> None:
        self._noticeboard.post.remote(News(job, advance.stage, advance.done, dict(advance.losses)))

    def _fetch(self, upload: str, path: Path) -> None:
        with path.open("wb") as file:
            while chunk := ray.get(self._noticeboard.read.remote(upload, file.tell())):
                file.write(chunk)
