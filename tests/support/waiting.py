"""Waiting for things that happen in other processes, and finding what tests need."""

import os
import shutil
import socket
import time

import pytest


def eventually(probe, timeout=60):
    """Return the probe's first truthy result."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.05)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def unavailable(reason):
    """Skip on a machine that lacks something; CI must lack nothing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
    return path or unavailable(f"{name} is not installed")
