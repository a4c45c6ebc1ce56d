"""docs/guides/deployment.md, word for word, on three Debian systems that have no route out.

The tests are steps of one story, and run in order.
"""

import json
import re
import shlex
import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.containers import container, debian
from tests.support.machines import CHECKOUT, connect, host
from tests.support.pump import FAULT, START, new_pump, with_faults
from tests.support.waiting import eventually
from wheeltap_server.demo.pump import Pump, write_csv

pytestmark = pytest.mark.timeout(1800)

ADDRESSES = {"server": "192.0.2.10", "broker": "192.0.2.20", "gateway": "192.0.2.30"}
UNITS = {"server": "wheeltap-server", "gateway": "wheeltap-edge"}
PACKAGES = "systemd,systemd-sysv,iproute2,procps,openssl,mosquitto,python3-venv,prometheus,curl"

# No GPU is needed: these stand in for NVIDIA's tools, and take their time.
NVIDIA = """
for tool in nvidia-smi nvidia-modprobe; do
    printf '#!/bin/sh\nsleep 2; echo $0 >>/dev/nvidia-stand-in\n' >/usr/bin/$tool
    chmod +x /usr/bin/$tool
done
"""
REPLAY = """
/opt/wheeltap/bin/wheeltap replay /media/drive/{file} --topic plant/pump7 \
    --broker mqtts://192.0.2.20 --broker-ca /media/drive/broker.crt \
    --broker-user sensors --broker-password-file /media/drive/sensors.password
"""
VERIFY = """
openssl s_client -connect 192.0.2.10:{port} -alpn h2 -CAfile /media/drive/server-ca.pem \
    -verify_ip 192.0.2.10 </dev/null 2>&1 || true
"""


def steps(page):
    """Each block of the page that says where it runs."""
    text = (CHECKOUT / "docs/guides" / page).read_text()
    return re.findall(r"```sh\n# On (?:the|a) (\w+).*?\n(.*?)```", text, re.DOTALL)


def fill(drive):
    script = dict(steps("deployment.md"))["machine"].replace("/media/drive", str(drive))
    subprocess.run(["bash", "-ec", script], cwd=CHECKOUT, check=True)
    write_csv(drive / "pump7.csv", Pump(START).samples(2000))
    write_csv(drive / "passing.csv", with_faults(pump := new_pump()))
    pump.offsets = FAULT
    write_csv(drive / "lasting.csv", pump.samples(100))
    drive.chmod(0o755)


@pytest.fixture(scope="module")
def plant(request, tmp_path_factory):
    root = debian(request.config.cache, "amd64", "--variant=minbase", f"--include={PACKAGES}")
    fill(drive := tmp_path_factory.mktemp("drive"))
    with ExitStack() as stack:
        machines = {name: stack.enter_context(container(name, root, drive)) for name in ADDRESSES}
        connect(stack.enter_context(host()), {ADDRESSES[n]: each for n, each in machines.items()})
        for name, unit in UNITS.items():  # shown if a test fails
            machines[name].start(f"journalctl --follow --output=cat --unit={unit}")
        machines["server"].run(NVIDIA)
        for place, script in steps("deployment.md"):
            if place in machines:
                machines[place].run(script)
        yield SimpleNamespace(**machines)


def ask(plant, command):
    return json.loads(plant.server.run(f"wheeltap {command} --json"))


def shown(machine, unit, key):
    return machine.run(f"systemctl show --value --property={key} {unit}").strip()


def seldom(probe, timeout=240):
    return eventually(lambda: probe() or time.sleep(3), timeout)


def test_a_fault_is_reported(plant):
    plant.server.run(REPLAY.format(file="passing.csv"))
    [incident] = seldom(lambda: ask(plant, "incident list --kind process --state closed"))
    assert "pressure" in incident["summary"]
    [agent] = ask(plant, "agent list")
    assert (agent["status"], agent["problems"], ask(plant, "status")["problems"]) == ("up", [], [])


@pytest.mark.parametrize("port", [7461, 7460])
def test_the_servers_certificates_name_its_address(plant, port):
    assert "Verification: OK" in plant.gateway.run(VERIFY.format(port=port))


@pytest.mark.parametrize("name", UNITS)
def test_a_service_runs_in_its_sandbox(plant, name):
    machine, unit = getattr(plant, name), UNITS[name]
    process = f"/proc/{shown(machine, unit, 'MainPID')}"
    status = dict(re.findall(r"(\w+):\s*(\w+)", machine.run(f"cat {process}/status")))
    assert status["Uid"] != "0"
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapBnd"], 16)) == ("2", "1", 0)
    assert "Read-only" in machine.run(f"touch {process}/root/etc/probe 2>&1 || true")
    assert (shown(machine, unit, "NRestarts"), shown(machine, unit, "UnitFileState")) == (
        "0",
        "enabled",
    )


def test_the_gpus_nodes_are_made_before_the_sandbox(plant):
    made = shown(plant.server, "wheeltap-gpu", "ExecMainExitTimestampMonotonic")
    started = shown(plant.server, "wheeltap-server", "InactiveExitTimestampMonotonic")
    assert 0 < int(made) <= int(started)
    assert len(plant.server.run("cat /dev/nvidia-stand-in").split()) == 2


@pytest.mark.parametrize("name", UNITS)
def test_a_service_that_is_killed_comes_back(plant, name):
    machine, unit = getattr(plant, name), UNITS[name]
    machine.run(f"systemctl kill --signal=KILL --kill-whom=main {unit}")
    seldom(lambda: shown(machine, unit, "NRestarts") == "1")
    plant.server.run("until wheeltap status | grep 'Ray is up'; do sleep 3; done")
    seldom(lambda: ask(plant, "agent list")[0]["status"] == "up")


def prometheus(plant, path, query=""):
    asking = f"curl -fsSG --retry 20 --retry-all-errors --data-urlencode query={shlex.quote(query)}"
    return json.loads(plant.server.run(f"{asking} http://127.0.0.1:9090/api/v1/{path}"))["data"]


def firing(plant):
    alerts = prometheus(plant, "alerts")["alerts"]
    return {each["labels"]["alertname"] for each in alerts if each["state"] == "firing"}


def test_prometheus_scrapes_the_server_and_tells_of_an_alarm(plant):
    plant.server.run(dict(steps("monitoring.md"))["server"])
    plant.server.run(REPLAY.format(file="lasting.csv"))
    assert seldom(lambda: firing(plant)) == {"WheeltapAlarm"}

    def rules():
        return [rule for group in prometheus(plant, "rules")["groups"] for rule in group["rules"]]

    seldom(lambda: all(rule["health"] == "ok" for rule in rules()), timeout=60)
    dashboard = json.loads((CHECKOUT / "deploy/grafana/wheeltap.json").read_text())
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        prometheus(plant, "query", target["expr"].replace("$__rate_interval", "1m"))


@pytest.mark.parametrize(
    ("name", "alert"), [("gateway", "WheeltapAgentDown"), ("server", "WheeltapServerDown")]
)
def test_a_service_stops_cleanly_and_prometheus_tells_of_it(plant, name, alert):
    machine, unit = getattr(plant, name), UNITS[name]
    machine.run(f"systemctl stop {unit}")
    assert [shown(machine, unit, key) for key in ("Result", "ExecMainStatus")] == ["success", "0"]
    seldom(lambda: alert in firing(plant), timeout=300)
