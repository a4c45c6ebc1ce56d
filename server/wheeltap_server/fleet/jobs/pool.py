"""The Ray actors that take jobs from the backlog.

They are actors, since Ray gives each task on a GPU a new process, which loads torch and CUDA anew,
and starts another worker whenever a task waits for a file.
"""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec
import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError, RayTaskError

from wheeltap_server.fleet.jobs.backlog import Backlog, Job
from wheeltap_server.fleet.jobs.remote import Noticeboard, Trainer
from wheeltap_server.fleet.jobs.task import Failed, News

_WARM_SECONDS = 300  # then a worker gives back its memory and its share of the cluster
_MOST_CALLED = 8  # workers that are asked for at a time
_CPU_BATCH, _GPU_BATCH = 10, 32  # jobs; a core gains nothing from more
_MOST_TRIES = 3  # another job may have taken the memory, or a node may have been lost
_MEMORY = "give it fewer rows or signals, or the machine more memory"


@dataclass(eq=False)
class _Worker:
    actor: Any
    gpus: float
    call: Any = None  # the answer that it owes: to its jobs, or to a roll call
    jobs: list[Job] = field(default_factory=list)
    idle_since: float = 0.0


class Pool:
    """A worker gets jobs only when it has just answered, so a dead one uses up no job's tries."""

    def __init__(self, gpu_share: float, tell: Callable[[News], None]) -> None:
        self._gpu_share = gpu_share
        self._tell = tell
        self.backlog = Backlog()
        self._workers: list[_Worker] = []
        self._trainers = ray.remote(num_cpus=1)(Trainer)
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        board = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=2, label_selector=here)
        self._noticeboard = cast("Any", board(Noticeboard).remote())
        self._collecting: Any = None

    @property
    def is_busy(self) -> bool:
        return bool(self.backlog) or any(worker.jobs for worker in self._workers)

    def cancel(self, job: int) -> None:
        self.backlog.remove(job)
        for worker in list(self._workers):
            others = [each for each in worker.jobs if each.id != job]
            if others != worker.jobs:
                self._dismiss(worker)
                self._run_again(others)

    def advance(self, patience: float) -> None:
        """Raises or hangs if Ray is dead."""
        resources = ray.cluster_resources()
        gpus = self._gpu_share if resources.get("GPU") else 0.0
        room = min(resources.get("CPU", 1), resources["GPU"] / gpus if gpus else sys.maxsize)
        self._staff(gpus)
        if calls := {worker.call: worker for worker in self._workers if worker.call}:
            for call in ray.wait(list(calls), timeout=patience)[0]:
                if self._hear(worker := calls[call]) and self.backlog:
                    most = _GPU_BATCH if gpus else _CPU_BATCH
                    self._give(worker, self.backlog.take(max(1, int(room)), most))
            self._relay_progress()

    def _staff(self, gpus: float) -> None:
        """Call a worker for each job that waits. Ray starts a new one once it has room."""
        for worker in [each for each in self._workers if not each.jobs]:
            has_cooled = time.monotonic() - worker.idle_since > _WARM_SECONDS
            if worker.gpus != gpus or (not self.backlog if worker.call else has_cooled):
                self._dismiss(worker)
        idle = [worker for worker in self._workers if not worker.call]
        idle.sort(key=lambda worker: worker.idle_since)
        called = sum(1 for worker in self._workers if worker.call and not worker.jobs)
        for _ in range(min(len(self.backlog), _MOST_CALLED) - called):
            worker = idle.pop() if idle else self._hire(gpus)
            worker.call = worker.actor.answer.remote()

    def _hire(self, gpus: float) -> _Worker:
        actor = self._trainers.options(num_gpus=gpus).remote(self._noticeboard, gpus)
        self._workers.append(worker := _Worker(actor, gpus))
        return worker

    def _dismiss(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        ray.kill(worker.actor)

    def _give(self, worker: _Worker, jobs: list[Job]) -> None:
        tasks = {}
        for job in jobs:
            with suppress(FileNotFoundError):  # it was cancelled meanwhile
                tasks[job.id] = job.path.read_bytes()
        worker.jobs = [job for job in jobs if job.id in tasks]
        worker.call = worker.actor.train.remote(tasks)

    def _hear(self, worker: _Worker) -> bool:
        """Whether it can go on. After an error, even a live one may have a broken GPU context."""
        try:
            outcomes = ray.get(worker.call)
        except RayError as error:
            ray.cluster_resources()  # if Ray itself died, this ends the driver and blames no job
            print(error, file=sys.stderr)
            self._dismiss(worker)
            self._recover(worker.jobs, error)
            return False
        for job in worker.jobs:
            if job.id in outcomes:
                self._finish(job, outcomes[job.id])
        if unfinished := [job for job in worker.jobs if job.id not in outcomes]:
            self._dismiss(worker)
            self._run_again(unfinished, alone=True)
        worker.call, worker.jobs, worker.idle_since = None, [], time.monotonic()
        return not unfinished

    def _recover(self, jobs: list[Job], error: RayError) -> None:
        if len(jobs) > 1:
            self._run_again(jobs, alone=True)
        elif jobs:
            self._blame(jobs[0], error)
        elif isinstance(error, RayActorError) and error.actor_init_failed and self.backlog:
            cause = "its worker could not start: install this wheeltap on each of Ray's nodes"
            self._fail(self.backlog.take()[0], cause)

    def _blame(self, job: Job, error: RayError) -> None:
        job.tries += 1
        if isinstance(error, RayTaskError):
            if isinstance(error.cause, MemoryError):
                self._fail(job, f"it ran out of memory: {_MEMORY}")
            else:
                self._fail(job, f"training failed on its worker with {error.cause!r}")
        elif job.tries < _MOST_TRIES:
            self._run_again([job], alone=True)
        elif isinstance(error, OutOfMemoryError):
            self._fail(job, f"it ran out of memory {job.tries} times: {_MEMORY}")
        else:
            cause = f"its worker died {job.tries} times, as when memory runs out"
            self._fail(job, f"{cause}: {_MEMORY}")

    def _run_again(self, jobs: list[Job], *, alone: bool = False) -> None:
        for job in jobs:
            job.is_alone |= alone
            self._tell(News(job.id, "waiting for another worker"))
        self.backlog.put_back(jobs)

    def _fail(self, job: Job, cause: str) -> None:
        failure = Failed(f"{cause}; see ray/driver.log in the data folder")
        self._finish(job, msgspec.msgpack.encode(failure))

    def _finish(self, job: Job, outcome: bytes) -> None:
        if job.path.exists():
            job.path.write_bytes(outcome)
            self._tell(News(job.id))

    def _relay_progress(self) -> None:
        if self._collecting and not ray.wait([self._collecting], timeout=0)[0]:
            return
        collected, self._collecting = self._collecting, self._noticeboard.collect.remote()
        running = {job.id for worker in self._workers for job in worker.jobs}
        try:
            for news in ray.get(collected) if collected else ():
                if news.job in running:
                    self._tell(news)
        except RayError:
            pass  # the noticeboard is being restarted, and only a progress bar misses it
