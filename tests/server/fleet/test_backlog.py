import msgspec
import pytest

from wheeltap_proto.training import TrainOptions
from wheeltap_server.fleet.jobs.backlog import Backlog
from wheeltap_server.fleet.jobs.task import File, Task
from wheeltap_server.tables.options import TableOptions


def task_file(folder, upload_bytes):
    upload, path = folder / f"upload-{upload_bytes}", folder / f"task-{upload_bytes}"
    upload.write_bytes(bytes(upload_bytes))
    unused = dict.fromkeys(("rows", "checks", "faults"), ()) | {"base": None, "regime": None}
    usual = {"options": TrainOptions(), "table": TableOptions(), "force": False, "check_rows": 0}
    task = Task(action="train", files=(File("a.csv", str(upload)),), **unused, **usual)
    path.write_bytes(msgspec.msgpack.encode(task))
    return path


def batches(backlog, workers):
    while backlog:
        yield [job.id for job in backlog.take(workers, most=10)]


@pytest.mark.parametrize(
    ("jobs", "workers", "sizes"),
    [(40, 2, [10] * 4), (22, 2, [6, 6, 6, 4]), (8, 2, [4, 4]), (3, 64, [1, 1, 1])],
)
def test_workers_share_a_wave_of_jobs_evenly(jobs, workers, sizes, tmp_path):
    backlog, path = Backlog(), task_file(tmp_path, 100)
    for wave, wanted in ((jobs, sizes), (2, [1, 1])):
        for job in range(wave):
            backlog.add(job, path)
        assert [len(batch) for batch in batches(backlog, workers)] == wanted


def test_a_large_or_suspect_job_goes_alone_and_a_cancelled_one_not_at_all(tmp_path):
    backlog, small = Backlog(), task_file(tmp_path, 100)
    for job, path in enumerate([small, task_file(tmp_path, 9 << 20), small, small, small]):
        backlog.add(job, path, alone=job == 2)
    (tmp_path / "damaged").write_bytes(b"?")
    backlog.add(5, tmp_path / "damaged")
    backlog.remove(4)
    assert list(batches(backlog, 1)) == [[0, 3], [1], [2], [5]]
