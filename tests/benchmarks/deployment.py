"""Follows docs/guides/deployment.md word for word on three machines, and has a fault reported.

`make bench-deployment`, as root on Debian with mosquitto, openssl and python3-venv. DATA names a
drive whose bundles are made already.
"""

import argparse
import json
import re
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.machines import Machine, connect
from tests.support.pump import START, new_pump, with_faults
from tests.support.waiting import eventually
from wheeltap_server.demo.pump import Pump, write_csv

ROOT = Path(__file__).parents[2]
ADDRESSES = {"server": "192.0.2.10", "broker": "192.0.2.20", "gateway": "192.0.2.30"}
USERS = {"server": "wheeltap", "broker": "mosquitto", "gateway": "wheeltap-edge"}

# There is no systemd here. This starts a unit's command as its user, without its sandbox.
SYSTEMCTL = r"""
install -m 755 /dev/stdin /usr/local/bin/systemctl <<'END'
#!/bin/bash -e
name=${!#}
setting() { sed -n "s/^$1=//p" /{etc,lib}/systemd/system/$name.service 2>/dev/null || true; }
user=$(setting User) state=$(setting StateDirectory)
umask 022
cd /
setting ExecStartPre | sh -e
[ -z "$state" ] || install -d -m 700 -o "$user" "/var/lib/$state"
setsid --fork ${user:+runuser -u $user -- setpriv --no-new-privs} $(setting ExecStart) \
    >"/var/log/$name.log" 2>&1 </dev/null
END
"""
REPLAY = """
/opt/wheeltap/bin/wheeltap replay /media/drive/today.csv --topic plant/pump7 \
    --broker mqtts://192.0.2.20 --broker-ca /media/drive/broker.crt \
    --broker-user sensors --broker-password-file /media/drive/sensors.password
"""
VERIFY = """
openssl s_client -connect 192.0.2.10:{port} -alpn h2 -CAfile /media/drive/server-ca.pem \
    -verify_ip 192.0.2.10 </dev/null 2>&1 || true
"""
# runuser only waits for the service that it started.
SERVICES = "ps -eo user:20=,comm= | grep -vE ' (sh|bash|ps|grep|runuser)$'"


def steps():
    """Each block of the page that says where it runs."""
    page = (ROOT / "docs/guides/deployment.md").read_text()
    return re.findall(r"```sh\n# On (?:the|a) (\w+).*?\n(.*?)```", page, re.DOTALL)


def fill(drive, bundles):
    if bundles:
        subprocess.run(["cp", "-r", bundles / "server", bundles / "edge", drive], check=True)
    else:
        script = dict(steps())["machine"].replace("/media/drive", str(drive))
        subprocess.run(["bash", "-ec", script], cwd=ROOT, check=True)
    write_csv(drive / "pump7.csv", Pump(START).samples(2000))
    write_csv(drive / "today.csv", with_faults(new_pump()))


def check(machines):
    machines["server"].run(REPLAY)
    listing = "wheeltap incident list --kind process --json"
    [incident] = eventually(lambda: json.loads(machines["server"].run(listing)))
    print(f"the server has the incident: {incident['summary']}")
    for port in (7461, 7460):
        assert "Verification: OK" in machines["gateway"].run(VERIFY.format(port=port))
        print(f"from the gateway, the certificate on {port} is right for 192.0.2.10")
    for name, machine in machines.items():
        users = {line.split()[0] for line in machine.run(SERVICES).splitlines()}
        assert users == {USERS[name]}, users
        print(f"the {name}'s processes all run as {USERS[name]}")
    [agent] = json.loads(machines["server"].run("wheeltap agent list --json"))
    assert (agent["status"], agent["problems"]) == ("up", []), agent
    for name in ("server", "gateway"):
        print(f"the {name}'s install takes {machines[name].run('du -sh /opt').split()[0]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (drive := folder / "drive").mkdir()
        fill(drive, parser.parse_args().data)
        switch, *others = (
            stack.enter_context(Machine(folder / name, drive)) for name in ("switch", *ADDRESSES)
        )
        machines = dict(zip(ADDRESSES, others, strict=True))
        connect(switch, {ADDRESSES[name]: machine for name, machine in machines.items()})
        for machine in others:
            machine.run(SYSTEMCTL)
        for place, script in steps():
            if place in machines:
                machines[place].run(script)
                print(f"ran a step on the {place}", flush=True)
        check(machines)


if __name__ == "__main__":
    main()
