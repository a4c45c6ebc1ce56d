"""Getting into a new server's console, as its first user would."""

import os
import pty
import re
import socket
import subprocess
import sys

from tests.support.console import Visitor
from tests.support.namespaces import isolated_and_traced
from tests.support.processes import WHEELTAP, Server, error_line, run

# Beyond loopback, so it runs in a network namespace.
_ON_EVERY_INTERFACE = """
import pathlib, ssl, sys
from tests.support.console import Address, Console, ConsoleSettings, Visitor
from wheeltap_server.fleet.access.authority import Subject
with Console(pathlib.Path(sys.argv[1]), ConsoleSettings(Address("0.0.0.0", 7460))) as console:
    ca = console.fleet.authority.issue(Subject("operator", "a")).ca_pem.decode()
    visitor = Visitor("//127.0.0.1:7460", ssl.create_default_context(cadata=ca))
    print(console.url.partition(":")[0], visitor.get("/healthz").status)
"""


def test_a_first_run_at_a_terminal_prints_a_link_and_logs_none(tmp_path):
    screen, terminal = pty.openpty()
    command = *WHEELTAP, "serve", "--data", tmp_path, "--listen", "0", "--console", "0"
    with subprocess.Popen(command, stdout=terminal, stderr=subprocess.PIPE, text=True) as server:
        os.close(terminal)
        try:
            with os.fdopen(screen, closefd=False) as shown:
                link = next(line.strip() for line in shown if "http" in line)
            url, path = re.fullmatch(r"(http://127\.0\.0\.1:\d+)(/.*)", link).groups()
            (visitor := Visitor(url)).get(path)
            assert "Join an agent" in visitor.get("/").text
        finally:
            server.terminate()
        log = server.stderr.read()
    os.close(screen)
    assert url in log
    assert "code=" not in log


def test_a_service_has_no_user_until_one_is_added(tmp_path):
    with Server(tmp_path / "server", trains=False) as server:
        assert server.ask("user", "list") == []
        assert "wheeltap user add" in server.log
        link = server.attempt("user", "add", "kim").stdout.split()[-1]
        (visitor := Visitor(link)).get(link.removeprefix(server.console_url))
        assert "Only an operator can add" in visitor.get("/").text


def test_a_port_that_is_taken_gives_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        options = "--data", tmp_path, "--listen", 0, "--console", other.getsockname()[1]
        assert "with --console" in error_line(run(*WHEELTAP, "serve", *options))


def test_beyond_loopback_it_speaks_tls(tmp_path):
    command = sys.executable, "-c", _ON_EVERY_INTERFACE, tmp_path / "server"
    result = run(*isolated_and_traced(tmp_path / "trace"), *command)
    assert result.stdout.split() == ["https", "200"], result.stderr
