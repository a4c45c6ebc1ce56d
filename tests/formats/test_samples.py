"""What users stored with any release must open, whole, in this one."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.formats.make_samples import listings
from tests.support.processes import WHEELTAP, Server, error_line, latest_state, run
from tests.support.pump import file_scores, send
from tests.support.waiting import eventually
from wheeltap_server.api import operations as ops


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def samples(request):
    return request.param


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def holds(now, then):
    """Later releases may tell more, but nothing less or other."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], then[key]) for key in then)
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize(("kind", "rows"), [("signals", "signals.csv"), ("records", "records.log")])
def test_a_model_scores_as_it_did_and_goes_on_learning(samples, kind, rows, tmp_path):
    model = samples / f"{kind}.wtm"
    now, then = (
        file_scores(model, samples / rows, tmp_path),
        rows_of(samples / f"{kind}-scores.csv"),
    )
    for column, read in (("anomaly", int), ("score", lambda text: float(text or "nan"))):
        wanted = pytest.approx([read(row[column]) for row in then], rel=1e-3, nan_ok=True)
        assert [read(row[column]) for row in now] == wanted
    result = run(
        *WHEELTAP, "learn", model, samples / rows, "--force", "--out", tmp_path / "new.wtm"
    )
    assert result.returncode == 0, result.stderr


def test_a_server_and_its_agent_go_on_where_they_stopped(samples, broker, plant, tmp_path):
    (tmp_path / "server").mkdir()
    shutil.copy(samples / "server.db", tmp_path / "server")
    shutil.copytree(samples / "agent", tmp_path / "gw")
    with Server(tmp_path / "server", "--keep-for", "36500d", trains=False) as server:
        assert holds(listings(server), json.loads((samples / "listings.json").read_text()))
        with server.agent("gw", tmp_path, broker.url):
            query = ops.ListIncidents(kind="process", state="open")
            [undelivered] = eventually(lambda: server.perform(query))
            latest_state(plant, "pump", status="anomaly")
            send(plant, rows_of(samples / "recovery.csv"))
            eventually(lambda: server.perform(ops.GetIncident(undelivered.id)).state == "closed")


def test_a_server_refuses_a_newer_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "server.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "has format 99" in error_line(run(*WHEELTAP, "serve", "--data", tmp_path))
