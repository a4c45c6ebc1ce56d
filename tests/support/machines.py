"""Machines on one switch, each with its own network, processes and system folders. Needs root."""

import subprocess
from contextlib import ExitStack

from tests.support.waiting import program

_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
# What a machine changes goes to its own folder. /opt and /media begin empty.
_BOOT = """
cd "$1"
for folder in etc usr/local var/lib var/log; do
    mkdir -p changes/$folder work/$folder
    mount -t overlay own -o lowerdir=/$folder,upperdir=changes/$folder,workdir=work/$folder /$folder
done
mkdir opt
mount --bind opt /opt
mount -t tmpfs own /media
mkdir /media/drive
mount --bind "$2" /media/drive
for folder in /run /dev/shm /tmp; do mount -t tmpfs own $folder; done
ip link set lo up
echo up
read -r _
"""


class Machine(ExitStack):
    """All that runs on it ends with it."""

    def __init__(self, folder, drive):
        super().__init__()
        folder.mkdir()
        namespaces = "--net", "--mount", "--pid", "--ipc", "--fork", "--mount-proc", "--kill-child"
        command = program("unshare"), *namespaces, "sh", "-ec", _BOOT, "boot", folder, drive
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self.enter_context(subprocess.Popen(command, env=_ENVIRONMENT, **pipes))
        assert holder.stdout.readline() == b"up\n", "this needs root, and overlay mounts"
        self.pid = holder.pid

    def run(self, script):
        """As root. Its output is returned."""
        own = f"--target={self.pid}", "--net", "--mount", "--ipc"
        processes = f"--pid=/proc/{self.pid}/ns/pid_for_children"
        command = "nsenter", *own, processes, "bash", "-euo", "pipefail", "-c", script
        result = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, text=True)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout


def connect(switch, machines):
    """`machines` by address. They have no route beyond each other."""
    switch.run("ip link add switch type bridge\nip link set switch up")
    for number, (address, machine) in enumerate(machines.items()):
        ends = f"port{number}", "netns", switch.pid, "type", "veth", "peer", "plant", "netns"
        subprocess.run([program("ip"), "link", "add", *map(str, (*ends, machine.pid))], check=True)
        switch.run(f"ip link set port{number} master switch up")
        machine.run(f"ip address add {address}/24 dev plant\nip link set plant up")
