import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_edge.sources.logfile import MAX_READ, FollowedLog


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def drain(log):
    content = b""
    while messages := log.read(0):
        content += b"".join(message.payload for message in messages)
    return content


@pytest.fixture
def path(tmp_path):
    return tmp_path / "conn.log"


def test_half_a_line_waits_for_the_rest(path):
    log = FollowedLog(path)
    append(path, b"one\ntw")
    assert drain(log) == b"one\n"
    append(path, b"o\n")
    assert drain(log) == b"two\n"


def test_a_missing_log_is_a_problem_until_it_appears(path):
    log = FollowedLog(path)
    assert drain(log) == b""
    assert "cannot read" in log.problem
    append(path, b"one\n")
    assert drain(log) == b"one\n"
    assert log.problem is None


def test_a_pipe_is_refused_without_waiting(path):
    os.mkfifo(path)
    log = FollowedLog(path)
    assert drain(log) == b""
    assert "not a regular file" in log.problem


def test_the_writer_may_use_the_renamed_file_until_it_writes_the_new_one(path):
    append(path, b"one\n")
    log = FollowedLog(path)
    drain(log)
    old = path.rename(path.with_name("conn.log.1"))
    path.touch()
    assert drain(log) == b""
    append(old, b"two\n")
    append(path, b"three\n")
    assert drain(log) == b"two\nthree\n"


def test_a_log_rotated_out_of_reach_is_said(path):
    append(path, b"one\n")
    log = FollowedLog(path)
    drain(log)
    path.unlink()
    append(path, b"three\n")
    restarted = FollowedLog(path, log.position())
    assert drain(restarted) == b"three\n"
    assert "out of reach" in restarted.problem


def test_an_endless_line_does_not_block_the_next(path):
    append(path, b"x" * (2 * MAX_READ + 5) + b"\nlast\n")
    log = FollowedLog(path)
    assert len(log.read(0)[0].payload) == MAX_READ
    assert drain(log).endswith(b"\nlast\n")


@given(st.lists(st.sampled_from(["write", "read", "restart", "rename", "copy"]), max_size=20))
def test_no_line_is_lost_or_repeated(tmp_path_factory, acts):
    path = tmp_path_factory.mktemp("logs") / "conn.log"
    written, read = b"", b""
    log = FollowedLog(path)
    for number, act in enumerate(["write", "read", *acts, "write"]):
        rotated = path.with_name(f"conn.{number}.log")
        if act == "read":
            read += drain(log)
        elif act == "restart":
            log.close()
            log = FollowedLog(path, log.position())
        elif act == "rename":
            path.rename(rotated)
        elif act == "copy":
            shutil.copy2(path, rotated)
            path.write_bytes(b"")
        if act not in ("read", "restart"):
            written += (line := b"line %d\n" % number)
            append(path, line)
            os.utime(path, (number, number))
    assert read + drain(log) == written
    assert log.problem is None
    log.close()
