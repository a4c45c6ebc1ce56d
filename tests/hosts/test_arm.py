"""The agent's bundle for aarch64, on Debian's Python for Arm, with an emulated Cortex-A53."""

import os
import subprocess
import sys

import pytest

from tests.support.containers import debian
from tests.support.machines import CHECKOUT
from tests.support.processes import Server, latest_state
from tests.support.pump import START, assert_same_scores, file_scores, new_pump, send, with_faults
from tests.support.traffic import as_lines, first
from tests.support.waiting import eventually, program
from wheeltap_proto.times import DAY, SECOND
from wheeltap_server.api import operations as ops
from wheeltap_server.demo.flows import Network
from wheeltap_server.demo.pump import write_csv

pytestmark = pytest.mark.timeout(900)

PLATFORMS = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 29)]
# QEMU would show the host's, on which onnxruntime crashes.
CORE = """processor\t: {}
Features\t: fp asimd crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU part\t: 0xd03

"""


@pytest.fixture(scope="module")
def python(request, tmp_path_factory):
    """The beginning of a command line."""
    options = "--architectures=arm64", "--variant=extract", "--include=python3,libstdc++6"
    root, folder = debian(request.config.cache, "arm64", *options), tmp_path_factory.mktemp("arm")
    subprocess.run([CHECKOUT / "deploy/bundle", "edge", "aarch64", folder / "bundle"], check=True)
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--only-binary=:all:"
    places = f"--find-links={folder}/bundle/wheels", f"--target={folder}/installed"
    platforms = "--platform=manylinux2014_aarch64", *PLATFORMS, "--python-version=3.11"
    subprocess.run([*pip, *places, *platforms, "wheeltap"], check=True)
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text("".join(map(CORE.format, range(os.cpu_count()))))
    qemu = program("qemu-aarch64"), "-cpu", "cortex-a53", "-L", root
    return *qemu, "-E", f"PYTHONPATH={folder}/installed", root / "usr/bin/python3.11", "-P"


def test_it_joins_a_server_and_scores_as_x86_does(
    python, broker, plant, pump_model, network_model, tmp_path
):
    network, start = Network(seed=2), (START + DAY) / SECOND
    flows = first(300, network.normal(start))
    flows += first(120, network.scan(flows[-1]["ts"] + 1, "198.51.100.1"))
    samples = with_faults(new_pump())
    with Server(tmp_path / "server", trains=False) as server:
        agent = server.agent("arm", tmp_path, broker.url, "--publish-scores")
        agent.command[:1] = python
        with agent:
            agent.wait_for_log("joined the server")
            for asset, model in (("pump", pump_model), ("network", network_model)):
                server.add_asset(asset, "arm")
                server.ask("model", "import", asset, model, "--wait")
            send(plant, samples)
            send(plant, [as_lines(flows)], "plant/network")
            latest_state(plant, "pump", scored=len(samples), problems=[])
            eventually(lambda: server.perform(ops.ListIncidents("pump", "closed", "process")))
            [scan] = eventually(lambda: server.perform(ops.ListIncidents("network")))
    assert scan.traffic.source == "198.51.100.1"
    live = plant.json("wheeltap/assets/pump/score")
    wanted = file_scores(pump_model, write_csv(tmp_path / "sent.csv", samples), tmp_path)
    assert_same_scores(live, wanted)
