"""The first release's own code, taken from git, beside today's."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.formats.test_samples import holds
from tests.support.processes import WHEELTAP, Server, latest_state, run
from tests.support.pump import assert_catches_a_fault, new_pump
from tests.support.waiting import eventually, program, unavailable
from wheeltap_proto.compatibility import Capabilities
from wheeltap_proto.model import Model
from wheeltap_server.api import operations as ops

COMMIT = "4ea9392"
HERE = Path(__file__).parent
PACKAGES = "proto", "edge", "server"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The variables with which a process runs that release, on this environment's libraries."""
    command = program("git"), "-C", HERE.parents[1], "archive", COMMIT, *PACKAGES
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout's history lacks the commit {COMMIT}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": ":".join(str(folder / package) for package in PACKAGES)}


def stored(server):
    queries = ops.ListIncidents(), ops.ListFaults("pump"), ops.ListVersions("pump")
    incidents, faults, versions = map(server.perform, queries)
    return incidents, faults, [version.model for version in versions]


def closed_faults(server):
    return len(server.perform(ops.ListIncidents(kind="process", state="closed")))


def test_its_folders_open_whole_and_its_agent_serves_todays_server(
    released, broker, plant, tmp_path
):
    (tmp_path / "server").mkdir()
    shutil.copy(HERE / "1/server.db", tmp_path / "server")
    old = Model.load(HERE / "1/signals.wtm")
    (new := old.with_manifest()).save(tmp_path / "new.wtm")  # the same, in today's format
    server, pump = Server(tmp_path / "server", "--keep-for", "36500d", **released), new_pump()

    def is_told_to_upgrade():
        notice = "the gateway gw needs an upgrade to run version 3; until then it keeps version 1"
        return notice in server.perform(ops.GetAsset("pump")).problems

    def assert_reports_a_fault(model):
        before = closed_faults(server)
        assert_catches_a_fault(plant, pump)
        eventually(lambda: closed_faults(server) == before + 1)
        assert server.perform(ops.ListIncidents(kind="process"))[0].model == model.version

    with server:
        agent = server.agent("gw", tmp_path, broker.url)
        agent.variables = released
        with agent:
            server.wait_until_deployed("pump")
            data = {"WHEELTAP_DATA": str(server.data.root)}
            shown = run(*WHEELTAP, "asset", "show", "pump", "--json", **data, **released).stdout
            run(*WHEELTAP, "backup", tmp_path / "backup.zip", **data, **released)
            then = stored(server)
            server.stop()

            del server.variables["PYTHONPATH"]
            server.do_without_ray()
            assert stored(server.start()) == then
            now, before = server.ask("asset", "show", "pump"), json.loads(shown)
            assert now.keys() >= before.keys()
            assert holds(now["config"], before["config"])
            server.wait_until_deployed("pump")

            server.perform(ops.ImportModel("pump", server.client.upload(tmp_path / "new.wtm")))
            eventually(is_told_to_upgrade)
            assert "needs an upgrade" in server.attempt("status").stdout
            agent.stop()
            server.stop()
            server.start()
            agent.start()
            eventually(is_told_to_upgrade)
            latest_state(plant, "pump", model=old.version, shadow=None, problems=[])
            assert_reports_a_fault(old)

            agent.stop()
            agent.variables = {}
            agent.start()
            server.wait_until_deployed("pump")
            assert not is_told_to_upgrade()
            assert_reports_a_fault(new)

    restoring = run(*WHEELTAP, "restore", tmp_path / "backup.zip", "--data", tmp_path / "restored")
    assert restoring.returncode == 0, restoring.stderr
    with Server(tmp_path / "restored", "--keep-for", "36500d", trains=False) as restored:
        assert stored(restored) == then
        assert restored.perform(ops.ExportModel("pump")) == (HERE / "1/signals.wtm").read_bytes()
        assert restored.data.ca.read_bytes() == server.data.ca.read_bytes()


def test_an_agent_that_says_nothing_is_taken_to_know_just_what_that_release_knows(released):
    listing = "from wheeltap_proto.assets import Assigned; print(json.dumps(schema(Assigned)))"
    imports = "import json; from msgspec.json import schema; "
    types = json.loads(run(sys.executable, "-c", imports + listing, **released).stdout)["$defs"]
    prefixes = {
        "Assigned": "",
        "AssetConfig": "config.",
        "AllowRule": "config.allow.",
        "TrainOptions": "config.training.",
        "PayloadOptions": "config.payload.",
        "Dialect": "config.payload.dialect.",
    }
    known = {prefixes[name] + key for name, kind in types.items() for key in kind["properties"]}
    assert Capabilities().settings == known
