"""From a real Modbus server, through captures and the commands, to incidents."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.modbus_plant import MASTER, PLC, STRANGER
from tests.support.namespaces import isolated
from tests.support.processes import WHEELTAP, run
from tests.support.waiting import program

ROOT = Path(__file__).parents[2]


def test_a_write_by_the_usual_master_and_a_read_by_a_new_one_are_caught(tmp_path):
    program("dumpcap")
    plant = *isolated(), sys.executable, "-m", "tests.support.modbus_plant"
    subprocess.run(plant, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    normal, later = tmp_path / "normal.pcapng", tmp_path / "later.pcapng"
    model, scores, found = (tmp_path / name for name in ("model", "scores.csv", "found.jsonl"))
    for command in (
        ("train", normal, "--out", model),
        ("score", model, later, "--out", scores, "--incidents", found),
        ("inventory", model, later, "--json"),
    ):
        result = run(*WHEELTAP, *command)
        assert result.returncode == 0, result.stderr

    incidents = {each["class"]: each for each in map(json.loads, found.read_text().splitlines())}
    write, read = incidents.pop("write"), incidents.pop("new host")
    assert incidents == {}
    assert (write["severity"], write["traffic"]["source"]) == ("high", MASTER)
    assert (
        f"{PLC} on modbus (tcp/502) [WRITE_SINGLE_REGISTER, unit 1, address 4]" in write["summary"]
    )
    assert (read["severity"], read["traffic"]["source"]) == ("medium", STRANGER)

    flagged = [
        row for row in csv.DictReader(scores.read_text().splitlines()) if row["anomaly"] == "1"
    ]
    assert {(row["source"], row["request"]) for row in flagged} == {
        (MASTER, "WRITE_SINGLE_REGISTER"),
        (STRANGER, "READ_HOLDING_REGISTERS"),
        (STRANGER, ""),
    }
    assert all(row["uid"].startswith("frame-") for row in flagged)

    news = json.loads(result.stdout)
    assert [(host["address"], host["role"]) for host in news["hosts"]] == [(STRANGER, "master")]
    assert [[each["effect"] for each in talk["operations"]] for talk in news["conversations"]] == [
        ["write"],
        ["read"],
    ]
