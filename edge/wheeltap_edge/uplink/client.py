"""The agent's dealings with the server, done from the agent's own loop."""

from collections.abc import Callable

import msgspec

from wheeltap_edge.assets.open_incidents import all_open
from wheeltap_edge.assets.registry import AssetRegistry
from wheeltap_edge.state.folder import State
from wheeltap_edge.uplink.failures import NotAdmittedError
from wheeltap_edge.uplink.identity import Identity
from wheeltap_edge.uplink.session import Session
from wheeltap_edge.uplink.stream import Stream
from wheeltap_proto.assets import Assignment
from wheeltap_proto.health import AgentHealth
from wheeltap_proto.incident import Incident
from wheeltap_proto.model import Model
from wheeltap_proto.times import wall_time
from wheeltap_proto.v1 import CHUNK_BYTES
from wheeltap_proto.v1.fleet_pb2 import (
    FromAgent,
    HistoryPage,
    HistoryRequest,
    IncidentBatch,
    StillOpen,
    ToAgent,
)

_INCIDENTS_AT_ONCE = 200


class ServerClient:
    def __init__(self, server: str, identity: Identity, state: State) -> None:
        self._identity = identity
        self._state = state
        self._stream = Stream(server, identity, state.models.versions)
        self._session: Session | None = None
        self._unconfirmed: list[int] = []
        self._unreadable: str | None = None
        self._must_list_open = False
        self.wakeup = self._stream.wakeup
        self.sessions = 0

    @property
    def problems(self) -> list[str]:
        return [str(problem) for problem in (self._stream.failure, self._unreadable) if problem]

    @property
    def is_busy(self) -> bool:
        return self._stream.is_up and bool(self._unconfirmed)

    def start(self) -> None:
        self._stream.start()

    def close(self) -> None:
        self._stream.close()

    def queue(self, incident: Incident) -> None:
        self._state.outbox.put("server", incident.asset, msgspec.json.encode(incident))

    def report(self, health: AgentHealth) -> None:
        self._state.models.write()  # here, so that a full disk is tried only every few seconds
        self._send(FromAgent(health_json=msgspec.json.encode(health)))

    def attend(self, assets: AssetRegistry, assign: Callable[[Assignment], None]) -> None:
        """Act on what the server has sent."""
        if isinstance(self._stream.failure, NotAdmittedError) and not self._identity.has_joined:
            raise self._stream.failure  # it has nothing to score, and never will
        while self._stream.events:
            event = self._stream.events.popleft()
            if isinstance(event, Model):
                self._state.models.add(event)
            elif not isinstance(event, ToAgent):
                self._session, self._unconfirmed = event, []
                self._state.outbox.rewind()
                self.sessions += 1
            elif event.HasField("stored"):
                self._state.outbox.remove(self._unconfirmed)
                self._unconfirmed = []
            elif event.HasField("history"):
                self._answer(event.history, assets)
            elif event.HasField("assignment_json"):
                self._take_assignment(event.assignment_json, assets, assign)

    def deliver(self) -> None:
        if self._unconfirmed or not (self._session and self._stream.is_up):
            return
        batch, size = IncidentBatch(), 0
        for parcel in self._state.outbox.peek("server", 0, _INCIDENTS_AT_ONCE):
            if size < CHUNK_BYTES:
                size += len(parcel.payload)
                batch.incident_json.append(parcel.payload)
                self._unconfirmed.append(parcel.id)
        if self._unconfirmed:
            self._send(FromAgent(incidents=batch))
        elif self._must_list_open:
            self._must_list_open = False
            assets = {incident.id: incident.asset for incident in all_open(self._state.history)}
            self._send(FromAgent(still_open=StillOpen(asset_by_id=assets)))

    def _take_assignment(
        self, content: bytes, assets: AssetRegistry, assign: Callable[[Assignment], None]
    ) -> None:
        try:
            assignment = msgspec.json.decode(content, type=Assignment)
        except msgspec.DecodeError as error:
            self._unreadable = f"cannot follow the server's settings ({error}): upgrade this agent"
            return
        self._unreadable = None
        # The server never takes a model away. So an asset that comes without its model was removed
        # and added again while the agent was away, and must leave first to start from nothing.
        modelled = {each.config.name for each in assets.running if each.model}
        kept = [each for each in assignment if each.model or each.config.name not in modelled]
        if len(kept) < len(assignment):
            assign(kept)
        assign(assignment)
        self._state.models.store(assets.running, also_hold=assignment)
        self._must_list_open = True

    def _answer(self, request: HistoryRequest, assets: AssetRegistry) -> None:
        if not request.after and (watch := assets.pipelines.get(request.asset)):
            watch.checkpoint(wall_time())
            self._state.database.commit()
        readings, last = self._state.history.page(
            request.asset, request.start, request.end, request.after
        )
        self._send(FromAgent(history=HistoryPage(request=request.id, readings=readings, last=last)))

    def _send(self, message: FromAgent) -> None:
        if self._session and self._stream.is_up:
            self._session.put(message)
