"""The Ray driver: a child of the server, so that trouble in Ray never takes the fleet down.

It reads Orders from its standard input and writes News to its standard output, a line each, and
ends when its input does. supervisor.py sets up the environment that Ray must be imported in.
"""

import os
import shutil
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO

import msgspec
import ray

from wheeltap_server.fleet.jobs.pool import Pool
from wheeltap_server.fleet.jobs.task import EMBEDDED, News, Order

_BUSY_SECONDS = 0.2
_IDLE_SECONDS = 2.0
_OBJECT_STORE_BYTES = 256 << 20  # larger tasks spill to disk


def _serve(pool: Pool, orders: SimpleQueue[Order | None], output: BinaryIO) -> None:
    while True:
        pool.advance(_BUSY_SECONDS)
        _tell(output, News())
        with suppress(Empty):
            order = orders.get(timeout=0 if pool.is_busy else _IDLE_SECONDS)
            while order:
                pool.cancel(order.job)
                if order.path:
                    pool.backlog.add(order.job, Path(order.path), alone=order.alone)
                order = orders.get_nowait()
            return


def _tell(output: BinaryIO, news: News) -> None:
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
        _serve(Pool(float(gpu_share), partial(_tell, output)), orders, output)
    except Exception as error:
        _tell(output, News(failure=" ".join(str(error).split())[:300] or type(error).__name__))
        raise
    finally:
        ray.shutdown()
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
