"""Other systems are played by this one, under their name and without what they lack."""

import sys

import pytest

from tests.support.processes import error_line, run

WINDOWS = """
import sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
name = "Windows"
"""
MACOS = """
import os, sys, time
del os.sched_getaffinity, time.CLOCK_BOOTTIME
sys.modules["ray"] = None
name = "Darwin"
"""
RENAMED = """
from types import SimpleNamespace
from wheeltap_proto import systems
systems.platform = SimpleNamespace(system=lambda: name)
"""


def run_on(system, module, *arguments):
    return run(sys.executable, "-c", f"{system}{RENAMED}import {module}", *arguments)


@pytest.mark.parametrize(
    ("system", "package", "command"),
    [
        (WINDOWS, "server", "train a.csv"),
        (WINDOWS, "edge", "run"),
        (MACOS, "server", "serve"),
        (MACOS, "server", "demo"),
        (MACOS, "edge", "run --state unused --broker mqtt://127.0.0.1"),
    ],
    ids=["windows-train", "windows-run", "macos-serve", "macos-demo", "macos-run"],
)
def test_the_first_message_says_that_linux_is_needed(system, package, command):
    result = run_on(system, f"wheeltap_{package}.__main__", *command.split())
    assert "needs Linux" in error_line(result)


def test_so_does_the_notebook_on_windows():
    assert "needs Linux" in run_on(WINDOWS, "wheeltap").stderr.splitlines()[-1]


def test_a_file_is_scored_on_macos(pump_model, pump_history, tmp_path):
    arguments = "score", pump_model, pump_history, "--out", tmp_path / "scores.csv"
    result = run_on(MACOS, "wheeltap_server.__main__", *arguments)
    assert "2,000 rows" in result.stdout + result.stderr
    assert (result.returncode, (tmp_path / "scores.csv").exists()) == (0, True)
