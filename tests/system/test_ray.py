"""Jobs outlive trouble in Ray and in the server, and never wait for ever."""

import os

import psutil
import pytest

from tests.support.processes import Server, latest_state
from tests.support.pump import new_pump, send, with_faults
from tests.support.waiting import eventually, program
from wheeltap_proto.assets import AssetConfig
from wheeltap_server.api import operations as ops
from wheeltap_server.demo.pump import write_csv

pytestmark = pytest.mark.long


def start_training(server, history):
    files = server.client.upload_all([history], ops.TableOptions())
    return server.perform(ops.Train("pump", files)).id


def wait_until_running(server, job):
    eventually(lambda: server.perform(ops.GetJob(job)).state == "running")


def outcome(server, job):
    return server.client.follow(server.perform(ops.GetJob(job)))


def children(server, name):
    family = psutil.Process(server.popen.pid).children(recursive=True)
    return [
        child
        for child in family
        if name in " ".join(child.as_dict(["cmdline"])["cmdline"] or ())[:200]
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("ray") / "server", "--check-rows", "0")
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))  # Ray has a worker for each
    running.command[:0] = program("taskset"), "--cpu-list", cores
    with running:
        running.add_asset("pump", "gw")
        yield running


def test_a_job_survives_its_worker(server, pump_history):
    job = start_training(server, pump_history)
    wait_until_running(server, job)
    [worker] = children(server, "ray::Trainer.train")
    worker.kill()
    done = outcome(server, job)
    assert (done.state, done.gpus, bool(done.losses)) == ("done", 0, True)
    assert not any("held back" in f for f in server.ask("model", "list", "pump")[-1]["findings"])


def test_a_job_whose_worker_keeps_dying_fails_at_the_third_try(server, pump_history):
    job, killed = start_training(server, pump_history), set()

    def is_over():
        for worker in set(children(server, "ray::Trainer.train")) - killed:
            worker.kill()  # as Linux does when memory runs out
            killed.add(worker)
        return server.perform(ops.GetJob(job)).is_over

    eventually(is_over, timeout=120)
    assert (len(killed), "memory" in outcome(server, job).error) == (3, True)


def test_a_job_can_be_cancelled(server, pump_history):
    versions = server.ask("model", "list", "pump")
    job = start_training(server, pump_history)
    wait_until_running(server, job)
    assert server.perform(ops.CancelJob(job)).state == "cancelled"
    eventually(lambda: not children(server, "ray::Trainer.train"))
    assert server.ask("model", "list", "pump") == versions
    assert list(server.data.uploads.iterdir()) == []


def test_each_job_of_a_batch_has_its_own_end(server, tmp_path):
    """Of the first worker's batch, one job cannot be read, and another is cancelled."""
    entries = []
    for number in range(8):
        history = write_csv(tmp_path / "a.csv", new_pump(number).samples(3 if number == 1 else 300))
        config = AssetConfig(name=f"p{number}", topics=(f"plant/p{number}",))
        files = server.client.upload_all([history], ops.TableOptions())
        entries.append(ops.AssetEntry(config, "away", files, None))
    jobs = [job.id for job in server.perform(ops.ApplyAssets(tuple(entries), True))]
    wait_until_running(server, jobs[3])
    assert not server.perform(ops.GetJob(jobs[0])).is_over
    server.perform(ops.CancelJob(jobs[2]))
    states = [outcome(server, job).state for job in jobs]
    assert states == ["done", "failed", "cancelled", *["done"] * 5]


def test_a_killed_server_takes_ray_with_it_and_resumes_its_job(server, pump_history):
    job = start_training(server, pump_history)
    wait_until_running(server, job)
    family = children(server, "")
    server.kill()
    server.start()
    assert outcome(server, job).state == "done"
    eventually(lambda: not any(c.is_running() and c.status() != "zombie" for c in family))


def test_scoring_goes_on_while_ray_is_dead(server, broker, pump_model, pump_history, tmp_path):
    plant = broker.client("wheeltap/#")
    with server.agent("gw", tmp_path, broker.url):
        server.ask("model", "import", "pump", pump_model, "--wait")
        eventually(lambda: server.perform(ops.GetServer()).ray_is_up)
        for process in children(server, "raylet/raylet") + children(server, "gcs/gcs_server"):
            process.kill()
        job = start_training(server, pump_history)
        send(plant, with_faults(new_pump()))
        eventually(lambda: server.perform(ops.ListIncidents(kind="process", state="closed")))
        server.wait_for_log("Ray is down")
        assert outcome(server, job).state == "done"
        latest_state(plant, "pump", scored=460)


def test_a_job_without_a_cluster_fails_in_time_and_says_why(pump_history, tmp_path):
    with Server(tmp_path / "server", "--job-timeout", "1s", trains=False) as server:
        server.add_asset("pump", "gw")
        assert "not done within 1s" in outcome(server, start_training(server, pump_history)).error
