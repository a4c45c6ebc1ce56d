"""The product's own commands, as real processes."""

import json
import os
import subprocess
import sys

from tests.support.waiting import eventually, free_port
from wheeltap_server.api.client import Client
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.api.operations import CreateToken, GetAsset, GetServer

WHEELTAP = (sys.executable, "-m", "wheeltap_server")
WHEELTAP_EDGE = (sys.executable, "-m", "wheeltap_edge")


def run(*command, **variables):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | variables
    )


def error_line(result):
    """The one line that a failed command printed."""
    assert result.returncode != 0, result.stdout
    [line] = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line


class Process:
    """It can be stopped or killed, and started again with the same command and log."""

    def __init__(self, log_path, *command, **variables):
        self.command = list(map(str, command))
        self.variables = variables
        self._log_path = log_path
        self.popen = None

    @property
    def log(self):
        return self._log_path.read_text()

    def start(self):
        with self._log_path.open("ab") as log:
            environment = os.environ | self.variables
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, env=environment)
        return self

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(60)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def wait_for_log(self, text):
        eventually(lambda: text in self.log)

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        try:
            self.stop()
        finally:
            self.kill()
            if failure:
                print(f"--- {self._log_path.name}\n{self.log[-6000:]}")


class Agent(Process):
    def __init__(self, folder, broker_url, *options, **variables):
        self.folder = folder
        command = (*WHEELTAP_EDGE, "run", "--state", folder, "--broker", broker_url, *options)
        super().__init__(folder.with_suffix(".log"), *command, **variables)


class Server(Process):
    def __init__(
        self, folder, *options, port=None, trains=True, python=sys.executable, **variables
    ):
        self.data = DataFolder(folder)
        self.port = port or free_port()
        self._wheeltap = python, *WHEELTAP[1:]
        command = (*self._wheeltap, "serve", "--data", folder, "--listen", self.port, *options)
        variables.setdefault("WHEELTAP_CONSOLE", "0")  # any free port
        super().__init__(folder.with_suffix(".log"), *command, **variables)
        if not trains:
            self.do_without_ray()

    def do_without_ray(self):
        """Ray takes seconds to start. This makes the server wait quietly for a cluster instead."""
        self.command += "--ray", f"127.0.0.1:{free_port()}"
        self.variables["RAY_AUTH_MODE"] = "disabled"

    def start(self):
        self.data.address.unlink(missing_ok=True)  # a killed server leaves it
        super().start()
        eventually(lambda: self.data.address.exists() or self.popen.poll() is not None)
        assert self.popen.poll() is None, self.log
        self.client = Client(self.data)
        return self

    def perform(self, operation):
        return self.client.perform(operation)

    @property
    def console_url(self):
        return self.perform(GetServer()).console

    def attempt(self, *arguments):
        """Run a `wheeltap` command against this server."""
        return run(*self._wheeltap, *arguments, WHEELTAP_DATA=str(self.data.root))

    def ask(self, *arguments):
        """The same, for its JSON; it must succeed."""
        result = self.attempt(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def agent(self, name, folder, broker_url, *options, port=None):
        """An agent with a fresh token, not yet started."""
        address, token = f"127.0.0.1:{port or self.port}", self.perform(CreateToken(name))
        return Agent(folder / name, broker_url, "--server", address, "--token", token, *options)

    def add_asset(self, asset, agent, *options):
        return self.ask(
            "asset", "add", asset, "--agent", agent, "--topic", f"plant/{asset}", *options
        )

    def wait_until_deployed(self, asset):
        eventually(lambda: self.perform(GetAsset(asset)).is_deployed, timeout=120)


def latest_state(subscriber, asset, prefix="wheeltap", **wanted):
    """Wait for the asset's retained state to have these values, and return it."""

    def matching():
        payloads = subscriber.payloads(f"{prefix}/assets/{asset}/state")
        state = json.loads(payloads[-1]) if payloads and payloads[-1] else {}
        return state and all(state[key] == value for key, value in wanted.items()) and state

    return eventually(matching)
