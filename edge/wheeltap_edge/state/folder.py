"""The state folder as a whole: one agent at a time, within a limit of size."""

import hashlib
import socket
from pathlib import Path

from wheeltap_edge.state.database import Database
from wheeltap_edge.state.history import AGENT, History
from wheeltap_edge.state.model_cache import ModelCache
from wheeltap_edge.state.outbox import Outbox
from wheeltap_proto.folders import claim_folder


class State:
    def __init__(self, folder: Path, limit: int, now: int) -> None:
        self._claim = claim_folder(folder, "agent", "--state")
        self.folder = folder
        self.database = Database(folder / "state.db", limit, now)
        self.outbox = Outbox(self.database)
        self.history = History(self.database)
        self.models = ModelCache(folder)

    @property
    def problems(self) -> list[str]:
        return self.database.problems + ([self.models.problem] if self.models.problem else [])

    def session_name(self) -> str:
        """The name under which the broker keeps this agent's messages while it is away."""
        place = f"{socket.gethostname()} {self.folder.resolve()}"
        name = self.history.load(AGENT, "session") or hashlib.sha256(place.encode()).digest()
        self.history.save(AGENT, "session", name)
        return f"wheeltap{name.hex()[:15]}"  # every broker takes 23 letters and digits

    def tidy(self) -> None:
        """Keep within the limit. History gives way before anything undelivered does."""
        self.database.commit()
        while self.database.is_over_limit() and (
            self.history.drop_some() or self.outbox.drop_some()
        ):
            self.database.commit()

    def close(self) -> None:
        self.database.close()
        self._claim.close()
