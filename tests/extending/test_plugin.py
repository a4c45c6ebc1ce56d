"""A family, a source, a format and a sink that the product has never heard of."""

import json
import os
from pathlib import Path

import pytest

from tests.support.processes import WHEELTAP, Server, error_line, latest_state, run
from tests.support.waiting import eventually
from wheeltap_proto.times import DAY, SECOND
from wheeltap_server.api import operations as ops

START = 20_000 * DAY


@pytest.fixture
def history(tmp_path):
    rows = (f"{START + row * SECOND},{30 + row % 5},{3 + row % 2}\n" for row in range(100))
    (tmp_path / "history.csv").write_text("time,flow,head\n" + "".join(rows))
    return tmp_path / "history.csv"


def drop(folder, first, flows):
    for row, flow in enumerate(flows, first):
        (folder / "partial").write_text(f"@{START + row * SECOND} flow:{flow} head:3.5")
        (folder / "partial").rename(folder / f"{row:06}.txt")


def test_they_run_through_training_push_scoring_and_delivery(
    history, broker, plant, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("plugin")), os.pathsep)
    inbox, sent = tmp_path / "inbox", tmp_path / "incidents.jsonl"
    inbox.mkdir()
    (tmp_path / "assets.toml").write_text(
        f'[[assets]]\nname = "pump"\nkind = "range"\nsources = ["folder:{inbox}"]\n'
        f'history = ["{history.name}"]\n'
    )
    with Server(tmp_path / "server") as server:
        with server.agent("gw", tmp_path, broker.url, "--sink", f"file:{sent}") as agent:
            server.ask("asset", "apply", tmp_path / "assets.toml", "--agent", "gw", "--wait")
            server.wait_until_deployed("pump")
            drop(inbox, 200, [32, 33, 90, 91])
            latest_state(plant, "pump", status="anomaly", scored=4)
        drop(inbox, 204, [92, 31])
        with agent:  # it goes on from the source's position
            latest_state(plant, "pump", status="normal", scored=2)
            [stored] = eventually(lambda: server.perform(ops.ListIncidents(state="closed")))

    reports = [json.loads(line) for line in sent.read_text().splitlines()]
    assert [(r["id"], r["state"]) for r in reports] == [(stored.id, "open"), (stored.id, "closed")]
    assert stored.summary == "flow left its range"
    assert plant.json("wheeltap/assets/pump/incident") == reports


def test_without_the_package_its_family_is_refused_by_name(history, tmp_path):
    result = run(*WHEELTAP, "train", history, "--kind", "range", "--out", tmp_path / "m.wtm")
    assert "'range' is not among the families installed here (signals, records)" in error_line(
        result
    )
