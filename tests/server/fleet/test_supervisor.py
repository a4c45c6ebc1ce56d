"""The Ray driver is played by a script, which crashes under job 1 while job 2 waits."""

import asyncio
import sys
from types import SimpleNamespace

from wheeltap_server.api.folder import DataFolder
from wheeltap_server.fleet.jobs.spool import Spool
from wheeltap_server.fleet.jobs.supervisor import Supervisor

DRIVER = """#!/bin/sh
echo '{}'
grep -q '"job":1,"path":"' && echo '{"job": 1, "stage": "reading"}' && echo crashed >&2
"""


def test_crashes_of_ray_count_only_against_the_job_that_had_begun(tmp_path, monkeypatch):
    (tmp_path / "driver").write_text(DRIVER)
    (tmp_path / "driver").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "driver"))
    ray = Supervisor(SimpleNamespace(folder=DataFolder(tmp_path), ray=None, gpu_share=1))

    async def make_task():
        return None

    async def story():
        begun, queued = (
            asyncio.create_task(ray.run(job, make_task, Spool(), lambda _: None)) for job in (1, 2)
        )
        supervising = asyncio.create_task(ray.keep_running())
        assert "went down 3 times" in (await begun).error
        while not ray.is_up:
            await asyncio.sleep(0.01)
        assert not queued.done()
        supervising.cancel()
        await asyncio.wait([supervising])

    asyncio.run(story())
    assert (tmp_path / "ray/driver.log").read_text() == "crashed\n" * 3
