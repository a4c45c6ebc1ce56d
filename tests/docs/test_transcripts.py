"""The commands in a page's `console` blocks print what the page shows.

A line of `...` stands for any lines. Training differs a little between machines, so a model's
version may be any, and a number may be a little off. Words and times must be the same.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A quantity, such as 1,440 or 3.12 or the 47 of 47m, and not a part of a date or a time.
NUMBER = re.compile(r"(?<![\w:.-])(\d+(?:,\d{3})*(?:\.\d+)?)(?![\d:-])")


def transcript(page):
    """Each command, and the lines under it."""
    blocks = "".join(re.findall(r"(?s)```console\n(.*?)```", page.read_text()))
    steps = [step.splitlines() for step in re.split(r"(?m)^\$ ", blocks)[1:]]
    return [(command, shown) for command, *shown in steps]


def words_and_numbers(line):
    parts = NUMBER.split(re.sub(r"version \w{12}", "version", " ".join(line.split())))
    return parts[::2], [float(number.replace(",", "")) for number in parts[1::2]]


def same_line(shown, printed):
    (words, numbers), (printed_words, printed_numbers) = map(words_and_numbers, (shown, printed))
    return words == printed_words and printed_numbers == pytest.approx(numbers, rel=0.2, abs=0.3)


def matches(shown, printed):
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(matches(shown[1:], printed[skip:]) for skip in range(len(printed) + 1))
    return bool(printed) and same_line(shown[0], printed[0]) and matches(shown[1:], printed[1:])


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_page_shows_what_its_commands_print(page, tmp_path):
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
        assert matches(shown, done.stdout.splitlines()), message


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
