"""The state folder as a whole: one agent at a time, within a limit of size."""

from pathlib import Path

from wheeltap_edge.state.database import Database
from wheeltap_edge.state.history import History
from wheeltap_edge.state.model_cache import ModelCache
from wheeltap_edge.state.outbox import Outbox
from wheeltap_proto.folders import claim_folder

_OUTBOX_SHARE = 4  # one part in this many of the limit is for undelivered incidents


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

    def tidy(self) -> None:
        """Keep within the limit. History gives way before anything undelivered does.

        Checkpoints cannot give way, so the outbox keeps a share however large they grow.
        """
        self.database.commit()
        while self.database.is_over_limit() and (
            self.history.drop_some() or self.outbox.drop_some(self.database.limit // _OUTBOX_SHARE)
        ):
            self.database.commit()

    def close(self) -> None:
        self.database.close()
        self._claim.close()
