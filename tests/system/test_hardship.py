"""A full disk, damage and overload leave an agent scoring, and saying what is wrong."""

import json
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.support.firehose import Firehose, packets
from tests.support.processes import Agent, latest_state
from tests.support.pump import (
    START,
    assert_catches_a_fault,
    new_pump,
    wait_for_problem,
)
from tests.support.waiting import eventually, program, unavailable
from wheeltap_proto.times import SECOND


@pytest.fixture
def alone(broker, pump_model, tmp_path):
    return Agent(tmp_path / "agent", broker.url, "--model", pump_model, "--topic", "plant/pump")


def test_a_full_disk(alone, plant):
    unshare = program("unshare"), "--mount", "--map-root-user"
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        unavailable("this user may not make mount namespaces")
    alone.folder.mkdir()
    mount = f'mount -t tmpfs -o size=8m tmpfs {alone.folder} && exec "$@"'
    alone.command = [*unshare, "sh", "-c", mount, "sh", *alone.command]
    pump = new_pump()
    with alone:
        latest_state(plant, "pump")
        disk = Path(f"/proc/{alone.popen.pid}/root{alone.folder}")
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(8 << 20))
        sent = assert_catches_a_fault(plant, pump)
        wait_for_problem(plant, "disk is full")

        (disk / "filler").unlink()
        wait_for_problem(plant, "disk is full", gone=True)
        sent += assert_catches_a_fault(plant, pump)
        assert latest_state(plant, "pump", received=sent)["scored"] == sent


@pytest.mark.parametrize("damaged_from", [0, 4096], ids=["header", "tables"])
def test_a_damaged_outbox(alone, plant, damaged_from):
    pump = new_pump()
    with alone:
        latest_state(plant, "pump")
        assert_catches_a_fault(plant, pump)
    database = alone.folder / "state.db"
    content = database.read_bytes()
    database.write_bytes(content[:damaged_from].ljust(len(content), b"\x55"))
    with alone:
        wait_for_problem(plant, "was damaged")
        assert_catches_a_fault(plant, pump)
        wait_for_problem(plant, "cannot write", gone=True)
    assert database.with_suffix(".damaged").exists()


def test_at_twice_the_load_that_it_can_take(alone, broker, plant):
    """The load is set by the agent's own pace, so the test holds on any machine."""
    payload = json.dumps(new_pump().sample() | {"time": 0}).encode().replace(b": 0,", b": %d,", 1)
    times = iter(range(START // SECOND, 2**31))

    def blast(hose, count):
        hose.send(packets(("plant/pump", payload % next(times)) for _ in range(count)))

    with alone, Firehose(broker.port) as hose:
        process = psutil.Process(alone.popen.pid)
        latest_state(plant, "pump")
        sent, cpu = 50_000, sum(process.cpu_times()[:2])
        blast(hose, sent)
        latest_state(plant, "pump", received=sent)
        capacity = sent / (sum(process.cpu_times()[:2]) - cpu)
        memory = peak = process.memory_info().rss
        for _ in range(60):
            blast(hose, batch := round(2 * capacity / 10))
            sent, peak = sent + batch, max(peak, process.memory_info().rss)
            time.sleep(0.05)
        state = latest_state(plant, "pump", received=sent)
        assert state["scored"] + state["rejected"] == sent
        assert max(peak, process.memory_info().rss) - memory < 20 << 20
        assert max(each["lag_seconds"] for each in plant.json("wheeltap/assets/pump/state")) > 0.5
        eventually(lambda: latest_state(plant, "pump")["lag_seconds"] < 0.5)
