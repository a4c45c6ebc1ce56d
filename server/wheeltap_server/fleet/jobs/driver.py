"""The Ray driver: a child of the server, so that trouble in Ray never takes the fleet down.

It reads Orders from its standard input and writes News to its standard output, a line each, and
ends when its input does. supervisor.py sets up the environment that Ray must be imported in.
"""

import os
import shutil
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO, cast

import msgspec
import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from wheeltap_server.fleet.jobs.remote import Noticeboard, run_task
from wheeltap_server.fleet.jobs.task import EMBEDDED, Failed, News, Order

_BUSY_SECONDS = 0.1
_IDLE_SECONDS = 2.0
_MOST_TRIES = 3  # another job may have taken the memory, or a node may have been lost
_MEMORY = "give it fewer rows or signals, or the machine more memory"
_OBJECT_STORE_BYTES = 256 << 20  # larger tasks spill to disk


@dataclass
class _Running:
    path: Path
    result: Any
    gpus: float
    tries: int


class Driver:
    def __init__(self, gpu_share: float, output: BinaryIO) -> None:
        self._gpu_share = gpu_share
        self._output = output
        self._running: dict[int, _Running] = {}
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        actor = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=2, label_selector=here)(
            Noticeboard
        )
        self._noticeboard = cast("Any", actor.remote())
        self._collecting = self._noticeboard.collect.remote()
        # Ray itself would start a task that it killed for its memory again without end.
        self._on_cpu = ray.remote(num_cpus=1, max_retries=0)(run_task)
        self._on_gpu = ray.remote(num_cpus=1, num_gpus=gpu_share, max_retries=0)(run_task)

    def serve(self, orders: SimpleQueue[Order | None]) -> None:
        while True:
            has_gpus = ray.cluster_resources().get("GPU", 0) > 0  # raises or hangs if Ray is dead
            tell(self._output, News())
            self._relay_progress()
            for job, running in list(self._running.items()):
                if ray.wait([running.result], timeout=0)[0]:
                    self._finish(job, has_gpus)
                elif running.gpus and not has_gpus:  # or it would wait for ever
                    self._cancel(job)
                    self._start(job, running.path, has_gpus)
            try:
                order = orders.get(timeout=_BUSY_SECONDS if self._running else _IDLE_SECONDS)
            except Empty:
                continue
            if order is None:
                return
            self._cancel(order.job)
            if order.path:
                self._start(order.job, Path(order.path), has_gpus)

    def _start(self, job: int, path: Path, has_gpus: bool, tries: int = 1) -> None:
        gpus = self._gpu_share if has_gpus else 0.0
        try:
            content = path.read_bytes()
        except FileNotFoundError:  # it was cancelled meanwhile
            return
        result = (self._on_gpu if gpus else self._on_cpu).remote(job, content, self._noticeboard)
        self._running[job] = _Running(path, result, gpus, tries)

    def _cancel(self, job: int) -> None:
        if running := self._running.pop(job, None):
            ray.cancel(running.result, force=True)

    def _finish(self, job: int, has_gpus: bool) -> None:
        running = self._running.pop(job)
        try:
            outcome = ray.get(running.result)
        except RayTaskError as error:
            print(error, file=sys.stderr)
            outcome = _failure(
                f"it ran out of memory: {_MEMORY}"
                if isinstance(error.cause, MemoryError)
                else f"training failed on its worker with {error.cause!r}"
            )
        except RayError as error:
            # If it is Ray itself that died, this ends the driver, and the job is run again.
            ray.cluster_resources()
            print(error, file=sys.stderr)
            if running.tries < _MOST_TRIES:
                self._start(job, running.path, has_gpus, running.tries + 1)
                return
            outcome = _failure(
                f"it ran out of memory {_MOST_TRIES} times: {_MEMORY}"
                if isinstance(error, OutOfMemoryError)
                else f"its worker died {_MOST_TRIES} times, as when memory runs out: {_MEMORY}"
            )
        if running.path.exists():
            running.path.write_bytes(outcome)
            tell(self._output, News(job))

    def _relay_progress(self) -> None:
        if not self._running or not ray.wait([self._collecting], timeout=_BUSY_SECONDS)[0]:
            return
        collected, self._collecting = self._collecting, self._noticeboard.collect.remote()
        try:
            for news in ray.get(collected):
                tell(self._output, news)
        except RayError:
            pass  # the noticeboard is being restarted, and only a progress bar misses it


def _failure(cause: str) -> bytes:
    return msgspec.msgpack.encode(Failed(f"{cause}; see ray/driver.log in the data folder"))


def tell(output: BinaryIO, news: News) -> None:
    output.write(msgspec.json.encode(news) + b"\n")


def _read_orders(orders: SimpleQueue[Order | None]) -> None:
    # A stream of its own, as Python cannot end cleanly while a thread reads sys.stdin.
    for line in os.fdopen(os.dup(0), "rb"):
        orders.put(msgspec.json.decode(line, type=Order))
    orders.put(None)


def main(address: str, gpu_share: str, scratch: str) -> None:
    output = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # whatever Ray prints goes to the log
    orders = SimpleQueue[Order | None]()
    threading.Thread(target=_read_orders, args=(orders,), daemon=True).start()
    embedded: dict[str, Any] = {
        "include_dashboard": False,
        "num_cpus": len(os.sched_getaffinity(0)),
        "object_store_memory": _OBJECT_STORE_BYTES,
        "_temp_dir": scratch,
    }
    try:
        ray.init(address, log_to_driver=False, **(embedded if address == EMBEDDED else {}))
        Driver(float(gpu_share), output).serve(orders)
    except Exception as error:
        tell(output, News(failure=" ".join(str(error).split())[:300] or type(error).__name__))
        raise
    finally:
        ray.shutdown()
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
