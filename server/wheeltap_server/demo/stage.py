"""The demo's processes: starting them, waiting on them, and leaving none behind."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from wheeltap_proto.errors import WheeltapError

T = TypeVar("T")

_PATIENCE_SECONDS = 120
_STOP_SECONDS = 25


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, module: str, *arguments: str, **options: str) -> None:
        """Options go by the environment, where other users cannot read a token or a password."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith("WHEELTAP_")}
        environment |= {f"WHEELTAP_{option.upper()}": value for option, value in options.items()}
        with self._log(name).open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=environment,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
            )

    def wait_for(self, what: str, probe: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (result := probe()):
            self.check_all_run()
            if time.monotonic() > deadline:
                raise WheeltapError(f"the demo waited {_PATIENCE_SECONDS} s in vain for {what}")
            time.sleep(0.05)
        return result

    def check_all_run(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                last_words = self._log(name).read_text().strip().rpartition("\n")[2]
                raise WheeltapError(f"the demo's {name} ended: {last_words}")

    def stop(self, *names: str) -> None:
        stopping = [self._processes.pop(name) for name in names if name in self._processes]
        for process in stopping:
            process.terminate()
        for process in stopping:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()

    def close(self) -> None:
        # A second Ctrl-C must not cut the tidying short.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for name in reversed(list(self._processes)):
            self.stop(name)

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"
