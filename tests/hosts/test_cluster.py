"""Ray on three hosts that share no disk: a head with the server, and two workers.

The tests are steps of one story, and run in order.
"""

import json
import secrets
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.machines import CHECKOUT, PYTHON, connect, host
from tests.support.pump import START
from tests.support.waiting import eventually
from wheeltap_server.demo.pump import Pump, write_csv

HEAD, WITH_GPU, WITHOUT = "192.0.2.10", "192.0.2.11", "192.0.2.12"
PATIENCE = 120

# Ray is kept from calling out, and from finding its own address by dialling a public one.
SETTINGS = f"""
export HOME=/tmp PATH={PYTHON.parent}:$PATH WHEELTAP_DATA=/tmp/server
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN={secrets.token_hex(32)}
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
cd; echo '{{}}' >ray_bootstrap_config.yaml
"""
START_HEAD = f"""
exec ray start --head --node-ip-address {HEAD} --num-cpus 0 --object-store-memory 100000000 \
    --include-dashboard false --disable-usage-stats --block
"""
# With that last setting, `ray start` refuses to start a worker. This is the call that it makes.
START_WORKER = """
exec python - <<END
import signal
from ray._private.node import Node
from ray._private.parameter import RayParams
small = dict(num_cpus=1, num_gpus={gpus}, object_store_memory=100_000_000)
node = Node(RayParams(gcs_address="{head}:6379", node_ip_address="{address}", **small), head=False)
signal.pause()
END
"""


class Cluster(ExitStack):
    def __init__(self, history):
        super().__init__()
        self.hosts = {each: self.enter_context(host()) for each in (HEAD, WITH_GPU, WITHOUT)}
        connect(self.enter_context(host()), self.hosts)
        self.nodes = {}
        self.hosts[HEAD].run(f"cat >/tmp/usual.csv <<END\n{history}END")

    def start_node(self, address):
        worker = START_WORKER.format(head=HEAD, address=address, gpus=int(address == WITH_GPU))
        script = START_HEAD if address == HEAD else worker
        self.nodes[address] = self.hosts[address].start(SETTINGS + script)
        eventually(lambda: self.processes(address, "raylet/raylet"), PATIENCE)

    def kill_node(self, address):
        for process in self.processes(address):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def processes(self, address, name=""):
        assert self.nodes[address].status() != "zombie", f"the node on {address} has ended"
        family = self.nodes[address].children(recursive=True)
        return [
            p for p in family if name in " ".join(p.as_dict(["cmdline"])["cmdline"] or ())[:200]
        ]

    def ask(self, command):
        return json.loads(self.hosts[HEAD].run(f"{SETTINGS}wheeltap {command} --json"))

    def train(self, asset="pump"):
        return self.ask(f"model train {asset} usual.csv")["id"]

    def outcome(self, job):
        is_over = f"""wheeltap job show {job} --json | grep -E '"finished": ?"'"""
        self.hosts[HEAD].run(f"{SETTINGS}until {is_over}; do sleep 4; done")
        return self.ask(f"job show {job}")

    def frozen_in_mid_job(self, address):
        [worker] = eventually(lambda: self.processes(address, "ray::Trainer.train"), PATIENCE)
        worker.suspend()
        return worker


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    history = write_csv(tmp_path_factory.mktemp("cluster") / "usual.csv", Pump(START).samples(1000))
    with Cluster(history.read_text()) as running:
        for address in running.hosts:
            running.start_node(address)
        head = running.hosts[HEAD]
        head.start(f"{SETTINGS}exec wheeltap serve --ray {HEAD}:6379")
        head.run(f"{SETTINGS}until wheeltap status | grep 'Ray is up'; do sleep 2; done")
        for asset in ("pump", "fan"):
            running.ask(f"asset add {asset} --agent gateway --topic plant/{asset}")
        yield running


def test_jobs_get_a_share_of_the_gpu_from_one_warm_worker(cluster):
    workers = []
    for _ in range(2):
        done = cluster.outcome(cluster.train())
        assert (done["state"], done["gpus"]) == ("done", 0.25)
        workers += cluster.processes(WITH_GPU, "ray::Trainer")
    assert workers == [workers[0]] * 2
    assert "uses the CPU and not the GPU" in done["notes"][-1]  # it is only a logical one
    assert cluster.ask("status")["why_cpu"] == done["notes"][-1]


def test_a_job_outlives_a_host_that_loses_power(cluster):
    job = cluster.train()
    cluster.frozen_in_mid_job(WITH_GPU)
    cluster.hosts[WITH_GPU].cut_power()
    done = cluster.outcome(job)
    assert (done["state"], done["gpus"], done["version"]) == ("done", 0, 3)


def test_jobs_wait_for_a_lost_head_and_say_so(cluster):
    running, queued = cluster.train(), cluster.train("fan")
    cluster.frozen_in_mid_job(WITHOUT)
    cluster.kill_node(HEAD)
    cluster.hosts[HEAD].run(f"{SETTINGS}until wheeltap status | grep 'is down'; do sleep 5; done")
    assert f"start the cluster at {HEAD}:6379" in cluster.ask("status")["problems"][0]
    assert [cluster.ask(f"job show {job}")["stage"] for job in (running, queued)] == [
        "waiting for Ray"
    ] * 2

    cluster.kill_node(WITHOUT)  # a node cannot join a new head, so its service starts it again
    for address in (HEAD, WITHOUT):
        cluster.start_node(address)
    assert [cluster.outcome(job)["version"] for job in (running, queued)] == [4, 1]
    assert cluster.ask("status")["problems"] == []


def test_the_jobs_of_a_batch_outlive_their_worker(cluster):
    [worker] = cluster.processes(WITHOUT, "ray::Trainer")
    worker.suspend()  # so that both jobs queue
    jobs = cluster.train(), cluster.train("fan")
    worker.resume()
    cluster.frozen_in_mid_job(WITHOUT).kill()
    assert [cluster.outcome(job)["version"] for job in jobs] == [5, 2]


def test_a_node_without_wheeltap_fails_a_job_at_once(cluster):
    cluster.hosts[WITHOUT].run(f"mount -t tmpfs empty {CHECKOUT}/server")
    [worker] = cluster.processes(WITHOUT, "ray::Trainer")
    worker.kill()
    assert "install this wheeltap on each" in cluster.outcome(cluster.train())["error"]
