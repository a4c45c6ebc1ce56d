"""A sink takes incidents to those who act on them."""

from abc import ABC, abstractmethod

import msgspec

from wheeltap_edge.families.detector import Scores
from wheeltap_edge.link import Link
from wheeltap_edge.state.outbox import Outbox
from wheeltap_proto.health import AgentHealth
from wheeltap_proto.incident import Incident


class Sink(Link, ABC):
    """Incidents wait in its own queue of the outbox, through outages and restarts."""

    heeds_maintenance = True  # if not, it also gets what begins while people work on the asset
    connections = 0  # whenever this changes, it is told the agent's health again

    def __init__(self, outbox: Outbox, queue: str) -> None:
        self.outbox = outbox
        self.queue = queue

    @abstractmethod
    def deliver(self) -> None:
        """Send what `outbox.peek` gives, and `outbox.remove` it once it has arrived."""

    def incident(self, incident: Incident) -> None:
        self.outbox.put(self.queue, incident.asset, msgspec.json.encode(incident))

    def scores(self, asset: str, scores: Scores, *, reliably: bool) -> None:
        """Called only for assets that publish their scores."""

    def health(self, health: AgentHealth) -> None:
        """Called every few seconds, and when something changes."""

    def withdraw(self, asset: str) -> None:
        """The asset has left this agent."""

    def stop(self) -> None:
        """The agent is stopping, and waits a little while the sink `is_busy`."""

    @property
    def is_behind(self) -> bool:
        """Whether it needs more turns than it gets. Messages then do not wait for others."""
        return False

    @property
    def is_busy(self) -> bool:
        return False
