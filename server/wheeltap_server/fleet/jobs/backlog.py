"""The jobs that wait for a worker. Small ones go in batches, whose networks are fitted as one."""

import math
from dataclasses import dataclass
from pathlib import Path

import msgspec

from wheeltap_server.fleet.jobs.task import Task

_SMALL_BYTES = 8 << 20  # with its files: a batch's rows are all in memory at once


@dataclass(eq=False)
class Job:
    id: int
    path: Path  # of its task
    is_alone: bool  # it is large, or may be what ruined a batch
    tries: int = 0


class Backlog:
    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._wave = 0  # the most that have waited since none did

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, job: int, path: Path, *, alone: bool = False) -> None:
        self._jobs.append(Job(job, path, alone or not _is_small(path)))

    def put_back(self, jobs: list[Job]) -> None:
        self._jobs[:0] = jobs

    def remove(self, job: int) -> None:
        self._jobs = [each for each in self._jobs if each.id != job]

    def take(self, workers: int = 1, most: int = 1) -> list[Job]:
        """The first job and its company, so that each worker gets an equal share of the wave."""
        self._wave = max(self._wave, len(self._jobs))
        rounds = math.ceil(self._wave / (workers * most))
        size = math.ceil(self._wave / (workers * rounds))
        first = self._jobs[0]
        batch = [first] if first.is_alone else [j for j in self._jobs if not j.is_alone][:size]
        self._jobs = [job for job in self._jobs if job not in batch]
        self._wave = self._wave if self._jobs else 0
        return batch


def _is_small(path: Path) -> bool:
    try:
        if (size := path.stat().st_size) > _SMALL_BYTES:
            return False
        files = msgspec.msgpack.decode(path.read_bytes(), type=Task).files
        return size + sum(Path(file.path).stat().st_size for file in files) <= _SMALL_BYTES
    except (OSError, msgspec.DecodeError):  # its worker will say what is wrong
        return False
