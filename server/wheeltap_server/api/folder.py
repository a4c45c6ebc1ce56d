"""The server's data folder, through which commands on its machine find it."""

import os
from pathlib import Path
from typing import Annotated, Self

from wheeltap_proto.options import Option


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "server.db"
        self.authority = root / "authority.pem"
        self.ca = root / "ca.pem"  # the authority's certificate alone, for browsers to trust
        self.operator = root / "operator.pem"
        self.address = root / "address"
        self.uploads = root / "uploads"
        self.ray = root / "ray"

    @classmethod
    def at(cls, given: Path | str | None) -> Self:
        home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        return cls(Path(given or home / "wheeltap").absolute())


Data = Annotated[
    DataFolder,
    Option(
        "The server's folder, or ~/.local/share/wheeltap.", "DIR", flag="data", parse=DataFolder.at
    ),
]
