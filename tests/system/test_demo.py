import signal
import sys

import psutil
import pytest

from tests.support.namespaces import addresses_in, beyond_loopback, isolated_and_traced
from tests.support.processes import WHEELTAP, Process, error_line, run
from tests.support.waiting import eventually, free_port

pytestmark = pytest.mark.long


def marked_processes(mark):
    return [
        p for p in psutil.process_iter(["environ"]) if mark in (p.info["environ"] or {}).values()
    ]


def test_the_demo_passes_its_check_on_loopback_alone(tmp_path):
    trace, mark = tmp_path / "trace", str(tmp_path)
    result = run(*isolated_and_traced(trace), *WHEELTAP, "demo", "--check", DEMO_MARK=mark)
    assert result.returncode == 0, result.stdout + result.stderr
    dialled, listening = addresses_in(trace)
    assert dialled
    assert listening
    assert beyond_loopback(dialled | listening) == set()
    assert marked_processes(mark) == []


def test_the_trace_would_show_a_stray_socket(tmp_path):
    stray = (
        "import socket; socket.create_server(('', 0));"
        "socket.socket(type=socket.SOCK_DGRAM).connect(('192.0.2.2', 9))"
    )
    run(*isolated_and_traced(tmp_path / "trace"), sys.executable, "-c", stray)
    assert [beyond_loopback(each) for each in addresses_in(tmp_path / "trace")] == [
        {"192.0.2.2"},
        {"0.0.0.0"},
    ]


def test_ctrl_c_leaves_nothing_behind(broker, tmp_path):
    mark, onlooker = str(tmp_path), broker.client("wheeltap/#")
    command = *WHEELTAP, "demo", "--broker", broker.url
    with Process(tmp_path / "demo.log", *command, DEMO_MARK=mark, TMPDIR=mark) as demo:
        eventually(lambda: onlooker.payloads("wheeltap/assets/demo-pump/score"), timeout=180)
        demo.popen.send_signal(signal.SIGINT)
        assert demo.popen.wait(60) != 0
    assert "Traceback" not in demo.log
    assert marked_processes(mark) == []
    assert list(tmp_path.glob("wheeltap-demo-*")) == []


def test_a_missing_broker_gives_one_line():
    result = run(*WHEELTAP, "demo", "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert "cannot reach the broker" in error_line(result)
