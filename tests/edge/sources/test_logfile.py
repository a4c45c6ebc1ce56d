import gzip
import json
import os
import shutil
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_edge.sources.logfile import MAX_READ, FollowedLog
from wheeltap_edge.sources.logs import LogSource
from wheeltap_edge.sources.source import Input
from wheeltap_proto.times import wall_time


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


class Zeekctl:
    """Logs in logs/current, which links to the spool, and in a folder of archives for each day."""

    def __init__(self, folder):
        (folder / "spool/zeek").mkdir(parents=True)
        self.logs, self.hours = folder / "logs", count(22)
        self.logs.mkdir()
        (self.logs / "current").symlink_to(folder / "spool/zeek")
        self.path = self.logs / "current/conn.log"
        append(leftover := self.path.with_name("conn.2020-01-01-00-00-00.log"), b"old\n")
        os.utime(leftover, (0, 0))

    def rotate(self):
        day, hour = divmod(next(self.hours), 24)
        name = f"2026-01-{day + 1:02}/conn.{hour:02}:00:00-{(hour + 1) % 24:02}:00:00.log.gz"
        (archive := self.logs / name).parent.mkdir(exist_ok=True)
        archive.write_bytes(gzip.compress(self.path.read_bytes()))
        archive.with_name(archive.name.replace("conn", "conn-summary")).write_bytes(b"other")
        self.path.unlink()
        return archive


@given(st.lists(st.sampled_from(["write", "read", "peek", "restart", "rotate"]), max_size=25))
def test_no_line_is_lost_or_repeated_under_zeekctl(tmp_path_factory, acts):
    zeek = Zeekctl(tmp_path_factory.mktemp("zeek"))
    written, read, log = b"", b"", FollowedLog(zeek.path)
    for number, act in enumerate(["write", "read", *acts, "restart"]):
        if act == "write":
            written += (line := b"line %d\n" % number)
            append(zeek.path, line)
        elif act == "read":
            read += drain(log)
        elif act == "peek":
            log.peek(0)
        elif act == "restart":
            log.close()
            log = FollowedLog(zeek.path, log.position())
        elif zeek.path.exists():
            zeek.rotate()
    assert read + drain(log) == written
    assert log.problem is None
    log.close()


@pytest.mark.parametrize("mishap", ["deleted", "damaged", "unfinished"])
def test_a_bad_archive_costs_only_itself(tmp_path, mishap):
    zeek, archives = Zeekctl(tmp_path), []
    append(zeek.path, b"one\n")
    os.utime(zeek.path, (1, 1))
    drain(log := FollowedLog(zeek.path))
    for line in (b"two\n", b"three\n", b"four\n"):
        archives.append(zeek.rotate())
        append(zeek.path, line)
    log, whole = FollowedLog(zeek.path, log.position()), archives[1].read_bytes()
    if mishap == "deleted":
        archives[0].unlink()
    else:
        archives[1].write_bytes(whole[:12])
    if mishap == "unfinished":
        assert log.read(wall_time()) == []
        archives[1].write_bytes(whole)
    [first], has_lost = log.read(0), bool(log.loss)
    wanted = b"three\nfour\n" if mishap == "damaged" else b"two\nthree\nfour\n"
    assert (first.payload + drain(log), has_lost) == (wanted, mishap != "unfinished")


def test_a_backlog_of_several_logs_is_read_in_step(tmp_path):
    line = '{"ts": %d, "padding": "%s"}\n'
    paths = {tmp_path / "dense.log": 1, tmp_path / "sparse.log": 50}
    for path, step in paths.items():
        path.write_text("".join(line % (10**9 + n, "x" * 900) for n in range(0, 4000, step)))
    source, latest = LogSource(None), []
    source.assign([Input("net", str(path), b"") for path in paths])
    while batches := source.read(0):
        latest.append([json.loads(m.payload.splitlines()[-1])["ts"] for m in batches[0].messages])
    source.close()
    assert len(latest) > 3
    assert all(abs(dense - sparse) < 60 for dense, sparse in latest)


def test_an_assignment_leaves_a_log_open_where_it_stood(tmp_path):
    log, source = tmp_path / "conn.log", LogSource(None)
    log.write_bytes(b"first\n")
    source.assign([Input("net", str(log), b"")])
    [batch] = source.read(0)
    with log.open("ab") as file:
        file.write(b"second\n")
    log.unlink()  # so that only the open file has that line
    source.assign([Input("net", str(log), batch.positions[str(log)])])
    assert [each.messages[0].payload for each in source.read(0)] == [b"second\n"]
    source.close()
