"""Keeping a Ray driver alive, and running tasks through it."""

import asyncio
import logging
import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from wheeltap_edge.backoff import Backoff
from wheeltap_server.fleet.jobs.spool import Spool
from wheeltap_server.fleet.jobs.task import EMBEDDED, Failed, News, Order, Outcome, Task
from wheeltap_server.fleet.settings import Settings

_START_SECONDS = 90
_SILENCE_SECONDS = 30
_STOP_SECONDS = 15
_MOST_CRASHES = 3  # a task that takes Ray down with it must not do so for ever
_LOG_BYTES = 1 << 20  # past this, the log of earlier drivers goes

log = logging.getLogger(__name__)


@dataclass
class _Pending:
    path: Path
    on_news: Callable[[News], None]
    ended: asyncio.Future[Failed | None]
    has_begun: bool = False  # under this driver
    crashes: int = 0


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.folder.ray
        self._pending: dict[int, _Pending] = {}
        self._driver: Process | None = None
        self._backoff = Backoff()
        self.problem: str | None = None
        self.why_cpu: str | None = None  # the last job left a GPU unused
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(mode=0o700)

    @property
    def is_up(self) -> bool:
        return self._driver is not None

    async def run(
        self,
        job: int,
        make_task: Callable[[], Awaitable[Task]],
        spool: Spool,
        on_news: Callable[[News], None],
    ) -> Outcome:
        """Cancelling this cancels the task."""
        path = self._folder / f"job-{job}-{secrets.token_hex(4)}"
        pending = _Pending(path, on_news, asyncio.get_running_loop().create_future())
        async with spool.holding(path, make_task):
            self._pending[job] = pending
            try:
                self._order(Order(job, str(path)))
                failure = await pending.ended
                return failure or msgspec.msgpack.decode(path.read_bytes(), type=Outcome)
            finally:
                del self._pending[job]
                self._order(Order(job))

    async def keep_running(self) -> None:
        while True:
            try:
                await self._run_driver()
            except OSError as error:
                self._report_down(str(error))
            await asyncio.sleep(self._backoff.next_wait())

    def _report_down(self, why: str) -> None:
        remedy = (
            f"start the cluster at {self._settings.ray}, with a node on this machine"
            if self._settings.ray
            else "it is being started again"
        )
        details = self._folder / "driver.log"
        self.problem = f"Ray is down ({why}), so training waits: {remedy}; see {details}"
        log.warning("%s", self.problem)
        for job, pending in self._pending.items():
            if pending.has_begun and not pending.ended.done():  # the others are not to blame
                pending.has_begun, pending.crashes = False, pending.crashes + 1
                pending.on_news(News(job, "waiting for Ray"))
                if pending.crashes == _MOST_CRASHES:
                    error = f"Ray went down {_MOST_CRASHES} times under this job"
                    pending.ended.set_result(Failed(f"{error}: check the server's memory"))

    async def _run_driver(self) -> None:
        # Ray keeps sockets here, whose paths may not pass 107 bytes.
        scratch = tempfile.mkdtemp(prefix="wt", dir="/tmp")
        arguments = self._settings.ray or EMBEDDED, str(self._settings.gpu_share), scratch
        with (self._folder / "driver.log").open("ab") as errors:
            if errors.tell() > _LOG_BYTES:
                errors.truncate(0)
            driver = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "wheeltap_server.fleet.jobs.driver", *arguments),
                stdin=PIPE,
                stdout=PIPE,
                stderr=errors,
                cwd=self._folder,  # Ray puts it on its workers' import path
                env=self._environment(),
                start_new_session=True,
            )
        try:
            self._report_down(await self._listen(driver))
        finally:
            was_up, self._driver = self.is_up, None
            await _stop(driver, _STOP_SECONDS if was_up else 0)
            shutil.rmtree(scratch, ignore_errors=True)

    async def _listen(self, driver: Process) -> str:
        assert driver.stdout
        while True:
            try:
                async with asyncio.timeout(_SILENCE_SECONDS if self.is_up else _START_SECONDS):
                    line = await driver.stdout.readline()
            except TimeoutError:
                return "it does not answer"
            news = msgspec.json.decode(line, type=News) if line else News(failure="it ended")
            if news.failure:
                return news.failure
            if not self.is_up:
                log.info("Ray is up")
                self._driver, self.problem = driver, None
                self._backoff.reset()
                for job, each in self._pending.items():
                    self._order(Order(job, str(each.path), alone=each.crashes > 0))
            if (pending := self._pending.get(news.job or 0)) and not pending.ended.done():
                if news.stage:
                    pending.has_begun = True
                    pending.on_news(news)
                else:
                    pending.ended.set_result(None)

    def _order(self, order: Order) -> None:
        if self._driver and self._driver.stdin:
            self._driver.stdin.write(msgspec.json.encode(order) + b"\n")

    def _environment(self) -> dict[str, str]:
        """Left to itself, Ray calls out and listens on every interface."""
        environment = os.environ | {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            # On Linux too, this stops Ray from finding its address by dialling a public one. So
            # it is on loopback when embedded, and takes its node's address in a cluster.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        if self._settings.ray:
            return environment
        # Ray asks the clouds' metadata servers where it runs, unless its home has this file.
        (self._folder / "ray_bootstrap_config.yaml").write_text("{}")
        return environment | {
            "HOME": str(self._folder),
            "PYTHONUSERBASE": site.getuserbase(),  # which would otherwise move with HOME
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ROTATION_MAX_BYTES": str(8 << 20),
        }


async def _stop(driver: Process, patience: float) -> None:
    assert driver.stdin
    driver.stdin.close()
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(driver.wait(), patience)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)
    await driver.wait()
