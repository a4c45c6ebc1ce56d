"""The models and the assignment that an agent starts from when the server is away.

They are plain files beside the database, so that damage to it leaves the agent scoring.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from wheeltap_proto.assets import Assignment, versions_in
from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.compatibility import read_assignment
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model


class ModelCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._assignment = folder / "assignment.json"
        self._models: dict[str, Model] = {}
        self._on_disk: set[str] = set()
        self._unwritten: Assignment | None = None
        self.problem: str | None = None

    def versions(self) -> list[str]:
        return list(self._models)

    def add(self, model: Model) -> None:
        self._models[model.version] = model.for_agent()

    def get(self, version: str) -> Model:
        if version not in self._models:
            self._models[version] = Model.load(self._path(version))
            self._on_disk.add(version)
        return self._models[version]

    def stored_assignment(self) -> Assignment:
        try:
            return read_assignment(self._assignment.read_bytes())[0]
        except FileNotFoundError:
            return []
        except (OSError, msgspec.DecodeError) as error:
            self.problem = f"cannot read {self._assignment} ({error}): waiting for the server"
            return []

    def assignment_json(self) -> bytes:
        """As it was last stored, for any thread to read."""
        with suppress(OSError):
            return self._assignment.read_bytes()
        return b""

    def store(self, assignment: Assignment, also_hold: Assignment) -> None:
        """Keep this assignment and its models, and those of `also_hold` in memory only."""
        held = versions_in(assignment) | versions_in(also_hold)
        self._models = {
            version: model for version, model in self._models.items() if version in held
        }
        self._unwritten = assignment
        self.write()

    def write(self) -> None:
        """Put on disk what is not there yet, as after the disk was full."""
        if self._unwritten is None:
            return
        wanted = versions_in(self._unwritten)
        try:
            for version in wanted - self._on_disk:
                self.get(version).save(self._path(version))
            write_atomically(self._assignment, msgspec.json.encode(self._unwritten))
        except WheeltapError as error:
            self.problem = f"{error}; until then a restart brings back the previous models"
            return
        self._on_disk, self._unwritten, self.problem = wanted, None, None
        for path in set(self._folder.glob("model-*.wtm")) - set(map(self._path, wanted)):
            with suppress(OSError):
                path.unlink()

    def _path(self, version: str) -> Path:
        return self._folder / f"model-{version}.wtm"
