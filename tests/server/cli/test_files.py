import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.support.history import pump, pump_model, write_csv
from tests.support.payloads import decoder, message
from tests.support.waiting import eventually, free_port
from wheeltap_proto.model import Model
from wheeltap_server.cli.main import main

FAULT = slice(200, 260)


@pytest.fixture
def wheeltap(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with a model and a faulty file; gives its exit code and text."""
    monkeypatch.chdir(tmp_path)
    pump_model().save(tmp_path / "pump.wt")
    labels = np.zeros(400)
    labels[FAULT] = 1
    write_csv(tmp_path / "later.csv", pump(seed=1, fault=FAULT), anomaly=labels)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["wheeltap", *command.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        return ending.value.code, printed.err if ending.value.code else printed.out

    return run


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_train_leaves_labels_out_and_says_so(wheeltap, tmp_path):
    write_csv(tmp_path / "duty.csv", pump(), anomaly=[0] * 400)
    code, said = wheeltap("train duty.csv --out new.wt")
    assert (code, "looks like labels, 'anomaly'" in said) == (0, True)
    assert Model.load(tmp_path / "new.wt").version == pump_model().version


def test_score_writes_a_row_for_each_time_and_gives_figures(wheeltap, tmp_path):
    code, said = wheeltap("score pump.wt later.csv --out scores.csv --label Anomaly")
    rows = read_rows(tmp_path / "scores.csv")
    assert (code, len(rows)) == (0, 400)
    assert list(rows[0])[:5] == ["time", "score", "anomaly", "class", "top_signal"]
    assert (rows[0]["time"], rows[0]["anomaly"]) == ("2026-01-02T08:00:00Z", "0")
    assert (rows[230]["anomaly"], rows[230]["top_signal"], rows[230]["label"]) == ("1", "amps", "1")
    assert "Faults caught" in said
    assert "amps" in said


def test_score_writes_each_incident_once_in_its_last_revision(wheeltap, tmp_path):
    for name in ("incidents.jsonl", "incidents.csv"):
        wheeltap(f"score pump.wt later.csv --out scores.csv --ignore anomaly --incidents {name}")
    [incident] = map(json.loads, (tmp_path / "incidents.jsonl").read_text().splitlines())
    [row] = read_rows(tmp_path / "incidents.csv")
    assert (incident["state"], incident["severity"]) == ("closed", "high")
    assert all(row[field] == incident[field] for field in ("id", "severity", "summary"))
    code, said = wheeltap("score pump.wt later.csv --out scores.csv --incidents scores.csv")
    assert (code, "a file for each" in said) == (1, True)


def test_learn_inspect_and_forget(wheeltap, tmp_path):
    idle = pump(seed=2)
    write_csv(tmp_path / "idle.csv", replace(idle, values=idle.values - 20))
    code, said = wheeltap("learn pump.wt idle.csv --out pump.wt --check later.csv --label anomaly")
    assert (code, "Verdict: sound" in said) == (0, True)
    assert "learned these rows already" in wheeltap("learn pump.wt idle.csv --out pump.wt")[1]
    assert "learn  idle" in wheeltap("inspect pump.wt")[1]
    assert wheeltap("forget pump.wt --regime duty --out pump.wt")[0] == 0
    assert [r.name for r in Model.load(tmp_path / "pump.wt").manifest.regimes] == ["idle"]


def test_inspect_shows_each_signal_with_its_gaps_and_bad_values(wheeltap, tmp_path):
    seconds = [*range(10), *range(40, 50)]
    lines = [f"2026-01-02 08:00:{s:02},{'Bad Input' if s == 3 else s % 7 / 2},50" for s in seconds]
    (tmp_path / "gappy.csv").write_text("\n".join(["time,flow,setpoint", *lines]))
    said = [" ".join(line.split()) for line in wheeltap("inspect gappy.csv")[1].splitlines()]
    assert "From 2026-01-02T08:00:00Z to 2026-01-02T08:00:49Z (49s)." in said
    assert "flow analog 19 1s 1 31s 1 0 1 3" in said
    assert "setpoint constant 20 1s 1 31s 0 50 50 50" in said


def test_replay_sends_what_the_file_holds(wheeltap, tmp_path, broker):
    sent = pump(50)
    sent.values[3, 0], sent.values[4, 1] = np.inf, 7
    write_csv(tmp_path / "run.csv", sent)
    listener = broker.client("plant/pump7")
    assert wheeltap(f"replay run.csv --broker {broker.url} --topic plant/pump7")[0] == 0
    eventually(lambda: len(listener.messages) == 50)
    heard = decoder().decode([message(payload) for payload in listener.payloads()]).readings
    assert (heard.names, heard.times.tolist()) == (sent.names, sent.times.tolist())
    assert heard.values.tolist() == sent.values.tolist()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train absent.csv --out new.wt", "cannot read absent.csv: No such file"),
        ("train later.csv --out new.wt --label anomoly", "'anomoly' (nearest: 'anomaly')"),
        ("train later.csv --out absent/new.wt", "a folder that exists"),
        ("learn pump.wt later.csv --out new.wt --keep anomaly", "the model does not know"),
        ("score later.csv later.csv --out scores.csv", "not a wheeltap model"),
        ("score pump.wt later.csv --out later.csv", "would be lost"),
        ("score pump.wt later.csv --out s.csv --rename amps=amp", "'amps' (nearest: 'amp')"),
        ("replay later.csv --topic t --broker mqtt://127.0.0.1:{port}", "cannot reach the broker"),
    ],
)
def test_trouble_is_one_line_with_its_cause(wheeltap, command, cause):
    code, said = wheeltap(command.format(port=free_port()))
    assert (code, said.count("\n")) == (1, 1)
    assert cause in said


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [("--help", "torch polars numpy ray"), ("score pump.wt later.csv --out s.csv", "torch ray")],
)
def test_commands_import_only_what_they_need(wheeltap, arguments, heavy):
    program = "from wheeltap_server.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", program, *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint(heavy.split())


def test_a_fault_is_named_and_forgotten(wheeltap, tmp_path):
    code, said = wheeltap("name pump.wt later.csv --label anomaly --fault rubbing --out pump.wt")
    assert (code, "can name 'rubbing'" in said) == (0, True)
    assert "looks like rubbing" in wheeltap("score pump.wt later.csv --out s.csv")[1]
    assert read_rows(tmp_path / "s.csv")[250]["class"] == "rubbing"
    assert "rubbing" in wheeltap("inspect pump.wt")[1].partition("named faults")[2]
    assert "either --regime or --fault" in wheeltap("forget pump.wt --out pump.wt")[1]
    assert wheeltap("forget pump.wt --fault rubbing --out pump.wt")[0] == 0
    assert Model.load(tmp_path / "pump.wt").faults == ()


def test_a_failure_log_helps_to_choose_a_budget_which_tune_then_sets(wheeltap, tmp_path):
    (tmp_path / "log.csv").write_text("start,end,name\n2026-01-02 08:03:50,,seized\n")
    scoring = "score pump.wt later.csv --out s.csv --events log.csv --budget 2/day --report r.html"
    lines = [line.split() for line in wheeltap(scoring)[1].splitlines()]
    assert ["2026-01-02", "08:03", "29s", "early", "29s", "early", "seized"] in lines
    assert [line[:5] for line in lines if "of" in line[2:4] and "/" in line[0]] == [
        ["1/week", "(now)", "1", "of", "1"],
        ["2/day", "1", "of", "1", "29s"],
    ]
    assert "seized" in (tmp_path / "r.html").read_text()
    assert "is 2/day, and was 1/week" in wheeltap("tune pump.wt --budget 2/day --out pump.wt")[1]
    assert "2/day (now)" in wheeltap(scoring)[1]
