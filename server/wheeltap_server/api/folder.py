"""The server's data folder, through which commands on its machine find it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class DataFolder:
    root: Path

    @classmethod
    def at(cls, given: Path | None) -> Self:
        home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        return cls((given or home / "wheeltap").absolute())

    @property
    def database(self) -> Path:
        return self.root / "server.db"

    @property
    def authority(self) -> Path:
        return self.root / "authority.pem"

    @property
    def ca(self) -> Path:
        """The authority's certificate alone, for browsers and Prometheus to trust."""
        return self.root / "ca.pem"

    @property
    def operator(self) -> Path:
        return self.root / "operator.pem"

    @property
    def address(self) -> Path:
        return self.root / "address"

    @property
    def uploads(self) -> Path:
        return self.root / "uploads"

    @property
    def ray(self) -> Path:
        return self.root / "ray"
