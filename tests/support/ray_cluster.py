"""A Ray cluster of two nodes on loopback: a head with one CPU, and a worker with a logical GPU.

As a program, it prints the cluster's address, kills the worker node when it reads a line, and
ends with its input.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace


@contextmanager
def ray_cluster():
    with tempfile.TemporaryDirectory(prefix="wt", dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes cloud metadata
        variables = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-P", __file__]
        with subprocess.Popen(command, env=os.environ | variables, cwd=home, **pipes) as process:
            yield SimpleNamespace(
                address=process.stdout.readline().strip(),
                variables=variables,
                kill_worker_node=lambda: print(file=process.stdin, flush=True),
            )


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    small = {"num_cpus": 1, "object_store_memory": 100 << 20, "include_dashboard": False}
    cluster.add_node(**small)
    worker = cluster.add_node(num_gpus=1, **small)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(worker, allow_graceful=False)
    cluster.shutdown()
