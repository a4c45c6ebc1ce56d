"""Machines on one switch, each with its own network and processes. Needs root."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.waiting import program, unavailable

CHECKOUT = Path(__file__).parents[2]
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
PYTHON = Path(sys.executable)

# The checkout may lie in /tmp, and is then put back in its place.
_BOOT = """
for folder in /run /dev/shm /tmp; do mount -t tmpfs own $folder; done
mkdir -p "$PWD"
mount --no-canonicalize --bind -o ro . "$PWD"
ip link set lo up
echo up
read -r _
"""


class Machine(ExitStack):
    """All that runs on it ends with it. `first` is its process number 1."""

    first: psutil.Process

    def run(self, script):
        """As root. Its output is returned."""
        result = subprocess.run(
            self._shell(script), env=ENVIRONMENT, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def start(self, script):
        started = subprocess.Popen(self._shell(script), env=ENVIRONMENT, stdin=subprocess.DEVNULL)
        self.enter_context(started)
        self.callback(self._halt)
        return psutil.Process(started.pid)

    def cut_power(self):
        """The link goes first, so that no peer is told that its connection has closed."""
        self.run("ip link set plant down")
        self._halt()

    def _halt(self):
        with suppress(psutil.NoSuchProcess):
            self.first.kill()

    def _shell(self, script):
        enter = "nsenter", f"--target={self.first.pid}", "--all"
        return *enter, "bash", "-euo", "pipefail", "-c", script


@contextmanager
def host():
    """It has this machine's programs, and temporary folders that no other can see."""
    namespaces = "--net", "--pid", "--ipc", "--mount-proc", "--kill-child"
    command = program("unshare"), *namespaces, "sh", "-ec", _BOOT
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen(command, env=ENVIRONMENT, cwd=CHECKOUT, **pipes) as holder, Machine() as made:
        if holder.stdout.readline() != b"up\n":
            unavailable("this user may not make namespaces")
        [made.first] = holder.children()
        yield made


def connect(switch, machines):
    """`machines` by address. They have no route beyond each other."""
    switch.run("ip link add switch type bridge\nip link set switch up")
    for number, (address, machine) in enumerate(machines.items()):
        port, plant = (f"port{number}", switch.first.pid), ("plant", machine.first.pid)
        link = "link add {} netns {} type veth peer {} netns {}".format(*port, *plant)
        subprocess.run([program("ip"), *link.split()], check=True)
        switch.run(f"ip link set port{number} master switch up")
        machine.run(f"ip address add {address}/24 dev plant\nip link set plant up")
