"""The commands in a page's `console` blocks print what the page shows.

A line of `...` stands for any lines, and `...` within one for any text. Training differs a little
between machines, so a model's version may be any, and a quantity may be a little off; in the
tutorial, which counts rare false incidents, by any amount. Words, times and "4 of 4" must match.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A quantity, such as 1,440 or 3.12 or the 47 of 47m, and not a part of a date or a time.
NUMBER = re.compile(r"(?<![\w:.-])(?<!\d of )(\d+(?:,\d{3})*(?:\.\d+)?)(?![\d:/-]| of \d)")


def transcript(page):
    """Each command, and the lines under it."""
    blocks = "".join(re.findall(r"(?s)```console\n(.*?)```", page.read_text())).replace("\\\n", "")
    steps = [step.splitlines() for step in re.split(r"(?m)^\$ ", blocks)[1:]]
    return [(command, shown) for command, *shown in steps]


def tidy(line):
    return re.sub(r"version \w{12}", "version", " ".join(line.split()))


def same_line(shown, printed, off_by):
    parts = NUMBER.split(tidy(shown))
    words = (".*".join(map(re.escape, each.split("..."))) for each in parts[::2])
    if not (match := re.fullmatch(r"(\d[\d,]*(?:\.\d+)?)".join(words), tidy(printed))):
        return False
    numbers, found = (
        [float(n.replace(",", "")) for n in ns] for ns in (parts[1::2], match.groups())
    )
    return off_by is None or found == pytest.approx(numbers, rel=off_by, abs=0.3)


def matches(shown, printed, off_by=0.2):
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(matches(shown[1:], printed[skip:], off_by) for skip in range(len(printed) + 1))
    is_same = bool(printed) and same_line(shown[0], printed[0], off_by)
    return is_same and matches(shown[1:], printed[1:], off_by)


@pytest.mark.parametrize(("page", "off_by"), [("README.md", 0.2), ("docs/tutorial.md", None)])
def test_the_page_shows_what_its_commands_print(page, off_by, tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    steps = transcript(ROOT / page)
    assert steps
    for command, shown in steps:
        done = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        message = f"{page} is out of date:\n$ {command}\n{done.stdout}"
        assert done.returncode == 0, message
        assert matches(shown, done.stdout.splitlines(), off_by), message


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("09:41:00 45m 3.3 pressure, 1 incident", True),
        ("09:41:00 47m 3.12 flow, 1 incident", False),
        ("09:45:00 47m 3.12 pressure, 1 incident", False),
        ("09:41:00 47m 6.5 pressure, 1 incident", False),
        ("09:41:00 47m 3.12 pressure, 2 incident", False),
        ("09:41:00 47m 3.12 pressure, 1 incident\nand more", False),
    ],
)
def test_only_small_differences_in_numbers_are_allowed(printed, is_same):
    shown = ["...", "09:41:00 47m 3.12 pressure, 1 incident"]
    assert matches(shown, printed.splitlines()) == is_same


def test_the_events_that_were_caught_must_be_as_shown():
    assert matches(["1/day 4 of 4 ... 0.24"], ["1/day 4 of 4 10m late 7"], None)
    assert not matches(["1/day 4 of 4 ... 0.24"], ["1/day 3 of 4 10m late 0.24"], None)
