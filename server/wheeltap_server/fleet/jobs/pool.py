"""The queue of jobs, and the Ray actors that take them.

They are actors, since Ray gives each task on a GPU a new process, which loads torch and CUDA anew,
and starts another worker whenever a task waits for a file.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec
import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError, RayTaskError

from wheeltap_server.fleet.jobs.remote import Noticeboard, Trainer
from wheeltap_server.fleet.jobs.task import Failed, News

_WARM_SECONDS = 300  # then a worker gives back its memory and its share of the cluster
_MOST_CALLED = 8  # workers that are asked for at a time
_MOST_TRIES = 3  # another job may have taken the memory, or a node may have been lost
_MEMORY = "give it fewer rows or signals, or the machine more memory"


@dataclass
class _Job:
    id: int
    path: Path
    tries: int = 0


@dataclass(eq=False)
class _Worker:
    actor: Any
    gpus: float
    call: Any = None  # the answer that it owes: to its job, or to a roll call
    job: _Job | None = None
    idle_since: float = 0.0


class Pool:
    """A worker gets a job only when it has just answered, so a dead one uses up no job's tries."""

    def __init__(self, gpu_share: float, tell: Callable[[News], None]) -> None:
        self._gpu_share = gpu_share
        self._tell = tell
        self._waiting: list[_Job] = []
        self._workers: list[_Worker] = []
        self._trainers = ray.remote(num_cpus=1)(Trainer)
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        board = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=2, label_selector=here)
        self._noticeboard = cast("Any", board(Noticeboard).remote())
        self._collecting: Any = None

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting) or any(worker.job for worker in self._workers)

    def add(self, job: int, path: Path) -> None:
        self._waiting.append(_Job(job, path))

    def cancel(self, job: int) -> None:
        self._waiting = [each for each in self._waiting if each.id != job]
        for worker in [each for each in self._workers if each.job and each.job.id == job]:
            self._dismiss(worker)

    def advance(self, patience: float) -> None:
        """Raises or hangs if Ray is dead."""
        self._staff(self._gpu_share if ray.cluster_resources().get("GPU") else 0.0)
        if calls := {worker.call: worker for worker in self._workers if worker.call}:
            for call in ray.wait(list(calls), timeout=patience)[0]:
                self._hear(calls[call])
            self._relay_progress()

    def _staff(self, gpus: float) -> None:
        """Call a worker for each job that waits. Ray starts a new one once it has room."""
        for worker in [each for each in self._workers if not each.job]:
            has_cooled = time.monotonic() - worker.idle_since > _WARM_SECONDS
            if worker.gpus != gpus or (not self._waiting if worker.call else has_cooled):
                self._dismiss(worker)
        idle = [worker for worker in self._workers if not worker.call]
        idle.sort(key=lambda worker: worker.idle_since)
        called = sum(1 for worker in self._workers if worker.call and not worker.job)
        for _ in range(min(len(self._waiting), _MOST_CALLED) - called):
            worker = idle.pop() if idle else self._hire(gpus)
            worker.call = worker.actor.answer.remote()

    def _hire(self, gpus: float) -> _Worker:
        actor = self._trainers.options(num_gpus=gpus).remote(self._noticeboard, gpus)
        self._workers.append(worker := _Worker(actor, gpus))
        return worker

    def _dismiss(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        ray.kill(worker.actor)

    def _hear(self, worker: _Worker) -> None:
        try:
            outcome = ray.get(worker.call)
        except RayError as error:
            ray.cluster_resources()  # if Ray itself died, this ends the driver and blames no job
            print(error, file=sys.stderr)
            self._dismiss(worker)  # after an error, even a live one may have a broken GPU context
            self._recover(worker.job, error)
            return
        if worker.job:
            self._finish(worker.job, outcome)
        worker.call, worker.job, worker.idle_since = None, None, time.monotonic()
        while self._waiting and not worker.job:
            self._give(worker, self._waiting.pop(0))

    def _give(self, worker: _Worker, job: _Job) -> None:
        try:
            content = job.path.read_bytes()
        except FileNotFoundError:  # it was cancelled meanwhile
            return
        job.tries += 1
        worker.call, worker.job = worker.actor.train.remote(job.id, content), job

    def _recover(self, job: _Job | None, error: RayError) -> None:
        if job is None:
            if isinstance(error, RayActorError) and error.actor_init_failed and self._waiting:
                cause = "its worker could not start: install this wheeltap on each of Ray's nodes"
                self._fail(self._waiting.pop(0), cause)
        elif isinstance(error, RayTaskError):
            if isinstance(error.cause, MemoryError):
                self._fail(job, f"it ran out of memory: {_MEMORY}")
            else:
                self._fail(job, f"training failed on its worker with {error.cause!r}")
        elif job.tries < _MOST_TRIES:
            self._waiting.insert(0, job)
            self._tell(News(job.id, "waiting for another worker"))
        elif isinstance(error, OutOfMemoryError):
            self._fail(job, f"it ran out of memory {job.tries} times: {_MEMORY}")
        else:
            self._fail(
                job, f"its worker died {job.tries} times, as when memory runs out: {_MEMORY}"
            )

    def _fail(self, job: _Job, cause: str) -> None:
        failure = Failed(f"{cause}; see ray/driver.log in the data folder")
        self._finish(job, msgspec.msgpack.encode(failure))

    def _finish(self, job: _Job, outcome: bytes) -> None:
        if job.path.exists():
            job.path.write_bytes(outcome)
            self._tell(News(job.id))

    def _relay_progress(self) -> None:
        if self._collecting and not ray.wait([self._collecting], timeout=0)[0]:
            return
        collected, self._collecting = self._collecting, self._noticeboard.collect.remote()
        running = {worker.job.id for worker in self._workers if worker.job}
        try:
            for news in ray.get(collected) if collected else ():
                if news.job in running:
                    self._tell(news)
        except RayError:
            pass  # the noticeboard is being restarted, and only a progress bar misses it
