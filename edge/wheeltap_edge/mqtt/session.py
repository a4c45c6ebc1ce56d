"""The name under which the broker keeps this agent's messages while it is away."""

import hashlib
import logging
import secrets
import socket
from pathlib import Path

from wheeltap_edge.state.history import AGENT, History

_BRIEF_SECONDS = 5  # a twin takes the session back within its first wait to reconnect
_TAKEOVERS = 8  # on end; a broker's restart or a bad link does not cut so many so soon

log = logging.getLogger(__name__)


class Session:
    """A copy of a state folder must not share it: the two agents would throw each other off."""

    def __init__(self, history: History, folder: Path, agent: str | None) -> None:
        """`agent` is its name, unless that is only its host's, which a new container changes."""
        self._history = history
        self._brief_run = 0
        # It is derived at first, so that a damaged database does not lose the session.
        place = f"{socket.gethostname()} {folder.resolve()}"
        self._key = history.load(AGENT, "session") or hashlib.sha256(place.encode()).digest()
        owner = f"agent {agent or ''}".encode()
        if history.load(AGENT, "session owner") not in (b"", owner):
            self._key = secrets.token_bytes()
        history.save(AGENT, "session owner", owner)
        history.save(AGENT, "session", self._key)

    @property
    def name(self) -> str:
        return f"wheeltap{self._key.hex()[:15]}"  # every broker takes 23 letters and digits

    def note_loss(self, seconds_up: float) -> None:
        self._brief_run = self._brief_run + 1 if seconds_up < _BRIEF_SECONDS else 0
        if self._brief_run >= _TAKEOVERS:
            log.warning(
                "another client keeps taking the id %s, so this agent takes a new one", self.name
            )
            self._key, self._brief_run = secrets.token_bytes(), 0
            self._history.save(AGENT, "session", self._key)
