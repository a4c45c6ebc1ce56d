import asyncio

from wheeltap_server.fleet.jobs.spool import Spool


def test_an_agents_tasks_wait_for_room_on_the_disk(tmp_path):
    async def fetch_rows():
        return bytes(400)

    async def job(spool, number):
        async with spool.holding(tmp_path / str(number), fetch_rows):
            await asyncio.sleep(0.1)
            return len(list(tmp_path.iterdir()))

    async def jobs():
        spool = Spool(full_bytes=1000)
        return await asyncio.gather(*(job(spool, number) for number in range(9)))

    assert 1 < max(asyncio.run(jobs())) <= 3
    assert not list(tmp_path.iterdir())
