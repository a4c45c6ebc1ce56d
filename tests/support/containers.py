"""Debian systems of their own, booted by systemd. Needs root, mmdebstrap and systemd-nspawn."""

import os
import secrets
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.machines import ENVIRONMENT, Machine
from tests.support.waiting import eventually, program

# nspawn is shown a cgroup and a /run of its own, so it works alike with or without systemd outside.
_JOIN = 'echo $$ >"$0/cgroup.procs" && exec unshare --cgroup --pid --mount-proc --kill-child "$@"'
_BOOT = """
mount -t tmpfs own /run
mount -t tmpfs own /sys/fs/cgroup
mount -t cgroup2 own /sys/fs/cgroup
exec "$@"
"""


def debian(cache, name, *options):
    """A root file system, which is made once and kept in pytest's cache."""
    root = cache.mkdir("debian") / name
    if not root.exists():
        draft = root.with_name(f"{name}-{secrets.token_hex(4)}")
        subprocess.run([program("mmdebstrap"), "--quiet", *options, "bookworm", draft], check=True)
        draft.rename(root)
    return root


@contextmanager
def container(name, root, drive):
    """What it writes is kept in memory. Of the root's own services, none is started."""
    cgroup = _own_cgroup() / f"wheeltap-{secrets.token_hex(4)}"
    nspawn = (
        *(program("systemd-nspawn"), "--quiet", "--register=no", "--keep-unit"),
        *(f"--machine={name}", f"--directory={root}", "--volatile=overlay"),
        *("--private-network", "--resolv-conf=off", f"--bind={drive}:/media/drive"),
        "--system-call-filter=bpf",  # by which systemd limits a unit's devices
        *("--console=passive", "--boot", "--", "--unit=basic.target", "systemd.mask=timers.target"),
        "systemd.show_status=no",
    )
    command = "sh", "-c", _JOIN, cgroup, "sh", "-ec", _BOOT, "boot", *nspawn
    with Machine() as machine:
        cgroup.mkdir()
        machine.callback(_remove, cgroup)
        holder = machine.enter_context(psutil.Popen(command, env=ENVIRONMENT))
        machine.callback(holder.kill)

        def systemd():
            assert holder.status() != "zombie", "the container did not boot"
            return [each for each in holder.children(recursive=True) if each.name() == "systemd"]

        machine.first = eventually(systemd)[0]
        machine.run("until systemctl --quiet is-active basic.target; do sleep 0.5; done")
        machine.run(f"echo 127.0.0.1 localhost {name} >/etc/hosts; : >/etc/resolv.conf")
        yield machine


def _own_cgroup():
    mount = next(m for m in psutil.disk_partitions(all=True) if m.fstype == "cgroup2")
    return Path(mount.mountpoint + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


def _remove(cgroup):
    eventually(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
    for folder, _, _ in os.walk(cgroup, topdown=False):
        Path(folder).rmdir()
